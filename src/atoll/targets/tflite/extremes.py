"""Keeps from XNNPACK the extreme numbers that its approximations get wrong.

A guard costs time, so only an op that such a number can reach gets one: from an input, an exponential, or a constant
such as the -1e30 of a mask. What a layer with weights gives is taken to be moderate.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from atoll.analysis import dataflow
from atoll.dialects import func, tfl
from atoll.ir import Builder, Op, Type, Value
from atoll.ir.types import F32

from .delegation import MAX_RANK
from .fuse import LAYERS
from .select import indices
from .subgraphs import reshaped_like

_LIMITS = {"tfl.logistic": 1e20, "tfl.sin": 1e6, "tfl.cos": 1e6, "tfl.sqrt": 8e37, "tfl.rsqrt": 8e37, "tfl.log": 8e37}
_UNKNOWN = 1e30  # the magnitude that an input may have
_SATURATED = 1e4  # where a sigmoid is 0 or 1
_MODERATE = frozenset(
    (*LAYERS, "tfl.logistic", "tfl.tanh", "tfl.softmax", "tfl.sin", "tfl.cos", "tfl.log", "tfl.shape")
)


def keep_nans(module: Op) -> None:
    """XNNPACK's exponential of NaN is 0. The larger of exp(x) and x is exp(x), or else NaN."""
    for op in module.walk("tfl.exp"):
        if op.result.dtype is F32 and op.next is not None:
            users = set(op.result.uses)
            larger = tfl.build(Builder(op.next), "maximum", [op.result, *op.operands], op.result.type)
            op.result.replace_with(larger, where=users.__contains__)


def guard_extremes(module: Op) -> None:
    for function in func.functions(module):
        if ops := [op for op in function.walk(*_LIMITS) if op.result.dtype is F32]:
            magnitudes = dataflow.solve(_links(function), dict(_sources(function)), max)
            for op in ops:
                if magnitudes.get(op.operands[0], 0) >= _LIMITS[op.name]:
                    (_clamp if op.name == "tfl.logistic" else _leave_to_litert)(Builder(op), op)


def _sources(function: Op) -> Iterator[tuple[Value, float]]:
    yield from ((arg, _UNKNOWN) for arg in function.body.args)
    for op in function.walk("tfl.exp", "tfl.read_variable", tfl.CONST):
        if op.name != tfl.CONST:
            yield op.result, _UNKNOWN
        elif op.result.dtype is F32 and any(user.name not in (*LAYERS, "tfl.gather") for user in op.result.uses):
            magnitudes = np.abs(op["value"])
            yield op.result, float(magnitudes.max(initial=0, where=magnitudes < math.inf))


def _links(function: Op) -> Iterator[dataflow.Link]:
    for op in function.walk():
        if op.regions:
            yield from dataflow.links(op, {})
        elif op.name not in _MODERATE:
            operands = op.operands[:1] if op.name == "tfl.gather" else op.operands
            yield from ((x, y) for x in operands for y in op.results if y.dtype.kind != "bool")


def _clamp(b: Builder, op: Op) -> None:
    x = op.operands[0]
    for name, bound in (("maximum", -_SATURATED), ("minimum", _SATURATED)):
        x = tfl.build(b, name, [tfl.constant(b, np.array(bound, np.float32)), x], x.type)  # so NaN stays
    op.set_operands([x])


def _leave_to_litert(b: Builder, op: Op) -> None:
    """By a rank that XNNPACK does not take. LiteRT's own kernel calls the C library."""
    (x,), ones = op.operands, [1] * MAX_RANK
    type = Type(F32, (*ones, math.prod(x.shape) if x.type.is_static else None))
    line = tfl.build(b, "reshape", [x, indices(b, [*ones, -1])], type)
    op.replace_with([reshaped_like(b, tfl.build(b, op.name[4:], [line], type), x)])
