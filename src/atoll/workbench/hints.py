"""What a model does with an input tells which values are valid for it, and which exercise it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from atoll.analysis import dataflow
from atoll.dialects import func, quant, resources, tf_saved_model
from atoll.ir import Op, Value
from atoll.ops.inference import infer_block
from atoll.ops.state.tables import Table

from .reference import Reference

_OF_SHAPE_ALONE = ("tf.Shape", "tf.ShapeN", "tf.Size", "tf.Rank", "tf.ZerosLike", "tf.OnesLike")
_GATHERS = ("tf.GatherV2", "tf.Gather", "tf.ResourceGather")
_MAX_KEYS = 1000


class Hint(NamedTuple):
    """Guesses, each of which is tried on the model before it is used."""

    counts: tuple[int, ...] = ()  # the input may hold indices into so many rows or classes
    keys: tuple[object, ...] = ()  # it may hold keys of a table, such as these
    span: tuple[float, float] | None = None  # a quantised model expects it between these
    calms: bool = False  # it may switch randomness off, as a keep probability of 1 or `training=False` does


def hints_for(reference: Reference, key: str) -> dict[str, Hint]:
    function = reference.signatures[key].clone({})
    infer_block(function.body)
    tables = [held for held in reference.state.values() if isinstance(held, Table)]
    is_random = any("Random" in op.name and "Stateless" not in op.name for op in function.walk())
    hints = {}
    for name, arg in tf_saved_model.inputs(function).items():
        uses = list(_uses_as_index(arg, reference.symbols))
        counts = {count for op, value in uses if (count := _count(op, value))}
        is_key = any(op.name.startswith("tf.LookupTableFind") for op, _ in uses)
        keys = [k for t in tables if is_key and t.key_dtype.kind == arg.dtype.kind for k in list(t.entries)[:_MAX_KEYS]]
        hints[name] = Hint(tuple(sorted(counts, reverse=True)), tuple(keys), calms=is_random)
    return hints


def _uses_as_index(arg: Value, symbols: func.SymbolTable) -> Iterator[tuple[Op, Value]]:
    """The uses of an input and of the integers that come from it. Floats are followed only while they are moved."""
    reached, seen = [arg], {arg}
    for value in reached:  # which grows
        for op in value.uses:
            yield op, value
            if op.name in dataflow.PASSERS or (op.spec.terminator and op.owner and op.owner.name in dataflow.PASSERS):
                links = dataflow.links(op.owner if op.spec.terminator and op.owner else op, symbols)
                onward = [target for source, target in links if source is value]
            else:
                onward = [result for result in op.results if _carries_on(op, value, result)]
            reached += [each for each in onward if each not in seen]
            seen.update(onward)


def _carries_on(op: Op, value: Value, result: Value) -> bool:
    if op.name in _OF_SHAPE_ALONE or result.dtype.kind == "bool":
        return False
    if value.dtype.is_float:
        return op.name in ("tf.Cast", "tf.Identity", "tf.Reshape", "tf.Squeeze", "tf.ExpandDims", "tf.StridedSlice")
    return not result.dtype.is_float


def _count(op: Op, indices: Value) -> int | None:
    """How many places an op has for these indices to name."""
    if op.name == "tf.OneHot" and op.operands[0] is indices:
        depth = op.operands[1].constant
        return None if depth is None else int(depth)
    if not (op.name in _GATHERS or op.name.startswith("tf.ResourceScatter")) or op.operands[1] is not indices:
        return None
    held = resources.held_type(op.operands[0]) if resources.is_handle(op.operands[0]) else op.operands[0].type
    axis = op.operands[2].constant if op.name == "tf.GatherV2" else 0
    rows = held.shape[int(axis)] if held and held.shape and axis is not None else None
    return rows if isinstance(rows, int) else None


def quantized_span(arg: Value) -> tuple[float, float] | None:
    """The least and greatest number that a converted model can take in, where it quantises this input at once."""
    quantized = [arg, *(op.result for op in arg.uses if op.name == "tfl.quantize")]
    uniform = next(filter(None, (quant.uniform(value.dtype) for value in quantized)), None)
    if uniform is None:
        return None
    limits, scale, zero = np.iinfo(uniform.storage.numpy), uniform.scales[0], uniform.zero_points[0]
    return scale * (limits.min - zero), scale * (limits.max - zero)
