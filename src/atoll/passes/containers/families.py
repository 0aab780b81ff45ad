"""Families: the values that may be one and the same container, and so have to be stored alike."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from atoll.dialects import control, func
from atoll.ir import Block, Op, Type, Value
from atoll.ops.containers.list_shapes import LIST_OPS
from atoll.ops.elementwise import IDENTITIES

Parts: TypeAlias = dict[Value, Sequence[Value]]  # the values that stand for each container

LOCAL_VARIABLE = "tf.MlirLocalVarOp"
VARIABLE_OPS = (LOCAL_VARIABLE, "tf.ReadVariableOp", "tf.AssignVariableOp")
ON_LISTS = ("tf.AddN", "tf.ZerosLike")
REGION_OPS = (*control.BRANCHES, *control.LOOPS)
_FUNCTIONS = {
    "tf.If": ("then_branch", "else_branch"),
    "tf.Case": ("branches",),
    "tf.While": ("cond", "body"),
    **{call: (attribute,) for call, attribute in func.CALLS.items()},
}
_IDENTITIES = tuple(f"tf.{name}" for name in IDENTITIES)
_CARRIERS = frozenset({*REGION_OPS, *_FUNCTIONS, control.YIELD, "func.return"})
_PUTS = ("tf.TensorListSetItem", "tf.TensorListPushBack", "tf.AssignVariableOp")
_TAKES = ("tf.TensorListGetItem", "tf.TensorListPopBack", "tf.ReadVariableOp")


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
        touching = [op for op in module.walk() if any(map(_is_container, (*op.operands, *op.results)))]
        for op in touching:
            for side_by_side in self._passages(op):
                for values in zip(*side_by_side, strict=True):
                    self.unite(values)
            if op.name in (*LIST_OPS, *ON_LISTS, *VARIABLE_OPS):
                self._unite_around(op)
        for op in touching:
            for family in dict.fromkeys(map(self.of, filter(_is_container, (*op.operands, *op.results)))):
                (family.carriers if op.name in _CARRIERS or op.name in _IDENTITIES else family.ops).append(op)
        self._expose(module, touching)

    def of(self, value: Value) -> Family:
        if value not in self:
            self[value] = Family()
            self[value].values.append(value)
        return self[value]

    def all(self) -> list[Family]:
        return list(dict.fromkeys(self.values()))

    def unite(self, values: Iterable[Value]) -> None:
        first: Value | None = None
        for value in filter(_is_container, values):
            first = first or value
            self._merge(self.of(first), self.of(value))

    def held_by(self, family: Family) -> Family | None:
        return family.held and self[family.held.values[0]]

    def bodies(self, op: Op) -> list[Block]:
        """The bodies of the functions that a call or a functional control-flow op runs."""
        named = [op[attribute] for attribute in _FUNCTIONS.get(op.name, ())]
        symbols = [symbol for each in named for symbol in (each if isinstance(each, list) else [each])]
        return [self.symbols[symbol.name].body for symbol in symbols]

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

    def _passages(self, op: Op) -> Iterator[Sequence[Sequence[Value]]]:
        """Groups of value lists, in which the values at one position flow into each other."""
        bodies = self.bodies(op)
        if op.name in _IDENTITIES:
            yield op.operands, op.results
        elif op.name in (*control.LOOPS, "tf.While"):
            cond, body = op.regions or bodies
            yield op.operands, cond.args, body.args, body.yielded, op.results
        elif op.name in control.BRANCHES:
            yield op.results, *(region.yielded for region in op.regions)
        elif bodies and all(body.first for body in bodies):
            yield passed_operands(op), *(body.args for body in bodies)
            yield op.results, *(body.yielded for body in bodies)

    def _unite_around(self, op: Op) -> None:
        inside = item(op)
        own = [value for value in (*op.operands, *op.results) if _is_container(value) and value is not inside]
        self.unite(own)
        if own and inside is not None and _is_container(inside):
            self._hold(self.of(own[0]), self.of(inside))

    def _expose(self, module: Op, touching: Sequence[Op]) -> None:
        called = {body for op in touching for body in self.bodies(op)}
        blocks = [function.body for function in func.functions(module) if function.body not in called]
        values = [value for block in blocks for value in (*block.args, *block.yielded)]
        for op in touching:
            if not all(body.first for body in self.bodies(op)):
                values += [*op.operands, *op.results]
        for value in filter(_is_container, values):
            self.of(value).is_exposed = True


def _is_container(value: Value) -> bool:
    return value.type.dtype.kind in ("variant", "resource")


def passed_operands(op: Op) -> Sequence[Value]:
    """The operands that become the arguments of an op's functions."""
    return op.operands[1:] if op.name in ("tf.If", "tf.Case") else op.operands


def item(op: Op) -> Value | None:
    """The one thing that an op puts into a list or a variable, or takes out of it."""
    return op.operands[-1] if op.name in _PUTS else op.results[-1] if op.name in _TAKES else None


def privatize_callees(families: Families, chosen: Iterable[Family], suffix: str) -> bool:
    """Gives calls that pass these containers private copies of public functions, whose signatures have to stay."""
    copies: dict[Op, object] = {}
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
        if op.name in _IDENTITIES:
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
    values: Sequence[Value], add: Callable[[Type], Value], types: Mapping[Value, Sequence[Type]], parts: Parts
) -> None:
    for value in [value for value in values if value in types]:
        (value.type, *others), value.fact = types[value], None
        parts[value] = [value, *map(add, others)]
