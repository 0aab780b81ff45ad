"""Which constants are weights, their integer forms, and float16."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Hashable
from typing import Any, TypeVar

import numpy as np

from atoll.dialects import tfl
from atoll.dialects.quant import Blockwise, Uniform
from atoll.frontends.tflite import lstm
from atoll.ir import Array, Block, Builder, DType, Op, Value
from atoll.ir.attributes import fingerprint
from atoll.ir.types import F16, F32, I8
from atoll.ops.shapes import constant

from ..fuse import LAYERS
from . import matrices
from .matrices import Balance
from .moments import Moments
from .parameters import Range, encoded, encoded_weights, in_slabs, per_channel, weight_scales

Made = TypeVar("Made")
DENSE = "tfl.fully_connected"
LARGE = 1024  # elements, from which a constant counts as weights
_SMALLEST_HALVED = 64  # elements of a layer's constant, below which the op that widens it takes more room
_HALF = Range(2.0**-10, 65504)  # the peaks at which float16 keeps its digits


def is_large(value: Value, least: int | None = None) -> bool:
    least = LARGE if least is None else least
    return bool(value.made_by(tfl.CONST)) and value.dtype is F32 and constant(value).size >= least


def is_table(op: Op) -> bool:
    return op.name == "tfl.gather" and is_large(op.operands[0]) and op.operands[0].rank > 1


def is_lookup(op: Op) -> bool:
    """Whether it takes whole rows of a matrix of weights."""
    if not is_table(op) or op.operands[1].type.shape is None:
        return False
    return op.operands[0].rank == 2 and op["axis"] in (0, -2) and not op["batch_dims"]


def after(value: Value) -> Builder:
    """Builds where a value has just become available, and under its name."""
    b = Builder(value.op.next if value.op else value.block.first)
    b.loc = value.op.loc if value.op else b.loc
    return b


def dequantized(b: Builder, x: Value) -> Value:
    return tfl.build(b, "dequantize", [x], x.type._replace(dtype=F32))


def weights_of(op: Op) -> Value:
    return op.operands[0 if op.name == "tfl.gather" else 1]


def users_of_weights(module: Op) -> list[list[Op]]:
    """The layers and lookups with float weights, grouped by the array that they share."""
    users = defaultdict(list)
    for op in module.walk(*LAYERS, lstm.LSTM, "tfl.gather"):
        if is_table(op) if op.name == "tfl.gather" else is_large(weights_of(op)):
            users[fingerprint(constant(weights_of(op)))].append(op)
    return list(users.values())


class Weights:
    """Makes each integer form of an array once, however many ops, functions and trials use it."""

    def __init__(self, trained: bool, one_scale: Container[str] = ()) -> None:
        self.trained, self.one_scale = trained, one_scale
        self.moments = Moments()
        self._known: dict[Hashable, Any] = {}
        self._arrays: list[Array] = []  # a large one is known by its address, so it has to stay
        self._made: dict[tuple[Value, DType], Value] = {}

    def on(self, value: Value, uniform: Uniform, encode: Callable[[Array, Uniform], Array] = encoded) -> Value:
        return self._placed(value, *self._once(value, uniform, lambda array: (encode(array, uniform), uniform.dtype)))

    def scales(self, weights: Value, axis: int | None) -> Array:
        return self._once(weights, ("scales", axis), lambda array: weight_scales(array, axis, self.trained))

    def symmetric(self, weights: Value, axis: int | None, least_scales: Array | float = 0) -> Value:
        scales = np.maximum(self.scales(weights, axis), least_scales, dtype=np.float32)
        return self.on(weights, per_channel(I8, scales, axis), encoded_weights)

    def balance(self, matrix: Value) -> Balance | None:
        return None if self.trained or DENSE in self.one_scale else self._once(matrix, "balance", matrices.balance_for)

    def matrix(self, value: Value, bits: int, balance: Balance | None) -> Value | None:
        """In 4 bits, or balanced in 8. None if a scale is not finite."""

        def make(array: Array) -> tuple[Array, DType] | None:
            parameters: Uniform | Blockwise
            if balance and bits == 8:
                stored, scales = matrices.in_8_bits(array, balance)
                parameters = per_channel(I8, scales, 0)
            else:
                stored, parameters = matrices.in_4_bits(array, balance, self.moments.take_feedback(array, balance))
            return (stored, parameters.dtype) if np.isfinite(parameters.scales).all() else None

        made = self._once(value, (bits, balance is None), make)
        return self._placed(value, *made) if made else None

    def nibbles(self, matrix: Value) -> tuple[list[Value], Balance] | None:
        """None if a scale is not finite."""

        def make(array: Array) -> tuple[list[tuple[Array, DType]], Balance] | None:
            parts, scales = matrices.in_nibbles(array, balance := matrices.standardizing(array))
            parameters = per_channel(matrices.I4, scales, 0)
            return ([(part, parameters.dtype) for part in parts], balance) if np.isfinite(scales).all() else None

        made = self._once(matrix, "nibbles", make)
        return ([self._placed(matrix, *part) for part in made[0]], made[1]) if made else None

    def loss_in_4_bits(self, matrix: Value, balance: Balance | None) -> float:
        return self._once(matrix, ("loss", balance is None), lambda array: matrices.loss_in_4_bits(array, balance))

    def _once(self, value: Value, form: Hashable, make: Callable[[Array], Made]) -> Made:
        if (key := (fingerprint(constant(value)), form)) not in self._known:
            self._arrays.append(constant(value))
            with np.errstate(all="ignore"):
                self._known[key] = make(constant(value))
        made: Made = self._known[key]
        return made

    def _placed(self, value: Value, stored: Array, dtype: DType) -> Value:
        """A quantised constant that is available wherever `value` is."""
        if (value, dtype) not in self._made:
            self._made[value, dtype] = tfl.stored_constant(after(value), stored, dtype)
        return self._made[value, dtype]


def to_float16(module: Op, exempted: Container[Op]) -> None:
    """Stores weights as float16. Each subgraph widens its own, so that XNNPACK still sees them as constant."""
    halves: dict[Value, Value | None] = {}
    widened: dict[tuple[Value, Block | None], Value] = {}
    for op in list(module.walk()):
        if op.regions or op.spec.terminator or op in exempted:
            continue
        least = _SMALLEST_HALVED if op.name in (*LAYERS, lstm.LSTM) else LARGE
        for position, value in enumerate(op.operands):
            if not is_large(value, least) or (op.name == lstm.LSTM and position >= lstm.STATE.start):
                continue
            if value not in halves:
                halves[value] = _halved(value)
            if half := halves[value]:
                if (value, op.parent) not in widened:
                    widened[value, op.parent] = dequantized(Builder(op), half)
                op.set_operand(position, widened[value, op.parent])


def _halved(value: Value) -> Value | None:
    peak = Range.of_weights(constant(value)).peak
    fits = not peak or _HALF.low <= peak <= _HALF.high
    return tfl.constant(after(value), in_slabs(constant(value), F16, np.asarray)) if fits else None
