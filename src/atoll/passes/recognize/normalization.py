"""Finds layer normalisation, however it is spelt, by multiplying it out.

A value is read as a polynomial in x, its mean m, the mean s of its squares, and r = rsqrt(variance + epsilon). Then
the variance is `s - m * m`, and the layer is `scale * x * r - scale * m * r + bias`.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from atoll.ir import Array, Op, Rules, Undecided, Value, function_pass, rewrite
from atoll.ir.types import F32
from atoll.ops import Builder, shapes
from atoll.ops.builder import TrustingBuilder
from atoll.ops.inference import infer_block
from atoll.ops.matching import number, source

from ..shapes.fold import FOLDING

RULES = Rules()
Polynomial: TypeAlias = dict[str, Array]  # by the letters of each product, in order
_ARITHMETIC = ("tf.AddV2", "tf.Sub", "tf.Mul", "tf.RealDiv", "tf.Neg", "tf.Square", "tf.SquaredDifference")
_SPREADING = ("tf.Reshape", "tf.BroadcastTo")
_READ = (*_ARITHMETIC, *_SPREADING, "tf.Maximum", "tf.Relu", "tf.Mean")
_DEPTH = 10  # of the longest spelling, in ops
_ONE = np.ones((), np.float32)


@function_pass("tf-find-layer-norms")
def find_layer_norms(function: Op) -> None:
    """Turns each layer normalisation into one op, whose fallback takes nine where Keras's spelling takes fourteen."""
    if any(function.walk("tf.Rsqrt", "tf.Sqrt")) and any(function.walk("tf.Mean")):
        infer_block(function.body)  # once for all, since a rule looks ahead
        rewrite(function, FOLDING + RULES, TrustingBuilder())


def _sum(p: Polynomial, q: Polynomial, sign: int = 1) -> Polynomial:
    return _nonzero(p | {key: p.get(key, 0) + sign * factor for key, factor in q.items()})


def _nonzero(p: Polynomial) -> Polynomial:
    return {key: np.asarray(factor) for key, factor in p.items() if np.count_nonzero(factor)}


def _product(p: Polynomial, q: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for (left, m), (right, n) in itertools.product(p.items(), q.items()):
        key = "".join(sorted(left + right))
        total[key] = total.get(key, 0) + m * n
    return _nonzero(total)


class _Reader:
    """Reads values as polynomials. The rows of `x` lie along its last axis that is longer than 1."""

    def __init__(self, x: Value) -> None:
        self.x = x
        self.axis = max((axis for axis, dim in enumerate(x.shape) if dim != 1), default=x.rank - 1)
        self.width = shapes.static(x.shape[self.axis])
        self.known: dict[Value, Polynomial] = {x: {"x": _ONE}}
        self.root: Value | None = None  # 1 / r

    def read(self, value: Value, depth: int = _DEPTH) -> Polynomial:
        if value not in self.known:
            self.known[value] = self._read(value, depth - 1)
        return self.known[value]

    def _read(self, value: Value, depth: int) -> Polynomial:
        op = value.made_by(*_READ)
        if value.constant is not None and value.constant.size == 1:
            return {"": value.constant.reshape(())}
        if value.constant is not None and value.constant.size == value.shape[-1] == self.x.shape[-1] == self.width:
            return {"": value.constant.ravel()}
        if op is None or depth < 0 or not self._lines_up(op):
            raise Undecided("it is no layer normalisation")
        if op.name == "tf.RealDiv" and op.operands[1] is self.root:
            return _product(self.read(op.operands[0], depth), {"r": _ONE})
        p, *others = (self.read(each, depth) for each in op.operands[: 2 if op.name in _ARITHMETIC else 1])
        match op.name, others:
            case "tf.AddV2" | "tf.Sub", [q]:
                return _sum(p, q, 1 if op.name == "tf.AddV2" else -1)
            case "tf.Mul", [q]:
                return _product(p, q)
            case "tf.Square" | "tf.SquaredDifference", _:
                difference = _sum(p, others[0], -1) if others else p
                return _product(difference, difference)
            case "tf.Neg", _:
                return _sum({}, p, -1)
            case "tf.Mean", _:
                return self._mean(p)
            case "tf.Maximum", _ if number(op.operands[1]) == 0 and _is_variance(p):
                return p
            case "tf.Relu", _ if _is_variance(p):
                return p
            case "tf.Reshape" | "tf.BroadcastTo", _ if not any("x" in key or np.ndim(p[key]) for key in p):
                return p
        raise Undecided("it is no layer normalisation")

    def _lines_up(self, op: Op) -> bool:
        """Whether each row meets its own statistics."""
        x, result = self.x, op.results[0]
        if op.name == "tf.Mean":
            reduced = [axis for axis in shapes.axes_of(op.operands[1], x.rank) if x.shape[axis] != 1]
            return op.operands[0].shape == x.shape and reduced == [self.axis]
        column = shapes.with_dim(x.shape, self.axis, 1)
        operands = [each for each in op.operands[: 1 if op.name in _SPREADING else 2] if each.constant is None]
        if op.name == "tf.Reshape":
            return shapes.size(operands[0]) == shapes.product(column)
        if shapes.pad_rank(result.shape, x.rank) == x.shape:
            return all(shapes.pad_rank(each.shape, x.rank) in (x.shape, column) for each in operands)
        return all(each.shape == result.shape for each in operands)

    def _mean(self, p: Polynomial) -> Polynomial:
        total: Polynomial = {}
        for key, factor in p.items():
            if factor.ndim or key.count("x") > 2:
                raise Undecided("it is no layer normalisation")
            total = _sum(total, _product({key.replace("x", ""): factor}, {("", "m", "s")[key.count("x")]: _ONE}))
        return total


def _is_variance(p: Polynomial) -> bool:
    return p.keys() == {"s", "mm"} and p["s"].ndim == 0 and p["s"] == 1 and np.array_equal(p["mm"], -1)


def _averaged(value: Value, depth: int = _DEPTH) -> Iterator[Value]:
    """The values whose mean goes into this one, the earliest first."""
    if depth and (op := value.made_by(*_READ)):
        for operand in op.operands:
            yield from _averaged(operand, depth - 1)
        if op.name == "tf.Mean" and op.operands[0].rank:
            yield op.operands[0]


def _following(value: Value, depth: int = 5) -> Iterator[Value]:
    """What arithmetic soon makes of a value, the latest first."""
    for user in list(value.uses) if depth else ():
        if user.name in (*_ARITHMETIC, *_SPREADING):
            yield from _following(user.result, depth - 1)
            yield user.result


@RULES.on("tf.Rsqrt", "tf.Sqrt")
def layer_normalization(b: Builder, op: Op) -> list[Value] | None:
    for x in dict.fromkeys(_averaged(op.operands[0])) if op.result.dtype is F32 else ():
        try:
            reader = _Reader(x)
            spread = dict(reader.read(op.operands[0]))
        except Undecided:
            continue
        epsilon = spread.pop("", 0 * _ONE)
        if _is_variance(spread) and epsilon.ndim == 0 and _replace(b, op, reader, float(epsilon)):
            return op.results
    return None


def _replace(b: Builder, root: Op, reader: _Reader, epsilon: float) -> bool:
    if root.name == "tf.Rsqrt":
        reader.known[root.result] = {"r": _ONE}
    else:
        reader.root = root.result
    for y in _following(root.result):
        try:
            p = reader.read(y)
        except Undecided:
            continue
        is_centred = p.keys() - {""} == {"rx", "mr"} and not np.any(p["rx"] + p["mr"])
        if is_centred and y.op and y.uses and y.shape == reader.x.shape:
            scale, bias = (np.broadcast_to(p.get(key, 0 * _ONE), reader.width) for key in ("rx", ""))
            with b.at(y.op):
                y.op.replace_with([b.reshape(b._LayerNorm(_rows(b, reader), scale, bias, epsilon=epsilon), y.shape)])
            return True
    return False


def _rows(b: Builder, reader: _Reader) -> Value:
    """Keras 2 normalises rows as the channels of an image."""
    x, before = reader.x, source(reader.x, "tf.Reshape")
    if x.shape[-1] == reader.width:
        return x
    return before if before and before.shape[-1:] == (reader.width,) else b.reshape(x, x.shape[: reader.axis + 1])


@RULES.on("tf.Mul", "tf.AddV2")
def scale_and_bias(b: Builder, op: Op) -> list[Value] | None:
    for y, factor in (op.operands, op.operands[::-1]):
        norm = y.made_by("tf._LayerNorm")
        if norm and y.sole_user and factor.constant is not None and factor.shape == y.shape[-1:]:
            x, scale, bias = norm.operands
            parameters = [scale * factor, bias * factor] if op.name == "tf.Mul" else [scale, bias + factor]
            return b.like(norm, [x, *parameters])
    return None
