"""When each node of a graph without cycles runs.

A Switch sends its input out of one side and a dead token out of the others, and a node with a dead input is dead. So
a node's guard is a list of choices with the branch that each must take. A Merge lives if any of its inputs does.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from atoll.dialects import control, tf
from atoll.dialects import tf_executor as executor
from atoll.ir import Op, Value

from .frames import MAX_NESTING


class Choice(NamedTuple):
    """What a Switch decides by. Its branches are numbered as the regions of `op` are."""

    selector: Value
    op: str
    branches: int


# The choices that lead to a selector come before the choice that it makes. Guards are shared, and never changed.
Guard: TypeAlias = dict[Choice, int]


class Option(NamedTuple):
    """An input of a Merge."""

    position: int
    value: Value
    guard: Guard


@dataclass(eq=False)
class Step:
    """An island that computes, or a Merge."""

    node: Op
    guard: Guard
    after: Sequence[Step]
    options: Sequence[Option] = ()
    results: list[Value] = field(default_factory=list)  # of a Merge, once it is built


class _Edge(NamedTuple):
    guard: Guard | None  # None if it is always dead
    after: Sequence[Step]  # the nearest steps that it waits for


_ALWAYS = _Edge({}, ())
_WITHOUT_INPUTS = ("tf.NoOp", *tf.CONSTANTS)


class Guards:
    """The steps of a graph. Nodes that only pass a value on, or give a constant, need no guard and are no steps."""

    def __init__(self, graph: Op, assumed: Guard) -> None:
        self.assumed = assumed
        self.edges: dict[Value, _Edge] = {}
        self.steps: list[Step] = []
        self.constants: list[Op] = []
        self.aliases: dict[Value, Value] = {}
        for node in graph.body.ops[:-1]:
            if node.name == executor.MERGE:
                self._add_merge(node)
            else:
                self._add(node)

    def of(self, values: Iterable[Value]) -> Guard | None:
        """When all of these are live. None is never."""
        return _conjunction(self.edges.get(value, _ALWAYS).guard for value in values)

    def _add(self, node: Op) -> None:
        edges = [self.edges.get(value, _ALWAYS) for value in executor.inputs(node)]
        guard = {} if node.name == executor.CONTROL_TRIGGER else _conjunction(edge.guard for edge in edges)
        edge = _Edge(guard, _all_before(edges))
        if guard is not None and node.name == executor.ISLAND:
            if passed := executor.passed_on(node):
                self._alias(node.results[0], passed)
            elif all(op.name in _WITHOUT_INPUTS for op in node.body.ops[:-1]) and _yields_its_own(node):
                self.constants.append(node)
            else:
                self.steps.append(Step(node, guard, edge.after))
                edge = _Edge(guard, self.steps[-1:])
        self.edges.update(dict.fromkeys(node.results, edge))
        if guard is not None and node.name in (executor.SWITCH, executor.SWITCH_N):
            self._add_switch(node, guard, edge.after)
        elif node.name == executor.LOOP_COND:
            self._alias(node.results[0], node.operands[0])
        elif node.name in (executor.ENTER, executor.EXIT, executor.SOURCE, executor.SINK):
            raise node.error("belongs to no whole loop")

    def _add_switch(self, node: Op, guard: Guard, after: Sequence[Step]) -> None:
        if len(guard) >= MAX_NESTING:
            raise node.error(f"lies in more than {MAX_NESTING} branches")
        data, selector = node.operands[:2]
        is_if, sides = node.name == executor.SWITCH, node.results[:-1]
        selector = executor.origin(self.aliases.get(selector, selector))
        choice = Choice(selector, control.IF if is_if else control.CASE, len(sides))
        taken = guard.get(choice, self.assumed.get(choice, _constant_branch(choice)))
        for branch, side in enumerate(reversed(sides) if is_if else sides):
            self._alias(side, data)
            own = guard | {choice: branch} if taken is None else guard if branch == taken else None
            self.edges[side] = _Edge(own, after)

    def _add_merge(self, node: Op) -> None:
        options: dict[Value, Option] = {}
        for position, value in enumerate(executor.data(node.operands)):
            if (guard := self.edges.get(value, _ALWAYS).guard) is not None:
                options.setdefault(value, Option(position, value, guard))
        edge = _Edge(None, _all_before(self.edges.get(value, _ALWAYS) for value in node.operands))
        if options:
            first, *others = (option.guard for option in options.values())
            common = {c: branch for c, branch in first.items() if all(other.get(c) == branch for other in others)}
            self.steps.append(Step(node, common, edge.after, list(options.values())))
            edge = _Edge(common, self.steps[-1:])
        self.edges.update(dict.fromkeys(node.results, edge))

    def _alias(self, value: Value, source: Value) -> None:
        self.aliases[value] = self.aliases.get(source, source)


def _yields_its_own(island: Op) -> bool:
    return all(value.block is island.body for value in island.body.yielded)


def _conjunction(guards: Iterable[Guard | None]) -> Guard | None:
    whole: Guard = {}
    for guard in guards:
        if guard is None or (guard is not whole and any(whole.get(c, b) != b for c, b in guard.items())):
            return None
        if guard is not whole and guard:
            whole = whole | guard if whole else guard
    return whole


def _all_before(edges: Iterable[_Edge]) -> list[Step]:
    return list(dict.fromkeys(step for edge in edges for step in edge.after))


def _constant_branch(choice: Choice) -> int | None:
    maker = choice.selector.made_by(*tf.CONSTANTS)
    if maker is None or maker["value"].size != 1:
        return None
    index = int(maker["value"].item()) if choice.op == control.CASE else int(not maker["value"].item())
    return index if 0 <= index < choice.branches else choice.branches - 1
