"""The MLIR engines against an mlir-opt-22 process, on the same file and pipeline."""

import subprocess
import tempfile
from pathlib import Path

from harness import Row, side_by_side
from live_server import LiveServer

SMALL = Path(__file__).parent.parent / "examples" / "loops.mlir"
PIPELINE = "builtin.module(inline,func.func(canonicalize,cse,loop-invariant-code-motion))"
AGAINST = "an mlir-opt-22 process"


def mlir_opt(path):
    command = ["mlir-opt-22", path, f"--pass-pipeline={PIPELINE}"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def compare(client, path, rounds):
    def ours(engine, cache):
        return lambda _: client.run(path, PIPELINE, engine=engine, cache=cache).module

    alternatives = {
        "mlir": ours("mlir", cache=False),
        "torch-mlir": ours("torch-mlir", cache=False),
        "repeat": ours("mlir", cache=True),
        "process": lambda _: mlir_opt(path),
    }
    assert len({run(None).strip() for run in alternatives.values()}) == 1
    return side_by_side(alternatives, rounds=rounds)


def rows():
    with (
        tempfile.TemporaryDirectory() as folder,
        LiveServer(folder, engines=True) as server,
        server.connect() as client,
    ):
        large = Path(folder, "large.mlir")
        large.write_text(
            "".join(SMALL.read_text().replace("@scale", f"@f{n}") for n in range(2000))
        )
        for name, path, rounds, goal in (
            ("a small MLIR file", SMALL, 41, 5),
            ("4,000 MLIR functions", large, 5, None),
        ):
            times = compare(client, path, rounds)
            theirs = times["process"]
            yield Row(f"{name}, uncached", times["mlir"], AGAINST, theirs, goal)
            yield Row(f"{name}, uncached, torch-mlir", times["torch-mlir"], AGAINST, theirs)
            yield Row(f"{name}, repeated", times["repeat"], AGAINST, theirs)
