"""What all ops of one name have in common. Dialects fill this table."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .graph import Op


class Effect(IntEnum):
    NONE = 0  # a function of its operands: may be merged, moved and dropped
    READ = 1  # reads state or draws random numbers: may only be dropped
    WRITE = 2  # stays, and stays in order


@dataclass(slots=True, eq=False)
class Spec:
    name: str
    effect: Effect = Effect.WRITE  # of the op itself; the ops in its regions count on top
    terminator: bool = False
    isolated: bool = False  # its regions use no value from outside
    registered: bool = True
    defaults: Mapping[str, Any] = field(default_factory=dict)
    derived: Mapping[str, Callable[[Op], Any]] = field(default_factory=dict)  # attributes that its types imply
    properties: frozenset[str] = frozenset()  # attributes that text shows in <{...}>
    verify: Callable[[Op], None] | None = None


_SPECS: dict[str, Spec] = {}
_RESOLVERS: dict[str, Callable[[str], Spec | None]] = {}


def define(name: str, effect: Effect = Effect.WRITE, **traits: Any) -> Spec:
    spec = _SPECS[name] = Spec(name, effect, **traits)
    return spec


def define_dialect(dialect: str, resolve: Callable[[str], Spec | None]) -> None:
    """Has `resolve` make the specs of a dialect on first use."""
    _RESOLVERS[dialect] = resolve


def spec_of(name: str) -> Spec:
    if (spec := _SPECS.get(name)) is None:
        resolve = _RESOLVERS.get(name.partition(".")[0])
        if (spec := resolve(name) if resolve else None) is None:
            return Spec(name, registered=False)
        spec = _SPECS.setdefault(name, spec)
    return spec


def verifies(*names: str) -> Callable[[Callable[[Op], None]], Callable[[Op], None]]:
    """Registers the verifier of these ops. It raises `op.error(...)`."""

    def register(verify: Callable[[Op], None]) -> Callable[[Op], None]:
        for name in names:
            spec_of(name).verify = verify
        return verify

    return register
