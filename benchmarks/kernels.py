"""Seeded TIRx kernels of several kinds, each with a numpy reference."""

import random
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from tvm_tirx import ir, script
from tvm_tirx.script import ir as I
from tvm_tirx.script import tirx as T


@dataclass(frozen=True)
class Kernel:
    name: str
    shapes: tuple[tuple[int, ...], ...]
    """Of the inputs, and last of the output."""
    body: str
    reference: Callable[..., np.ndarray] | None

    @property
    def source(self) -> str:
        names = [*"ABC"[: len(self.shapes) - 1], "Out"]
        parameters = ", ".join(
            f'{name}: T.Tensor({shape}, "float32")'
            for name, shape in zip(names, self.shapes, strict=True)
        )
        return f"@T.function\ndef {self.name}({parameters}):{self.body}\n"

    def function(self):
        return parse(self.source)


def parse(source: str):
    return script.from_source(source, extra_vars={"T": T, "I": I})


def axpy(name, rng, scale):
    rows, columns = 8 * rng.randint(4, 16), 8 * rng.randint(4, 16)
    body = f"""
    for i in range({rows}):
        for jo in range({columns // 4}):
            for ji in T.vectorized(0, 4):
                j = jo * 4 + ji
                Out[i, j] = A[i, j] * T.float32({scale}) + B[i, j]"""
    return Kernel(name, ((rows, columns),) * 3, body, lambda a, b: a * scale + b)


def matmul(name, rng, scale):
    rows, inner, columns = (8 * rng.randint(2, 16) for _ in range(3))
    body = f"""
    for io in T.parallel(0, {rows // 4}):
        for jo in range({columns // 8}):
            tile = T.alloc_local((4, 8), "float32")
            for i in T.unroll(0, 4):
                for j in T.vectorized(0, 8):
                    tile[i, j] = T.float32(0)
            for ko in range({inner // 4}):
                for k in T.unroll(0, 4):
                    for i in T.unroll(0, 4):
                        for j in T.vectorized(0, 8):
                            tile[i, j] += A[io * 4 + i, ko * 4 + k] * B[ko * 4 + k, jo * 8 + j]
            for i in T.unroll(0, 4):
                for j in T.vectorized(0, 8):
                    Out[io * 4 + i, jo * 8 + j] = T.max(
                        tile[i, j] * T.float32({scale}) + C[jo * 8 + j], T.float32(0)
                    )"""
    shapes = ((rows, inner), (inner, columns), (columns,), (rows, columns))
    return Kernel(name, shapes, body, lambda a, b, c: np.maximum(a @ b * scale + c, 0))


def log_softmax(name, rng, scale):
    rows, columns = 8 * rng.randint(4, 16), 8 * rng.randint(4, 16)
    body = f"""
    for i in range({rows}):
        state = T.alloc_local((2,), "float32")
        state[0] = A[i, 0]
        state[1] = T.float32(0)
        for j in range({columns}):
            state[0] = T.max(state[0], A[i, j])
        for j in range({columns}):
            state[1] += T.exp((A[i, j] - state[0]) * T.float32({scale}))
        for j in range({columns}):
            Out[i, j] = (A[i, j] - state[0]) * T.float32({scale}) - T.log(state[1])"""

    def reference(a):
        shifted = (a - a.max(1, keepdims=True)) * scale
        return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))

    return Kernel(name, ((rows, columns),) * 2, body, reference)


def normalize(name, rng, scale):
    rows, columns = 8 * rng.randint(4, 16), 8 * rng.randint(4, 16)
    body = f"""
    for i in range({rows}):
        norm = T.alloc_local((1,), "float32")
        norm[0] = T.float32({scale})
        for j in range({columns}):
            norm[0] += A[i, j] * A[i, j]
        norm[0] = T.sqrt(norm[0])
        for jo in range({columns // 8}):
            for ji in T.vectorized(0, 8):
                Out[i, jo * 8 + ji] = A[i, jo * 8 + ji] / norm[0] * B[jo * 8 + ji]"""

    def reference(a, b):
        return a / np.sqrt((a * a).sum(1, keepdims=True) + scale) * b

    return Kernel(name, ((rows, columns), (columns,), (rows, columns)), body, reference)


def blur(name, rng, scale):
    planes, side = rng.randint(2, 12), rng.randint(8, 24)
    body = f"""
    for p in range({planes}):
        for y in range({side}):
            for x in range({side}):
                total = T.alloc_local((1,), "float32")
                total[0] = T.float32(0)
                for u in T.unroll(0, 3):
                    for v in T.unroll(0, 3):
                        if y + u >= 1 and y + u <= {side} and x + v >= 1 and x + v <= {side}:
                            total[0] += A[p, y + u - 1, x + v - 1] * B[p, u, v]
                Out[p, y, x] = total[0] * T.float32({scale})"""

    def reference(a, b):
        padded = np.pad(a, ((0, 0), (1, 1), (1, 1)))
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
        return np.einsum("pyxuv,puv->pyx", windows, b) * scale

    return Kernel(
        name, ((planes, side, side), (planes, 3, 3), (planes, side, side)), body, reference
    )


def gate(name, rng, scale):
    rows, half = 8 * rng.randint(4, 12), 8 * rng.randint(2, 8)
    body = f"""
    for n in range({rows * half}):
        Out[n // {half}, n % {half}] = A[n // {half}, {half} + n % {half}] * T.sigmoid(
            A[n // {half}, n % {half}] * T.float32({scale})
        )"""

    def reference(a):
        return a[:, half:] / (1 + np.exp(-a[:, :half] * scale))

    return Kernel(name, ((rows, 2 * half), (rows, half)), body, reference)


def transpose(name, rng, scale):
    rows, columns = 8 * rng.randint(4, 12), 8 * rng.randint(4, 12)
    body = f"""
    for io in range({-(-rows // 6)}):
        for jo in range({-(-columns // 6)}):
            for i in range(6):
                for j in T.unroll(0, 6):
                    if io * 6 + i < {rows} and jo * 6 + j < {columns}:
                        Out[jo * 6 + j, io * 6 + i] = (
                            A[io * 6 + i, jo * 6 + j] * T.float32({scale})
                        )"""
    return Kernel(name, ((rows, columns), (columns, rows)), body, lambda a: a.T * scale)


def pool(name, rng, scale):
    planes, side = rng.randint(4, 32), rng.randint(4, 12)
    body = f"""
    for p in range({planes}):
        for y in range({side}):
            for x in range({side}):
                Out[p, y, x] = T.float32(0)
                for d in T.unroll(0, 4):
                    Out[p, y, x] += A[p, 2 * y + d // 2, 2 * x + d % 2] * T.float32({scale})"""

    def reference(a):
        return a.reshape(planes, side, 2, side, 2).sum((2, 4)) * scale

    return Kernel(name, ((planes, 2 * side, 2 * side), (planes, side, side)), body, reference)


def gpu_scale(name, rng, scale):
    blocks = rng.randint(1, 32)
    body = f"""
    with T.launch_thread("blockIdx.x", {blocks}) as block:
        with T.launch_thread("threadIdx.x", 64) as thread:
            Out[block * 64 + thread] = A[block * 64 + thread] * T.float32({scale})"""
    return Kernel(name, ((blocks * 64,),) * 2, body * rng.randint(1, 2), None)


CPU_KINDS = (axpy, matmul, log_softmax, normalize, blur, gate, transpose, pool)


def make_kernel(kind, index: int, rng: random.Random) -> Kernel:
    return kind(f"{kind.__name__}_{index:04}", rng, round(rng.uniform(0.5, 1.5), 6))


def make_kernels(count: int, seed: int, kinds=CPU_KINDS) -> list[Kernel]:
    rng = random.Random(seed)
    return [make_kernel(kinds[index % len(kinds)], index, rng) for index in range(count)]


def module_of(kernels: list[Kernel]):
    return ir.IRModule({kernel.name: kernel.function() for kernel in kernels})


def library(count: int, seed: int, kinds=CPU_KINDS):
    return module_of(make_kernels(count, seed, kinds))
