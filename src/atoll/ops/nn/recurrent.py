"""The fused LSTM and GRU ops."""

from __future__ import annotations

from atoll.ir import Op, Value
from atoll.ir.types import I32

from ..builder import Builder
from ..math.indices import clip
from ..table import expands


def _lstm_step(b: Builder, op: Op, gates: Value, old: Value, peepholes: list[Value]) -> list[Value]:
    """From the gates before their activations and the old cell: i, cs, f, o, ci, co and h, as the ops name them."""
    i, ci, f, o = b.op("Split", 1, gates, num_split=4)
    if op.name == "tf.BlockLSTMV2":
        ci, f = f, ci
    elif op["forget_bias"]:
        f += op["forget_bias"]
    if op["use_peephole"]:
        i, f = i + old * peepholes[0], f + old * peepholes[1]
    i, ci, f = b.Sigmoid(i), b.Tanh(ci), b.Sigmoid(f)
    cell = ci * i + old * f
    if op["cell_clip"] > 0:
        cell = clip(b, cell, -op["cell_clip"], op["cell_clip"])
    o, co = b.Sigmoid(o + cell * peepholes[2] if op["use_peephole"] else o), b.Tanh(cell)
    return [i, cell, f, o, ci, co, co * o]


@expands("LSTMBlockCell")
def _lstm_cell(b: Builder, x: Value, cell: Value, h: Value, weights: Value, *vectors: Value, op: Op) -> list[Value]:
    *peepholes, bias = vectors
    return _lstm_step(b, op, b.concat([x, h], 1) @ weights + bias, cell, peepholes)


@expands("BlockLSTM", "BlockLSTMV2")
def _lstm(
    b: Builder, length: Value, x: Value, cell: Value, h: Value, weights: Value, *vectors: Value, op: Op
) -> list[Value]:
    """The steps after `length` give zeros."""
    (*peepholes, bias), (steps, batch, _), units = vectors, x.shape, weights.shape[1] // 4
    inputs = weights.shape[0] - units
    projected, recurrent = x @ b.slice(weights, 0, 0, inputs) + bias, b.slice(weights, 0, inputs, units)

    def step(t: Value, cell: Value, h: Value, *tables: Value) -> list[Value]:
        gates = b.reshape(b.GatherV2(projected, t, 0), [batch, 4 * units]) + h @ recurrent
        rows = [b.reshape(row, [batch, units]) for row in _lstm_step(b, op, gates, cell, peepholes)]
        written = (
            b.XlaDynamicUpdateSlice(table, row[None], [t, 0, 0]) for table, row in zip(tables, rows, strict=True)
        )
        return [rows[1], rows[6], *written]

    states = [b.reshape(state, [batch, units]) for state in (cell, h)]
    return b.repeat(b.cast(length, I32), [*states, *[b.full([steps, batch, units], 0, x.dtype)] * 7], step)[2:]


@expands("GRUBlockCell")
def _gru_cell(b: Builder, x: Value, h: Value, w_ru: Value, w_c: Value, b_ru: Value, b_c: Value) -> list[Value]:
    reset, update = b.op("Split", 1, b.Sigmoid(b.concat([x, h], 1) @ w_ru + b_ru), num_split=2)
    candidate = b.Tanh(b.concat([x, h * reset], 1) @ w_c + b_c)
    return [reset, update, candidate, update * (h - candidate) + candidate]
