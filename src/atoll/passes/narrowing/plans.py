"""Building a part of a value: the ops that give it, once more, on those rows of their operands."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from atoll.analysis.rows import Rows, Sources, sources
from atoll.ir import Dim, Effect, Op, Value
from atoll.ops import Builder, shapes
from atoll.ops.shapes import with_dim

ARRANGING = ("tf.Reshape", "tf.Transpose")


class Window(NamedTuple):
    """The rows from a constant `start` on, or those that a vector of indices names."""

    start: int | Value
    length: int


class Plan:
    """The ops that give some rows of a value, as far back as nothing else needs what they give."""

    def __init__(self, value: Value, rows: Rows, admits: Callable[[Op], bool] = lambda op: True) -> None:
        self.value, self.rows = value, rows
        self.ops: dict[Op, tuple[Rows, Sources]] = {}  # users before the ops whose results they use
        pending = [(value, rows)]
        while pending:
            x, rows = pending.pop()
            op = x.op
            if op is None or op.parent is not value.block or x.constant is not None or not admits(op):
                continue
            if op not in self.ops and op.effect is Effect.NONE and (found := _sources(op, rows)) is not None:
                self.ops[op] = rows, found
                taken = [(op.operands[index], each) for index, each in found.items()]
                pending += (pair for pair in taken if self._is_only_read_as(*pair))

    def _is_only_read_as(self, x: Value, rows: Rows) -> bool:
        return all(
            user in self.ops and all(self.ops[user][1].get(i) == rows for i, y in enumerate(user.operands) if y is x)
            for user in x.uses
        )

    @property
    def inputs(self) -> list[tuple[Value, Rows]]:
        """The values that have to be cut, where the plan ends."""
        taken = [(op.operands[i], rows) for op, (_, found) in self.ops.items() for i, rows in found.items()]
        return [(x, rows) for x, rows in dict.fromkeys([(self.value, self.rows), *taken]) if x.op not in self.ops]

    def build(self, b: Builder, window: Window) -> Value:
        """The value with only these of its rows."""
        return self.build_from(b, {(x, rows): _cut(b, x, rows, window) for x, rows in self.inputs}, window.length)

    def build_from(self, b: Builder, parts: dict[tuple[Value, Rows], Value], length: int) -> Value:
        """The same, given `length` rows of each of its inputs."""
        loc = b.loc
        for op, (rows, found) in reversed(self.ops.items()):
            operands = [parts[x, found[i]] if i in found else x for i, x in enumerate(op.operands)]
            b.loc = op.loc
            if op.name == "tf.Reshape":
                operands[1] = b.value(_narrowed(op.result, rows, length))
            (parts[op.result, rows],) = b.like(op, operands)
        b.loc = loc
        return parts[self.value, self.rows]


def arrangement(value: Value, rows: Rows) -> Plan:
    """The plan that goes back through reshapes and transposes alone."""
    return Plan(value, rows, lambda op: op.name in ARRANGING)


def before(value: Value, *names: str) -> Value:
    """What ops of these kinds make it from."""
    while op := value.made_by(*names):
        value = op.operands[0]
    return value


def _sources(op: Op, rows: Rows) -> Sources | None:
    """A part of weights that others use too would be stored beside the whole."""
    found = sources(op, rows)
    operands = [op.operands[index] for index in found or ()]
    is_shared = op.name in ("tf.BatchMatMulV2", "tf.GatherV2") and any(
        x.constant is not None and x.dtype.is_float and not x.sole_user for x in operands
    )
    return None if is_shared or not found else found


def part_holding(x: Value, rows: Rows, window: Window) -> tuple[Value, int] | None:
    """The one part of a concatenation in which a window lies, and where it starts there."""
    op, start = x.made_by("tf.ConcatV2"), window.start
    if op is None or not isinstance(start, int) or not rows.is_whole_axis or op.operands[-1].constant is None:
        return None
    for part in op.operands[:-1] if shapes.axis_of(op.operands[-1], x.rank) == rows.axis else ():
        if part.type.shape is None or not isinstance(length := part.shape[rows.axis], int):
            break
        if 0 <= start <= length - window.length:
            return part, start
        start -= length
    return None


def _cut(b: Builder, x: Value, rows: Rows, window: Window) -> Value:
    if held := part_holding(x, rows, window):
        x, window = held[0], window._replace(start=held[1])
    if rows.is_whole_axis:
        return _take(b, x, rows.axis, window)
    major, minor = rows.around(x.shape)
    return b.reshape(_take(b, b.reshape(x, [major, rows.count, minor]), 1, window), _narrowed(x, rows, window.length))


def _take(b: Builder, x: Value, axis: int, window: Window) -> Value:
    if isinstance(window.start, Value):
        return b.GatherV2(x, window.start, axis)
    return x if (window.start, window.length) == (0, x.shape[axis]) else b.slice(x, axis, window.start, window.length)


def _narrowed(x: Value, rows: Rows, length: int) -> tuple[Dim, ...]:
    return with_dim(x.shape, rows.axis, rows.outer * length * rows.inner)
