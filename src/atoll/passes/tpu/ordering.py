"""Which ops of a block have to wait for which."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence

from atoll.analysis.aliases import UNKNOWN
from atoll.analysis.effects import SideEffects
from atoll.ir import Effect, Op


def sources(op: Op) -> list[Op]:
    """The ops whose results it uses, in its regions too."""
    return [value.op for value in (*op.operands, *op.captures()) if value.op is not None]


def upstream(ops: Sequence[Op], seeds: Iterable[Op]) -> list[Op]:
    """Those of `ops` that are seeds, or that a seed needs by a path through `ops`."""
    needed = set(seeds)
    for op in reversed(ops):
        if op in needed:
            needed.update(sources(op))
    return [op for op in ops if op in needed]


def downstream(ops: Sequence[Op], seeds: Iterable[Op], waits: Mapping[Op, list[Op]] | None = None) -> list[Op]:
    """Those of `ops` that are seeds, or that need a seed by a path through `ops`. `waits` has further edges."""
    reached = set(seeds)
    for op in ops:
        if not reached.isdisjoint([*sources(op), *(waits or {}).get(op, ())]):
            reached.add(op)
    return [op for op in ops if op in reached]


def gather(members: Collection[Op], waits: Mapping[Op, list[Op]] | None = None) -> list[Op]:
    """Gives these ops with all that lie on a path between two, and makes room for them in the place of the last."""
    block = next(iter(members)).parent
    assert block is not None
    ops = block.ops[:-1]
    needed = upstream(ops, members)
    group = downstream(needed, members)
    end, staying = group[-1].next, set(needed)
    for op in downstream(ops[: ops.index(group[-1])], group, waits):
        if op not in staying:
            block.insert(op, before=end)
    return group


def conflict(effects: SideEffects, first: Iterable[Op], second: Iterable[Op]) -> Op | None:
    """One of the second ops that uses a resource which the first use too, where either writes it."""
    used: dict[Hashable, Effect] = {}
    for op in first:
        used |= {key: max(effect, used.get(key, effect)) for key, effect in effects[op].items() if key != UNKNOWN}
    for op in second:
        if any(key in used and max(effect, used[key]) is Effect.WRITE for key, effect in effects[op].items()):
            return op
    return None
