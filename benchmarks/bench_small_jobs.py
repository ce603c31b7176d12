"""Small jobs as a build runs them: a process each, or many from one process."""

import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from tvm_tirx import ir

import kernels
from alternatives import lower, popen_pool
from harness import Row, side_by_side
from live_server import LiveServer

_LOCAL_SCRIPT = """
import sys
from tvm_tirx import ir, tirx
from tvm_tirx.target import Target
pipeline = tirx.get_tir_pipeline("tirx", target=Target("llvm", host="llvm"))[0]
open(sys.argv[2], "w").write(ir.save_json(pipeline(ir.load_json(open(sys.argv[1]).read()))))
"""


def rows():
    with tempfile.TemporaryDirectory() as folder, LiveServer(folder) as server:
        source, output = Path(folder, "in.json"), Path(folder, "out.json")
        env = os.environ | {"PASSWIRE_URL": server.urls["grpc"], "PASSWIRE_TOKEN": server.token}

        def write_fresh_kernel(_):
            source.write_text(ir.save_json(kernels.library(1, secrets.randbits(32))))

        def process(*command):
            return lambda _: subprocess.run(command, env=env, check=True)

        passwire = Path(sys.executable).with_name("passwire")
        commands = {
            "ours": process(passwire, "run", source, "-p", "tirx.pipeline", "-o", output),
            "local": process(sys.executable, "-c", _LOCAL_SCRIPT, source, output),
        }
        ms = side_by_side(commands, write_fresh_kernel)
        yield Row("one small job by `passwire run`", ms["ours"], "a Python process", ms["local"], 4)

        def fresh_modules(_):
            made = kernels.make_kernels(200, secrets.randbits(32))
            return [kernels.module_of([kernel]) for kernel in made]

        with server.connect() as client, popen_pool() as pool:

            def ours(modules):
                return [r.module for r in client.map(modules, "tirx.pipeline", target="llvm")]

            def theirs(modules):
                return [future.result() for future in [pool.submit(lower, m) for m in modules]]

            ms = side_by_side({"ours": ours, "pool": theirs}, fresh_modules, rounds=7)
        yield Row("200 small jobs by `client.map`, cold", ms["ours"], "PopenPool", ms["pool"], 0.85)
