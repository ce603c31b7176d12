"""The cost of being remote: no cache on either side, IRModule in and out."""

import secrets
import tempfile

from tvm_tirx import ir

import kernels
from alternatives import dask_client, lower, plain_fastapi, popen_pool
from harness import Row, side_by_side
from live_server import LiveServer


@ir.transform.pass_instrument
class Observer:
    def __init__(self):
        self.names = []

    def run_before_pass(self, module, info):
        self.names.append(info.name)

    def run_after_pass(self, module, info):
        self.names.append(info.name)


def fresh(count, kinds=kernels.CPU_KINDS):
    return lambda _: kernels.library(count, secrets.randbits(32), kinds)


def rows():
    with (
        tempfile.TemporaryDirectory() as folder,
        LiveServer(folder) as server,
        server.connect() as client,
        popen_pool(1) as pool,
        plain_fastapi() as fastapi,
    ):

        def remote(module, **options):
            return client.run(module, "tirx.pipeline", target="llvm", **options).module

        alternatives = {
            "ours": lambda module: remote(module, cache=False),
            "observed": lambda module: remote(module, cache=False, instruments=[Observer()]),
            "local": lower,
            "PopenPool": lambda module: pool.submit(lower, module).result(),
            "plain FastAPI": fastapi,
        }
        ms = side_by_side(alternatives, fresh(1, [kernels.matmul]), rounds=150)
        work = "lower one matmul, no cache"
        yield Row(work, ms["ours"], "in-process", ms["local"])
        yield Row(work, ms["ours"], "PopenPool", ms["PopenPool"], 1.0)
        yield Row(work, ms["ours"], "plain FastAPI", ms["plain FastAPI"], 1.7)
        goal = ms["ours"] / (ms["ours"] + 5)
        yield Row(
            "the same, observed (under 5 ms more)", ms["observed"], "unobserved", ms["ours"], goal
        )

        with dask_client() as dask:
            alternatives["cold"] = remote
            alternatives["a Dask task"] = lambda m: dask.submit(lower, m, pure=False).result()
            ms = side_by_side(alternatives, fresh(64), rounds=12)
        best = min(("PopenPool", "plain FastAPI", "a Dask task"), key=ms.get)
        work = "lower 64 kernels, cold"
        yield Row(work, ms["cold"], "in-process", ms["local"])
        for name in ("PopenPool", "a Dask task", "plain FastAPI"):
            yield Row(work, ms["cold"], name, ms[name], 2.0 if name == best else None)
        work = "lower 64, no cache, observed (under 10% more)"
        yield Row(work, ms["observed"], "unobserved", ms["ours"], 1 / 1.1)
