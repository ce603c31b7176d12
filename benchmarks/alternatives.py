"""What users would do without Passwire. Each takes an IRModule and gives the lowered one."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
from tvm_tirx import ir, tirx
from tvm_tirx.support.popen_pool import PopenPoolExecutor
from tvm_tirx.target import Target

WORKERS = 2
_FOLDER = str(Path(__file__).parent)


def lower(module):
    return tirx.get_tir_pipeline("tirx", target=Target("llvm", host="llvm"))[0](module)


def build(module):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "library.so")
        tirx.compile(module, "llvm").export_library(str(path))
        return path.read_bytes()


@contextlib.contextmanager
def popen_pool(workers=WORKERS):
    os.environ["PYTHONPATH"] = _FOLDER
    pool = PopenPoolExecutor(workers)
    try:
        yield pool
    finally:
        pool.shutdown()


@contextlib.contextmanager
def dask_client():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=WORKERS, **options) as cluster, Client(cluster) as client:
        yield client


def plain_app():
    from fastapi import Body, FastAPI

    app = FastAPI()

    @app.post("/lower")
    def lower_endpoint(module: str = Body(embed=True)):
        return {"module": ir.save_json(lower(ir.load_json(module)))}

    return app


@contextlib.contextmanager
def plain_fastapi():
    """`save_json` and `load_json` around one endpoint."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "uvicorn", "--factory", "alternatives:plain_app"]
    command += ["--app-dir", _FOLDER, "--port", str(port), "--log-level", "error"]
    transport = httpx.HTTPTransport(retries=8)
    with (
        subprocess.Popen(command) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, transport=transport) as http,
    ):

        def call(module):
            reply = http.post("/lower", json={"module": ir.save_json(module)})
            return ir.load_json(reply.raise_for_status().json()["module"])

        try:
            yield call
        finally:
            process.terminate()
