"""The fused LSTM: which loops are one, what it computes, and how it gets a fresh state for each call.

The kernel keeps its state in two variable tensors, from call to call. A model's own LSTM does not, so an op before it
writes the first state into them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from atoll import ops
from atoll.analysis.loops import CountedLoop, is_outside
from atoll.dialects import control, func, tfl
from atoll.dialects.control import Carried
from atoll.ir import Array, Builder, Op, Rules, Type, Unsupported, Value, rewrite
from atoll.ir.types import F32
from atoll.ops import shape_rule, shapes

from .meaning import activated, means
from .patterns import source
from .select import indices

LSTM = "tfl.unidirectional_sequence_lstm"
# Its operands. The gates are in the order input, forget, cell, output.
INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES, STATE = slice(1, 5), slice(5, 9), slice(12, 16), slice(18, 20)
_OPERANDS = 24
RULES = Rules()

shape_rule(LSTM)(lambda x, *operands: (*x.shape[:2], operands[STATE.start - 1].shape[-1]))


class _NoLstm(Unsupported):
    def __init__(self) -> None:
        super().__init__("it is no plain LSTM")


class _Columns(NamedTuple):
    """The entries from `start` on along the last axis of a value."""

    value: Value
    start: int


class _Gate(NamedTuple):
    """`function(sum(source @ matrix) + bias)`. A source is the state, or a sequence of which each step takes a row."""

    function: str
    terms: dict[Value, Array]
    bias: Array


class _Cell:
    """Reads the gates off a loop's body, however their weights are joined, split or moved out of it."""

    def __init__(self, loop: CountedLoop, units: int) -> None:
        self.loop, self.units = loop, units

    def gate(self, value: Value) -> _Gate:
        value, start = self._unsliced(_Columns(value, 0))
        if (op := value.made_by("tf.Sigmoid", "tf.Tanh")) is None:
            raise _NoLstm
        terms: dict[Value, Array] = {}
        bias = np.zeros(self.units, np.float32)
        pending = [_Columns(op.operands[0], start)]
        while pending:
            value, start = self._unsliced(pending.pop())
            columns = np.s_[..., start : start + self.units]
            if value.constant is not None and value.constant.size in (1, *value.constant.shape[-1:]):
                bias = bias + (value.constant[columns].ravel() if value.constant.size > 1 else value.constant.item())
            elif total := value.made_by("tf.AddV2"):
                pending += (_Columns(operand, start) for operand in total.operands)
            elif (product := value.made_by("tf.BatchMatMulV2")) and not product["adj_x"]:
                x, weights = self._source(product.operands[0]), shapes.constant(product.operands[1])
                if weights.ndim != 2:
                    raise _NoLstm
                terms[x] = terms.get(x, 0) + (weights.T if product["adj_y"] else weights)[columns]
            else:
                raise _NoLstm
        return _Gate(op.name, terms, bias)

    def _unsliced(self, columns: _Columns) -> _Columns:
        """Goes back through what only picks columns, or this step's row."""
        value, start = columns
        while (op := value.op) is not None and value.constant is None:
            if op.name == "tf.Split" and shapes.axis_of(op.operands[0], value.rank) == value.rank - 1:
                value, start = op.operands[1], start + value.index * shapes.static(value.shape[-1])
            elif op.name == "tf.Slice" and op.operands[0].shape[:-1] == value.shape[:-1]:
                value, start = op.operands[0], start + shapes.integers(op.operands[1])[-1]
            elif self._is_row(op) or (op.name == "tf.Reshape" and op.operands[0].shape[-1:] == value.shape[-1:]):
                value = op.operands[0]
            else:
                break
        if value.constant is None and value.shape[-1] < start + self.units:  # it is broadcast
            raise _NoLstm
        return _Columns(value, start)

    def _is_row(self, op: Op) -> bool:
        if op.name != "tf.GatherV2" or op.operands[1] is not self.loop.index or shapes.integer(op.operands[2]):
            return False
        return is_outside(self.loop.op, op.operands[0]) and op.operands[0].shape[0] == self.loop.count

    def _source(self, x: Value) -> Value:
        return x.op.operands[0] if x.op is not None and self._is_row(x.op) else x


def _other_factor(product: Value, known: Value) -> Value | None:
    op = product.made_by("tf.Mul")
    return op.operands[op.operands[0] is known] if op and known in op.operands else None


def _gates(loop: CountedLoop, h: Carried, c: Carried) -> list[_Gate]:
    """From c' = forget * c + input * cell, and h' = output * tanh(c')."""
    cell = _Cell(loop, shapes.static(c.init.shape[-1]))
    squashed = next((op.result for op in c.next.uses if op.name == "tf.Tanh"), None)
    total, output = c.next.made_by("tf.AddV2"), squashed and _other_factor(h.next, squashed)
    for kept, added in (total.operands, total.operands[::-1]) if total and output else ():
        if (forget := _other_factor(kept, c.in_body)) and (product := added.made_by("tf.Mul")) and output:
            first, second = sorted(map(cell.gate, product.operands), key=lambda gate: gate.function)
            gates = [first, cell.gate(forget), second, cell.gate(output)]
            if [gate.function for gate in gates] == ["tf.Sigmoid", "tf.Sigmoid", "tf.Tanh", "tf.Sigmoid"]:
                return gates
    raise _NoLstm


@RULES.on(control.WHILE)
def fused_lstm(b: ops.Builder, op: Op) -> list[Value] | None:
    if (loop := CountedLoop.of(op)) is None or not loop.count:
        return None
    outputs = loop.outputs()
    lasts = [slot for slot in control.carried(op) if not (slot.in_body.uses or slot.in_cond.uses)]
    others = {loop.counter.result, *(slot.result for slot in lasts), *(output.slot.result for output in outputs)}
    state = [slot for slot in control.carried(op) if slot.result not in others]
    if len(state) != 2 or any(slot.init.dtype is not F32 or slot.init.rank != 2 for slot in state):
        return None
    c, h = sorted(state, key=lambda slot: bool(slot.next.made_by("tf.Mul")))
    gates, (batch, units) = _gates(loop, h, c), h.init.shape
    sources = list(dict.fromkeys(x for gate in gates for x in gate.terms if x is not h.in_body))
    if c.result.uses or c.init.shape != h.init.shape or len(sources) != 1 or any(len(g.terms) != 2 for g in gates):
        return None  # the kernel does not give its last cell
    (x,) = sources
    given = [*(output.row for output in outputs), *(slot.next for slot in lasts)]
    rows = [source(row, "tf.Reshape") or row for row in given]
    if not is_outside(op, x) or shapes.product(x.shape[:-1]) != loop.count * batch or set(rows) - {h.next}:
        return None
    operands = [tfl.no_value(b)] * _OPERANDS
    operands[0], operands[STATE] = b.reshape(x, (loop.count, batch, x.shape[-1])), (h.init, c.init)
    operands[INPUT_WEIGHTS] = [b.const(gate.terms[x].T) for gate in gates]
    operands[RECURRENT_WEIGHTS] = [b.const(gate.terms[h.in_body].T) for gate in gates]
    operands[BIASES] = [b.const(gate.bias, F32) for gate in gates]
    attrs = {tfl.ACTIVATION: "TANH", "time_major": True}
    y = tfl.build(b, LSTM[4:], operands, Type(F32, (loop.count, batch, units)), **attrs)
    results = {slot.result: slot.init for slot in control.carried(op)}
    results |= {slot.result: b.reshape(y[-1], slot.next.shape) for slot in (h, *lasts)}
    for output in outputs:
        written = b.ReverseV2(y, [0]) if output.backwards else y
        results[output.slot.result] = b.XlaDynamicUpdateSlice(output.slot.init, written, [output.first, 0, 0])
    return list(results.values())


def fuse_lstms(module: Op) -> None:
    """Turns each loop that is a plain LSTM into the fused builtin."""
    for function in func.functions(module):
        if any(function.walk(control.WHILE)):
            rewrite(function, RULES, ops.Builder())


def renew_state(module: Op) -> None:
    """Gives each fused LSTM variable tensors, which an op of its own fills with the first state."""
    for op in module.walk(LSTM):
        b, operands = Builder(op), op.operands.copy()
        for position, first in enumerate(operands[STATE], STATE.start):
            if first.op is None or first.op.name != tfl.VARIABLE:
                attrs = {tfl.TENSOR: [{"is_variable": True}]}
                operands[position] = tfl.build(b, "broadcast_to", [first, indices(b, first.shape)], first.type, **attrs)
        op.set_operands(operands)


def steps(b: ops.Builder, op: Op, operands: Sequence[Value | None]) -> list[Value]:
    """Each step's output, and the last state."""
    used = {0, *(i for part in (INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES, STATE) for i in range(part.start, part.stop))}
    given = {position: value for position, value in enumerate(operands) if value is not None}
    if set(given) != used or op["diagonal_recurrent_tensors"]:
        raise Unsupported("it has peepholes, a projection, layer normalisation or coupled gates")
    weights, recurrent, bias = (
        b.concat([given[i] for i in range(part.start, part.stop)], 0)
        for part in (INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES)
    )
    order = [0, 1, 2] if op["time_major"] else [1, 0, 2]
    inputs = b.BatchMatMulV2(b.transpose(given[0], order), weights, adj_y=True) + bias
    (count, batch, _), units = inputs.shape, recurrent.shape[1]

    def step(index: Value, y: Value, h: Value, c: Value) -> list[Value]:
        total = b.GatherV2(inputs, index, 0) + b.BatchMatMulV2(h, recurrent, adj_y=True)
        admit, forget, cell, output = b.op("Split", 1, total, num_split=4)
        c = b.Sigmoid(forget) * c + b.Sigmoid(admit) * activated(b, op, cell)
        c = b.Minimum(b.Maximum(c, -op["cell_clip"]), op["cell_clip"]) if op["cell_clip"] > 0 else c
        h = b.Sigmoid(output) * activated(b, op, c)
        return [b.XlaDynamicUpdateSlice(y, b.expand_dims(h, 0), [index, 0, 0]), h, c]

    first = [b.reshape(given[position], (batch, units)) for position in (STATE.start, STATE.start + 1)]
    y, *last = b.repeat(count, [b.zeros((count, batch, units), F32), *first], step)
    return [b.transpose(y, order), *last]


means(LSTM[4:])(lambda b, op, *operands: steps(b, op, operands)[0])
