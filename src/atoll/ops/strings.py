"""String ops whose results can be listed while converting, as the class names of a classifier can."""

from __future__ import annotations

import numpy as np

from atoll.ir import Array, Op, Unsupported, Value
from atoll.ir.diagnostics import OUTSIDE
from atoll.ir.types import STRING

from . import shapes
from .builder import Builder
from .table import expands, shape_rule

AT_RUN_TIME = "stock ops cannot process strings", OUTSIDE


shape_rule("AsString")(lambda x: x.shape)


@expands("AsString")
def _as_string(b: Builder, x: Value, *, op: Op) -> Value:
    if x.constant is not None:
        return b.const(_spell(op, x.constant), STRING)
    return b.GatherV2(b.const(_spell(op, np.arange(_classes(x))), STRING), x, 0)


def _classes(x: Value) -> int:
    """How many values the position of a maximum can have."""
    while source := x.made_by("tf.Reshape"):
        x = source.operands[0]
    if (source := x.made_by("tf.ArgMax", "tf.ArgMin")) is None:
        raise Unsupported(*AT_RUN_TIME)
    scores, axis = source.operands
    return shapes.static(scores.shape[shapes.axis_of(axis, scores.rank)])


def _spell(op: Op, numbers: Array) -> Array:
    if numbers.dtype.kind == "b" and op["width"] < 0:
        return np.where(numbers, b"true", b"false").astype(object)
    if numbers.dtype.kind not in "iuf":
        raise Unsupported(*AT_RUN_TIME)
    style = "d" if numbers.dtype.kind != "f" else "g" if op["shortest"] else "e" if op["scientific"] else "f"
    width, precision = (f"{mark}{op[name]}" * (op[name] >= 0) for mark, name in (("", "width"), (".", "precision")))
    pattern = f"%{op['fill']}{width}{precision}{style}".encode()
    return np.array([pattern % number for number in numbers.ravel().tolist()], object).reshape(numbers.shape)


@expands("StringJoin")
def _join(b: Builder, *parts: Value, separator: str) -> Value:
    if any(part.constant is None for part in parts):
        raise Unsupported(*AT_RUN_TIME)
    join = np.frompyfunc(lambda *words: separator.encode(errors="surrogateescape").join(words), len(parts), 1)
    return b.const(join(*map(shapes.constant, parts)), STRING)
