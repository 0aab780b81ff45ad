"""Sorts a family whose elements differ in type or rank into a family for each kind.

The gradient of a conditional makes such families: its branches share their outputs for unrelated optionals.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from atoll.ir import DType, Op, Unsupported, Value
from atoll.ops import Builder
from atoll.ops.containers.list_shapes import BLANKS, CREATORS, READS, item_dtype, stated_shape, written_shape

from .families import LIST, Family, Parts
from .holders import Holders
from .layout import limit_of


class Kind(NamedTuple):
    dtype: DType
    rank: int | None


def sort_by_kind(families: Sequence[Family], holders: Holders) -> bool:
    """Returns whether any family was sorted."""
    mixed = {family: kinds for family in families if (kinds := _kinds_if_mixed(family, holders))}
    outermost = {f: kinds for f, kinds in mixed.items() if not any(holder in mixed for holder in holders.get(f, ()))}
    if outermost:
        kinds_at = {op: kinds for family, kinds in outermost.items() for op in family.ops}
        part_types = {family: [LIST] * len(kinds) for family, kinds in outermost.items()}
        holders.split(part_types, lambda b, op, parts: _lower(b, op, parts, kinds_at[op]))
    return bool(outermost)


def _kind(op: Op) -> Kind | None:
    """Of the elements that an op writes or reads."""
    if (dtype := item_dtype(op)) is None:
        return None
    shape = () if dtype.kind == "variant" else stated_shape(op) if op.name in READS else written_shape(op)
    return Kind(dtype, None if shape is None else len(shape))


def _matches(kind: Kind, kinds: Sequence[Kind]) -> list[int]:
    return [index for index, each in enumerate(kinds) if each.dtype is kind.dtype and kind.rank in (None, each.rank)]


def _kinds_if_mixed(family: Family, holders: Holders) -> list[Kind]:
    """Empty unless there are several kinds, and each op tells which of them it means."""
    seen = list(dict.fromkeys(filter(None, map(_kind, family.ops))))
    kinds = [kind for kind in seen if kind.rank is not None or len(_matches(kind, seen)) == 1]
    if len(kinds) < 2 or any(len(_matches(kind, kinds)) != 1 for kind in seen):
        return []
    is_optional = all(limit_of(op) == 1 for op in family.named(*CREATORS))
    if family.named("tf.TensorListElementShape") or (family.named("tf.TensorListLength") and not is_optional):
        return []
    try:
        holders.require_known_uses(family)
    except Unsupported:
        return []
    return kinds


def _lower(b: Builder, op: Op, parts: Parts, kinds: Sequence[Kind]) -> None:
    """A read or a write goes to the list of its kind, and any other op to each of them."""

    def on(index: int) -> list[Value]:
        operands = [parts[v][index] if v in parts else v for v in op.operands]
        if op.name not in BLANKS:
            return b.like(op, operands)
        return b.like(op, [b.const(-1), operands[1]], element_dtype=kinds[index].dtype)

    if (kind := _kind(op)) is None:
        each = [on(index)[0] for index in range(len(kinds))]
        if op.name == "tf.TensorListLength":
            op.result.replace_with(functools.reduce(b.Maximum, each))
        else:
            parts[op.result] = each
        return
    (own,) = _matches(kind, kinds)
    for result, new in zip(op.results, on(own), strict=True):
        if result.index == 0 and (op.name not in READS or op.name == "tf.TensorListPopBack"):
            others = parts.get(op.operands[0]) or [b.EmptyTensorList(-1, 0, element_dtype=k.dtype) for k in kinds]
            parts[result] = [*others[:own], new, *others[own + 1 :]]
        else:
            result.replace_with(new)
