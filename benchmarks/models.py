"""Relax models for tests and benchmarks. This needs the tvm engine in-process."""

import itertools

import numpy as np
from tvm import relax
from tvm.relax import op

HEADS = 4


class _Model:
    """Its weights are constants if it has a seed, and parameters otherwise."""

    def __init__(self, seed):
        self._rng = None if seed is None else np.random.default_rng(seed)
        self._names = (f"w{index}" for index in itertools.count())
        self._builder = relax.BlockBuilder()
        self._parameters = []

    def weight(self, *shape):
        if self._rng:
            return relax.const(self._rng.standard_normal(shape, "float32") / shape[-1] ** 0.5)
        self._parameters.append(relax.Var(next(self._names), relax.TensorType(shape, "float32")))
        return self._parameters[-1]

    def emit(self, value):
        return self._builder.emit(value)

    def linear(self, x, inputs, outputs):
        return self.emit(op.matmul(x, op.permute_dims(self.weight(outputs, inputs))))

    def norm(self, x, width):
        gain = op.add(self.weight(width), relax.const(1.0, "float32"))
        return self.emit(op.nn.layer_norm(x, gain, self.weight(width), -1))

    def build(self, shape, forward):
        x = relax.Var("x", relax.TensorType(shape, "float32"))
        with self._builder.function("main"):
            with self._builder.dataflow():
                output = self._builder.emit_output(forward(x))
            self._builder.emit_func_output(output, [x, *self._parameters])
        return self._builder.get()


def mlp(widths=(8, 16, 4), seed=0, activation=op.nn.relu):
    model = _Model(seed)

    def forward(x):
        for inputs, outputs in itertools.pairwise(widths):
            x = activation(op.add(model.linear(x, inputs, outputs), model.weight(outputs)))
        return x

    return model.build((2, widths[0]), forward)


def transformer(layers, width=304, tokens=32, seed=None):
    model = _Model(seed)

    def heads(x):
        split = op.reshape(model.linear(x, width, width), (tokens, HEADS, width // HEADS))
        return model.emit(op.permute_dims(split, (1, 0, 2)))

    def attention(x):
        query, key, value = heads(x), heads(x), heads(x)
        scores = op.matmul(query, op.permute_dims(key, (0, 2, 1)))
        scaled = op.multiply(scores, relax.const((width // HEADS) ** -0.5, "float32"))
        mixed = op.permute_dims(op.matmul(op.nn.softmax(scaled), value), (1, 0, 2))
        return model.linear(op.reshape(mixed, (tokens, width)), width, width)

    def forward(x):
        for _ in range(layers):
            x = model.emit(op.add(x, attention(model.norm(x, width))))
            bias = op.expand_dims(model.weight(4 * width), 0)
            hidden = op.nn.gelu(op.add(model.linear(model.norm(x, width), width, 4 * width), bias))
            x = model.emit(op.add(x, model.linear(hidden, 4 * width, width)))
        return x

    return model.build((tokens, width), forward)
