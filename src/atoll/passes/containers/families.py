"""Families: the values that may be one and the same container, and so have to be stored alike."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

from atoll.analysis import dataflow
from atoll.dialects import control, func
from atoll.dialects.resources import ASSIGN, READ
from atoll.ir import Op, Symbol, Type, Value
from atoll.ir.types import VARIANT
from atoll.ops.containers.list_shapes import LIST_OPS

Parts: TypeAlias = dict[Value, Sequence[Value]]  # the values that stand for each container

LIST = Type(VARIANT, ())
ON_LISTS = ("tf.AddN", "tf.ZerosLike")
_CARRIERS = frozenset(
    {*dataflow.IDENTITIES, *dataflow.CALLERS, *control.BRANCHES, *control.LOOPS, control.YIELD, "func.return"}
)
PUTS = ("tf.TensorListSetItem", "tf.TensorListPushBack", ASSIGN)
TAKES = ("tf.TensorListGetItem", "tf.TensorListPopBack", READ)


class Family:
    def __init__(self) -> None:
        self.values: list[Value] = []
        self.ops: list[Op] = []  # in text order, those that do more than pass it on
        self.carriers: list[Op] = []  # those that only pass it on
        self.held: Family | None = None  # the containers inside, for a variable or a list of lists
        self.is_exposed = False  # an argument or a result of the program

    def named(self, *names: str) -> list[Op]:
        return [op for op in self.ops if op.name in names]


class Families(dict[Value, Family]):
    """The family of each list and resource in a module."""

    def __init__(self, module: Op) -> None:
        super().__init__()
        self.symbols = func.SymbolTable(module)
        touching = [op for op in module.walk() if _containers(op)]
        for op in touching:
            if op.name in dataflow.PASSERS:
                for link in dataflow.links(op, self.symbols):
                    if all(map(_is_container, link)):
                        self.unite(link)
            elif op.name in (*LIST_OPS, *ON_LISTS, READ, ASSIGN):
                self._unite_around(op)
        for op in touching:
            for family in dict.fromkeys(map(self.of, _subjects(op))):
                (family.carriers if op.name in _CARRIERS else family.ops).append(op)
        self._expose(module, [op for op in touching if op.name in dataflow.CALLERS])

    def of(self, value: Value) -> Family:
        if value not in self:
            self[value] = Family()
            self[value].values.append(value)
        return self[value]

    def all(self) -> list[Family]:
        return list(dict.fromkeys(self.values()))

    def made_by(self, *names: str) -> list[Family]:
        return [family for family in self.all() if family.named(*names)]

    def unite(self, values: Sequence[Value]) -> Family:
        for value in values[1:]:
            self._merge(self.of(values[0]), self.of(value))
        return self.of(values[0])

    def held_by(self, family: Family) -> Family | None:
        return family.held and self[family.held.values[0]]

    def _merge(self, a: Family, b: Family) -> None:
        if a is b:
            return
        large, small = (a, b) if len(a.values) >= len(b.values) else (b, a)
        large.values += small.values
        large.ops += small.ops
        large.carriers += small.carriers
        large.is_exposed |= small.is_exposed
        self.update(dict.fromkeys(small.values, large))
        if inner := self.held_by(small):
            self._hold(large, inner)

    def _hold(self, holder: Family, inner: Family) -> None:
        if other := self.held_by(holder):
            self._merge(other, inner)
        else:
            holder.held = inner

    def _unite_around(self, op: Op) -> None:
        inside, family = _item(op), self.unite(_subjects(op))
        if inside is not None and _is_container(inside):
            self._hold(family, self.of(inside))

    def _expose(self, module: Op, calls: Sequence[Op]) -> None:
        called = {callee for call in calls for callee in dataflow.callees(call, self.symbols)}
        entries = [function.body for function in func.functions(module) if function not in called]
        values = [value for block in entries for value in (*block.args, *block.yielded)]
        for call in calls:
            if not all(block.first for block in dataflow.blocks(call, self.symbols)):
                values += _containers(call)
        for value in filter(_is_container, values):
            self.of(value).is_exposed = True


def _is_container(value: Value) -> bool:
    return value.type.dtype.kind in ("variant", "resource")


def _containers(op: Op) -> list[Value]:
    return [value for value in (*op.operands, *op.results) if _is_container(value)]


def _subjects(op: Op) -> list[Value]:
    """The containers that an op works on, as against one that it only stores or fetches."""
    return [value for value in _containers(op) if value is not _item(op)] or _containers(op)


def _item(op: Op) -> Value | None:
    """The one thing that an op puts into a list or a variable, or takes out of it."""
    return op.operands[-1] if op.name in PUTS else op.results[-1] if op.name in TAKES else None


def privatize_callees(families: Families, chosen: Iterable[Family], suffix: str) -> bool:
    """Gives calls that pass these containers private copies of public functions, whose signatures have to stay."""
    copies: dict[Op, Symbol] = {}
    for call in dict.fromkeys(op for family in chosen for op in family.carriers if op.name in func.CALLS):
        callee = families.symbols.callee(call)
        if func.is_public(callee):
            if callee not in copies:
                copy = func.new_function(f"{callee['sym_name']}_{suffix}", callee.body.clone({}))
                copies[callee] = families.symbols.add(copy)
            call.attrs[func.CALLS[call.name]] = copies[callee]
    return bool(copies)


def split(module: Op, types: Mapping[Value, Sequence[Type]], lower: Callable[[Op, Parts], None]) -> None:
    """Replaces each of these values by parts of the given types.

    Control flow and calls pass the first part in the value's place, and the others last. `lower` gets each other op
    that makes or uses such a value, in text order, and records the parts of its results.
    """
    parts: Parts = {}
    lowered = []
    for op in list(module.walk()):
        for region in op.regions:
            _split_definitions(region.args, region.add_arg, types, parts)
        if not any(value in types for value in (*op.operands, *op.results)):
            continue
        if op.name in dataflow.IDENTITIES:
            op.replace_with(op.operands)
        elif op.name in _CARRIERS:
            groups = [parts.get(operand, [operand]) for operand in op.operands]
            op.set_operands([*(group[0] for group in groups), *(part for group in groups for part in group[1:])])
            _split_definitions(op.results, op.add_result, types, parts)
        else:
            lower(op, parts)
            lowered.append(op)
    for op in lowered:
        op.erase()
    for function in func.functions(module):
        for key, values in (("arg_attrs", function.body.args), ("res_attrs", function.body.yielded)):
            if attrs := function.attrs.get(key):
                function.attrs[key] = [*attrs, *({} for _ in values[len(attrs) :])]


def _split_definitions(
    values: list[Value], add: Callable[[Type], Value], types: Mapping[Value, Sequence[Type]], parts: Parts
) -> None:
    for old in [value for value in values if value in types]:
        first, *others = types[old]
        values[old.index] = Value(first, old.index, old.op, old.param_of)
        parts[old] = [values[old.index], *map(add, others)]
