"""The faults of runtimes, as rows of data: which op, in what form, goes wrong how, and what to emit instead.

A file gets the workarounds of the runtimes that may run it, and no others. A test runs an example of each row
without its workaround too, and so fails once a runtime is mended.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from atoll.ir import Builder, Op, Rules, Undecided, Value
from atoll.ir.rewrite import Replacement, Rule


class Quirk(NamedTuple):
    name: str
    ops: Sequence[str]  # `tf` ops meet their row while they are legalised, and builtins once they are fused
    fault: str
    when: Callable[[Op], bool]
    workaround: Rule

    def _holds(self, op: Op) -> bool:
        try:
            return self.when(op)
        except Undecided:  # a rank that only a run can tell
            return False

    def avoid(self, b: Builder, op: Op) -> Replacement:
        return self.workaround(b, op) if self._holds(op) else None


class Quirks(NamedTuple):
    runtime: str
    releases: str  # in which its rows were seen
    rows: list[Quirk]

    def rules(self, only: Collection[str] | None = None) -> Rules:
        return Rules((name, row.avoid) for row in self.rows for name in row.ops if only is None or name in only)

    def of(self, op: Op) -> Quirk | None:
        return next((row for row in self.rows if op.name in row.ops and row._holds(op)), None)

    def occur_in(self, root: Op) -> bool:
        return any(any(map(row._holds, root.walk(*row.ops))) for row in self.rows if row.ops)


def always(op: Op) -> bool:
    return True


def is_above_zero(x: Value) -> bool:
    """Whether a positive number is added to it, or is its lower limit, as is usual before a division or a root."""
    guard = x.made_by("tf.AddV2", "tf.Maximum", "tfl.add", "tfl.maximum")
    limits = (operand.constant for operand in guard.operands) if guard else ()
    return any(limit is not None and limit.size == 1 and limit.item() > 0 for limit in limits)
