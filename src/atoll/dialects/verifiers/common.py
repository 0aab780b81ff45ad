"""Checks that several verifiers make. Each raises an error on its op."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from atoll.dialects import tf
from atoll.ir import Block, DType, Op, Type, Value
from atoll.ir import types as t

T = TypeVar("T")
_REFERENCES = {
    **{f"!tf_type.{dtype.label}ref": dtype for dtype in tf.DATA_TYPES.values()},
    "!tf_type.halfref": t.F16,
    "!tf_type.f32ref": t.F32,
    "!tf_type.f64ref": t.F64,
}


def require(op: Op, holds: object, message: str) -> None:
    if not holds:
        raise op.error(message)


def counts(op: Op, operands: int | None = None, results: int | None = None, regions: int | None = 0) -> None:
    """None is any number."""
    for what, expected in (("operands", operands), ("results", results), ("regions", regions)):
        if expected not in (None, found := len(getattr(op, what))):
            raise op.error(f"has {found} {what}, but must have {expected}")


def attribute(op: Op, name: str, kind: type[T], what: str) -> T:
    value = op.attrs.get(name)
    if not isinstance(value, kind):
        raise op.error(f"needs an attribute '{name}' that is {what}")
    return value


def list_attribute(op: Op, name: str, kind: type[T], what: str) -> list[T]:
    items = attribute(op, name, list, f"a list of {what}")
    require(op, is_list_of(items, kind), f"needs an attribute '{name}' that is a list of {what}")
    return items


def is_list_of(items: object, *kinds: type) -> bool:
    return isinstance(items, list) and all(type(item) in kinds for item in items)


def parent(op: Op, *names: str) -> Op:
    if op.owner is None or op.owner.name not in names:
        raise op.error(f"must stand directly in a {' or '.join(names)}")
    return op.owner


def ending(op: Op, region: Block, terminator: str, args: int | None = None) -> Op:
    """The last op of a region that must be one block."""
    if region.followers or region.last is None:
        raise op.error("must have one block in each region, and that not empty")
    require(op, args in (None, len(region.args)), f"has a region with {len(region.args)} arguments, not {args}")
    require(region.last, region.last.name == terminator, f"ends a region of {op.name}, where {terminator} must")
    return region.last


def types_of(values: Iterable[Value]) -> list[Type]:
    return [value.type.plain for value in values]


def is_reference(type: Type) -> bool:
    return type.dtype.name in _REFERENCES


def element(type: Type) -> DType:
    """The element type, whether or not through a reference, and without subtypes."""
    return _REFERENCES.get(type.dtype.name) or t.dtype_named(type.dtype.name)


def same_element(a: Type, b: Type) -> bool:
    return element(a) is element(b) and a.is_tensor == b.is_tensor


def castable(a: Type, b: Type) -> bool:
    """Whether one tensor could have both types. What a variant holds may change, but not what a resource does."""
    subtypes = zip(a.dtype.subtypes, b.dtype.subtypes, strict=False) if a.dtype.kind == "resource" else ()
    return same_element(a, b) and t.compatible(a.shape, b.shape) and all(castable(*pair) for pair in subtypes)


def agree(op: Op, sides: dict[str, Sequence[Type]], fits: Callable[[Any, Any], bool] = operator.eq) -> None:
    """Two lists of types, by what a message calls them, are as long and fit one by one."""
    (name, types), (other_name, others) = sides.items()
    require(op, len(types) == len(others), f"has {len(types)} {name}, but {len(others)} {other_name}")
    for index, (type, other) in enumerate(zip(types, others, strict=True)):
        if type != other and not fits(type, other):
            raise op.error(f"has {type!r} at #{index} of its {name}, but {other!r} in its {other_name}")
