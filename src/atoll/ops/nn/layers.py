"""Layers as single ops, under names of atoll's own. A target claims each, or lets it fall apart.

As in TensorFlow, an underscore marks an op that only the compiler makes.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from atoll.dialects.tf import declare
from atoll.ir import Shape, Value, sizes

from .. import shapes
from ..builder import Builder
from ..math.elementwise import elementwise
from ..table import Trait, expands, fallback, shape_rule, traits


def layer(name: str, inputs: str, outputs: str = "y", **defaults: Any) -> None:
    """Declares a layer whose operands and results, named in these strings, all have one type."""
    declare(name, dict.fromkeys(inputs.split(), "T"), dict.fromkeys(outputs.split(), "T"), **defaults)
    traits(Trait.LAYER, name)


traits(Trait.NEEDS_ELEMENTS, "Conv2D", "Conv3D", "DepthwiseConv2dNative", "MaxPool", "AvgPool", "DepthToSpace", "LRN")
traits(Trait.NEEDS_ELEMENTS, "ResizeBilinear", "ResizeNearestNeighbor", "Softmax", "LogSoftmax", "BatchMatMulV2")

layer("_Gelu", "x", approximate=False)
layer("_HardSwish", "x")
layer("_PRelu", "x slopes")
layer("_SequenceLstm", "x h c weights recurrent bias", "y last_cell")
layer("_SequenceGru", "x h weights recurrent bias late_bias", reset_after=True)
layer("_SequenceRnn", "x h weights recurrent bias", activation="Tanh")
layer("_LastStep", "y first")
layer("_LayerNorm", "x scale bias", epsilon=1e-3)
layer("_Attention", "queries keys values mask", scale=1.0)
declare("_HybridDense", {"x": "T", "integers": "Tintegers"}, {"y": "T"}, scale=1.0)
traits(Trait.LAYER, "_HybridDense")
traits(Trait.ALONG_LAST_AXIS, "_LayerNorm")
for _name in ("_Gelu", "_HardSwish", "_PRelu"):
    elementwise(_name)


@fallback("_Gelu")
def _gelu(b: Builder, x: Value, *, approximate: bool) -> Value:
    if approximate:
        return 0.5 * x * (1 + b.Tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * b.Erfc(x * -math.sqrt(0.5))


@fallback("_HardSwish")
def _hard_swish(b: Builder, x: Value) -> Value:
    return x * b.Relu6(x + 3) * (1 / 6)


@shape_rule("_HybridDense")
def _hybrid_dense_shape(x: Value, integers: Value) -> Shape:
    return (*x.shape[:-1], integers.shape[0])


@fallback("_HybridDense")
def _hybrid_dense(b: Builder, x: Value, integers: Value, *, scale: float) -> Value:
    """A kernel may round each row of `x` to 256 levels that span it and zero."""
    return b.BatchMatMulV2(x, b.cast(integers, x.dtype), adj_y=True) * scale


@fallback("_PRelu")
def _prelu(b: Builder, x: Value, slopes: Value) -> Value:
    return b.where(x < 0, x * slopes, x)


shape_rule("_LayerNorm")(lambda x, scale, bias: x.shape)


@fallback("_LayerNorm")
def _layer_norm(b: Builder, x: Value, scale: Value, bias: Value, *, epsilon: float) -> Value:
    """Over the last axis."""
    centred = x - b.Mean(x, -1, keep_dims=True)
    return centred * b.Rsqrt(b.Mean(b.Square(centred), -1, keep_dims=True) + epsilon) * scale + bias


shape_rule("_Attention")(lambda queries, keys, values, mask: (*queries.shape[:-1], values.shape[-1]))


@fallback("_Attention")
def _attention(b: Builder, queries: Value, keys: Value, values: Value, mask: Value, *, scale: float) -> Value:
    """Each is [batch, heads, positions, depth]. The mask is added to the scores."""
    scores = b.BatchMatMulV2(queries, keys, adj_y=True)
    scores = scores if scale == 1 else scores * scale
    return b.Softmax(scores if shapes.is_filled_with(mask, 0) else scores + mask) @ values


@expands("_LastStep")
def _last_step(b: Builder, y: Value, first: Value) -> Value:
    """The last row of a layer's outputs, or `first` where there is none."""
    return (y if sizes.at_most(1, y.shape[0]) else b.concat([first[None], y], 0))[-1]


shape_rule("_SequenceGru", "_SequenceRnn")(lambda x, h, *parameters: (x.shape[0], *h.shape))


@fallback("_SequenceRnn")
def _rnn(b: Builder, x: Value, h: Value, weights: Value, recurrent: Value, bias: Value, *, activation: str) -> Value:
    def step(row: Value, h: Value) -> list[Value]:
        return b.op(activation, row + b.BatchMatMulV2(h, recurrent, adj_y=True))

    return _steps(b, b.BatchMatMulV2(x, weights, adj_y=True) + bias, [h], step)[0]


@fallback("_SequenceGru")
def _gru(b: Builder, x: Value, h: Value, *parameters: Value, reset_after: bool) -> Value:
    """The gates are update, reset and candidate. The late bias is added to the candidate's share of the state."""
    weights, recurrent, bias, late_bias = parameters
    matrices = b.op("Split", 1, b.transpose(recurrent, [1, 0]), num_split=3)

    def step(row: Value, h: Value) -> list[Value]:
        *gates, candidate = b.op("Split", 1, row, num_split=3)
        keep, reset = (b.Sigmoid(gate + h @ matrix) for gate, matrix in zip(gates, matrices, strict=False))
        candidate += reset * (h @ matrices[2] + late_bias) if reset_after else (reset * h) @ matrices[2] + late_bias
        return [keep * h + (1 - keep) * b.Tanh(candidate)]

    return _steps(b, b.BatchMatMulV2(x, weights, adj_y=True) + bias, [h], step)[0]


@shape_rule("_SequenceLstm")
def _lstm_shapes(x: Value, h: Value, c: Value, *parameters: Value) -> list[Shape]:
    return [(x.shape[0], *h.shape), c.shape]


@fallback("_SequenceLstm")
def _lstm(b: Builder, x: Value, h: Value, c: Value, weights: Value, recurrent: Value, bias: Value) -> list[Value]:
    y, _, last_cell = lstm_steps(b, b.BatchMatMulV2(x, weights, adj_y=True) + bias, h, c, recurrent, b.Tanh)
    return [y, last_cell]


def lstm_steps(
    b: Builder, inputs: Value, h: Value, c: Value, recurrent: Value, squash: Callable[[Value], Value], clip: float = 0
) -> list[Value]:
    """Each step's output, and the last state. Time is the first axis; the gates are input, forget, cell and output."""

    def step(row: Value, h: Value, c: Value) -> list[Value]:
        admit, forget, cell, output = b.op("Split", 1, row + b.BatchMatMulV2(h, recurrent, adj_y=True), num_split=4)
        c = b.Sigmoid(forget) * c + b.Sigmoid(admit) * squash(cell)
        c = b.Minimum(b.Maximum(c, -clip), clip) if clip > 0 else c
        return [b.Sigmoid(output) * squash(c), c]

    return _steps(b, inputs, [h, c], step)


def _steps(b: Builder, inputs: Value, state: list[Value], step: Callable[..., list[Value]]) -> list[Value]:
    """`state = step(row, *state)` for each row. Gives the first part of the state after each, and the last state."""

    def body(index: Value, y: Value, *state: Value) -> list[Value]:
        h, *others = step(b.GatherV2(inputs, index, 0), *state)
        return [b.XlaDynamicUpdateSlice(y, b.expand_dims(h, 0), [index, 0, 0]), h, *others]

    count = inputs.shape[0]
    return b.repeat(count, [b.zeros((count, *state[0].shape), state[0].dtype), *state], body)
