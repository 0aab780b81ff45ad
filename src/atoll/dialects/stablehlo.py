"""The `stablehlo` dialect, and the attributes by which a converted model names its inputs, outputs and state."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, SupportsIndex, TypeVar

from atoll.ir import Effect, Op, Value, Verbatim
from atoll.ir.spec import Spec, define, define_dialect

from . import func

NAME = "atoll.name"  # on an argument or result: the input or output that it is
STATE = "atoll.state"  # on an argument or result: the variable whose value it is, before or after the call
SIGNATURE = "atoll.signature"  # on a function: its key
FIRST_STATE = "atoll.first_state"  # on the module, until it is written: an array for each variable
OVERFLOW = "atoll.overflow"  # the name of the output that tells whether a size went beyond the user's limit
SHAPE_SUFFIX = ".shape"  # makes the name of the output that tells how much of a padded one counts
RETURN = "stablehlo.return"
Table = TypeVar("Table")

# MLIR reads an op's own attributes from either dictionary. These are shown where it would show them.
_PROPERTIES = frozenset({"base_dilations", "padding", "window_dilations", "window_dimensions", "window_strides"})
_EFFECTS = {"stablehlo.rng": Effect.READ, "stablehlo.send": Effect.WRITE, "stablehlo.recv": Effect.WRITE}

define(RETURN, terminator=True)


def _resolve(name: str) -> Spec:
    return Spec(name, _EFFECTS.get(name, Effect.NONE), properties=_PROPERTIES)


define_dialect("stablehlo", _resolve)


def state_path(model: Path) -> Path:
    return model.with_suffix(".state.npz")


def signatures(module: Op) -> dict[str, Op]:
    return {function[SIGNATURE]: function for function in func.functions(module)}


def inputs(function: Op) -> dict[str, Value]:
    return _named(function.body.args, func.arg_attrs(function))


def outputs(function: Op) -> dict[str, Value]:
    return _named(function.body.yielded, func.result_attrs(function))


def _named(values: Sequence[Value], attrs: Sequence[dict[str, Any]]) -> dict[str, Value]:
    return {own[NAME]: value for value, own in zip(values, attrs, strict=True) if NAME in own}


def places(listed: Iterable[Mapping[str, str]], named: Table, state: Table) -> list[tuple[Table, str]]:
    """Where each of a function's arguments comes from, or each result goes to: a table, and the key in it."""
    return [(state, attrs[STATE]) if STATE in attrs else (named, attrs[NAME]) for attrs in listed]


def integers(numbers: Iterable[SupportsIndex]) -> tuple[int, ...]:
    """The attribute `array<i64: ...>`."""
    return tuple(map(int, numbers))


def enum(kind: str, member: str) -> Verbatim:
    return Verbatim(f"#stablehlo<{kind} {member}>")


def dimension_numbers(kind: str, **fields: int | Sequence[int]) -> Verbatim:
    """The axes of a `dot`, `gather` or `scatter`."""
    given = (f"{key} = {axes if isinstance(axes, int) else list(axes)}" for key, axes in fields.items())
    return Verbatim(f"#stablehlo.{kind}<{', '.join(given)}>")
