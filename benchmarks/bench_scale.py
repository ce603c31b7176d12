"""Whether time and memory grow no faster than the job."""

import secrets
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import tvm_tirx

import kernels
from harness import Row, side_by_side
from live_server import LiveServer


def peak_megabytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def cold_costs(count):
    """Milliseconds to lower and to compile, and the peak memory of a server that did both."""
    with (
        tempfile.TemporaryDirectory() as folder,
        LiveServer(folder) as server,
        server.connect() as client,
    ):
        lowering = side_by_side(
            {"ms": lambda module: client.run(module, "tirx.pipeline", target="llvm").module},
            lambda _: kernels.library(count, secrets.randbits(32)),
            rounds=3,
        )
        module = kernels.library(count, secrets.randbits(32))
        started = perf_counter()
        client.compile(module).save(Path(folder, "library.so"))
        compiling = (perf_counter() - started) * 1e3
        pids = [server.process.pid, *(worker.pid for worker in server.workers())]
        return lowering["ms"], compiling, sum(map(peak_megabytes, pids))


def heavy_module(megabytes):
    """Nearly all of it is incompressible."""
    weights = np.random.default_rng().integers(0, 256, megabytes * 1_000_000, dtype=np.uint8)
    return kernels.library(1, 0).with_attr("weights", tvm_tirx.runtime.tensor(weights))


def rows():
    small, large = cold_costs(64), cold_costs(640)
    labels = (("lower", "ms"), ("compile", "ms"), ("peak memory for", "MB"))
    for (label, unit), ten_times, once in zip(labels, large, small, strict=True):
        yield Row(f"{label} 640 kernels, cold", ten_times, "12 times 64", 12 * once, 1, unit)

    with tempfile.TemporaryDirectory() as folder, LiveServer(folder) as server:
        for transport in ("grpc", "http"):
            with server.connect(transport) as client:
                assert "weights" in client.run(heavy_module(100), "tirx.RemoveNoOp").module.attrs
        peak = peak_megabytes(server.process.pid)
    yield Row("server process, passing a 100 MB module", peak, "the bound", 200, 1, "MB")
