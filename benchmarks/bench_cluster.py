"""A second replica's rebuild, and a compile spread over Dask workers."""

import secrets
import shutil
import statistics
import sys
import tempfile
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter

import psutil

import farm
import kernels
from alternatives import build
from bench_rebuild import Project
from harness import Row, side_by_side
from live_server import LiveServer


def milliseconds(action, *arguments):
    started = perf_counter()
    action(*arguments)
    return (perf_counter() - started) * 1e3


def replica_rows(folder, rounds=5):
    """Each sample has a new replica with an empty disk, and a new client."""
    samples = {"same": [], "edited": [], "local": []}
    with farm.S3(folder / "s3") as s3:

        def replica():
            data = tempfile.mkdtemp(dir=folder)
            return LiveServer(data, "--store", "s3://passwire", env=s3.env)

        def rebuild(client, module):
            client.compile(module).save(folder / "library.so")

        for round_number in range(rounds):
            project = Project(64)
            with replica() as first, first.connect() as client:
                rebuild(client, project.module())
            for name in ("same", "edited"):
                module = project.module() if name == "same" else project.edited(round_number)
                with replica() as second, second.connect() as client:
                    # Warm workers, as everywhere in these benchmarks, and nothing cached.
                    client.compile(kernels.library(16, 0), cache=False)
                    samples[name].append(milliseconds(rebuild, client, module))
            samples["local"].append(milliseconds(build, project.module()))
    same, edited, local = map(statistics.median, samples.values())
    yield Row("compile 64 on a second replica with an empty disk", same, "in-process", local, 10)
    yield Row("the same after one edit", edited, "in-process", local, 10)


def dask_rows(folder, count=640, rounds=2):
    with ExitStack() as stack:
        clusters, servers, clients = {}, {}, {}
        for size in (1, 2):
            dask = clusters[size] = stack.enter_context(farm.Dask(folder / f"dask-{size}"))
            for number in range(size):
                dask.add_worker(f"node-{number}")
            server = LiveServer(folder / f"head-{size}", "--dask", dask.address, workers=1)
            servers[size] = stack.enter_context(server)
            clients[size] = stack.enter_context(server.connect())
        farm.wait_until(
            lambda: all(
                farm.metric(servers[size], "passwire_dask_slots") == size for size in servers
            )
        )

        def compile_on(size):
            return lambda modules: clients[size].compile(modules[size]).save(folder / "library.so")

        def fresh_modules(round_number):
            """Equal kernels in new objects, so that each run serializes its own."""
            seed = secrets.randbits(32)
            return {size: kernels.library(count if round_number else 32, seed) for size in (1, 2)}

        ms = side_by_side({"two": compile_on(2), "one": compile_on(1)}, fresh_modules, rounds)
        work = f"compile {count} kernels on two one-process Dask workers, cold"
        yield Row(work, ms["two"], "on one", ms["one"], 1.6)

        alone = stack.enter_context(LiveServer(folder / "alone", workers=1))
        yield from task_rows(
            clusters[2], servers[2], clients[2], stack.enter_context(alone.connect())
        )


def task_rows(dask, server, client, client_without_dask, jobs=400):
    module = kernels.library(1, 0)

    def run_on(chosen):
        return lambda _: chosen.run(module, "tirx.RemoveNoOp", cache=False)

    ms = side_by_side({"dask": run_on(client), "local": run_on(client_without_dask)}, rounds=50)
    yield Row("one tiny job as a Dask task", ms["dask"], "on the server's own worker", ms["local"])

    def processor_ms(program):
        return sum(psutil.Process(program.process.pid).cpu_times()[:2]) * 1e3

    before = [processor_ms(each) for each in (server, dask)]
    client.map([module] * jobs, "tirx.RemoveNoOp", cache=False, progress=False)
    ours, theirs = (
        (processor_ms(each) - start) / jobs
        for each, start in zip((server, dask), before, strict=True)
    )
    yield Row("processor time per Dask task, in the server", ours, "in the scheduler", theirs)


def rows():
    with tempfile.TemporaryDirectory() as folder:
        if shutil.which("weed") and find_spec("obstore"):
            yield from replica_rows(Path(folder))
        else:
            print("skipping the second replica: it needs weed and obstore", file=sys.stderr)
        if find_spec("distributed"):
            yield from dask_rows(Path(folder))
        else:
            print("skipping the Dask rows: they need distributed", file=sys.stderr)
