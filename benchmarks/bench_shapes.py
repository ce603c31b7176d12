"""Inputs of shapes that nothing was tuned to, at a usual size and at ten times that."""

import random
import secrets
import tempfile

from tvm_tirx import ir, tirx

import kernels
from alternatives import build, lower
from bench_scale import heavy_module
from harness import Row, side_by_side
from live_server import LiveServer


def one_huge_function(loops, rng):
    body = "".join(
        f"""
    for i in range(64):
        Out[{row}, i] = A[{row}, i] * T.float32({rng.random()}) + A[{row}, 63 - i]"""
        for row in range(loops)
    )
    return kernels.module_of([kernels.Kernel("huge", ((loops, 64),) * 2, body, None)])


def tiny_functions(count, rng):
    template = ir.save_json(
        kernels.parse('@T.function\ndef NAME(A: T.Tensor((1,), "int32")):\n    A[0] = 123456789\n')
    )
    texts = {f"f{n}": template.replace("123456789", str(rng.getrandbits(30))) for n in range(count)}
    return ir.IRModule({n: ir.load_json(text.replace("NAME", n)) for n, text in texts.items()})


def callers_of_one_helper(count, rng):
    callers = "".join(
        f"""
    @T.function
    def caller_{number}(A: T.Tensor((8,), "int32")):
        for i in range(8):
            A[i] = Module.helper(A[i]) * {rng.getrandbits(20)}
"""
        for number in range(count)
    )
    return kernels.parse(f"""
@I.ir_module
class Module:
    @T.function(private=True)
    def helper(x: T.int32) -> T.int32:
        return x + 1
{callers}""")


_LOWERED = (
    ("one function of {} loops", one_huge_function, 200),
    ("{} tiny functions", tiny_functions, 300),
    ("{} callers of one helper", callers_of_one_helper, 30),
    ("{} MB of constants", lambda size, rng: heavy_module(size), 10),
)
_PASS_CYCLE = ("StmtSimplify", "RemoveNoOp", "UnrollLoop", "VectorizeLoop")


def cold_and_repeated(work, remote, local, make):
    """The repeat is given the same module, straight after the cold run."""
    timed = {"cold": remote, "local": local}
    ms = side_by_side(timed, lambda _: make(random.Random(secrets.randbits(32))), rounds=3)
    module = make(random.Random(secrets.randbits(32)))
    again = side_by_side({"again": remote}, lambda _: module, rounds=3)["again"]
    yield Row(f"{work}, cold", ms["cold"], "in-process", ms["local"])
    yield Row(f"{work}, repeated", again, "in-process", ms["local"])


def rows():
    with (
        tempfile.TemporaryDirectory() as folder,
        LiveServer(folder) as server,
        server.connect() as client,
    ):
        for label, make, usual in _LOWERED:
            for size in (usual, usual * 10):
                yield from cold_and_repeated(
                    f"lower {label.format(size)}",
                    lambda module: client.run(module, "tirx.pipeline").module,
                    lower,
                    lambda rng, make=make, size=size: make(size, rng),
                )
        for size in (100, 1000):
            yield from cold_and_repeated(
                f"compile {size} tiny functions",
                lambda module: client.compile(module).save(f"{folder}/library.so"),
                build,
                lambda rng, size=size: tiny_functions(size, rng),
            )
        for count in (20, 200):
            names = _PASS_CYCLE * (count // len(_PASS_CYCLE))
            text = ",".join(f"tirx.{name}" for name in names)
            yield from cold_and_repeated(
                f"{count} passes on 16 kernels",
                lambda module, text=text: client.run(module, text).module,
                ir.transform.Sequential([getattr(tirx.transform, name)() for name in names]),
                lambda rng: kernels.library(16, rng.random()),
            )
