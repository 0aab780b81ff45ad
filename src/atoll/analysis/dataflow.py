"""Sparse dataflow: facts about values follow them through identities, regions and calls."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias, TypeVar

from atoll.dialects import control, func
from atoll.ir import Block, Op, Value

Fact = TypeVar("Fact")
Link: TypeAlias = tuple[Value, Value]  # the second may be the first under another name

IDENTITIES = ("tf.Identity", "tf.IdentityN", "tf.Cast", "tf.StopGradient", "tf.EnsureShape")
# Ops that run their one region once, and give what it yields.
WRAPPERS = ("tf_device.cluster", "tf_device.launch", "tf_executor.graph", "tf_executor.island")
FUNCTIONAL_LOOPS = ("tf.While", "tf.StatelessWhile")
# Ops that run functions: the attributes that name those, and the first operand that they pass on.
CALLERS: dict[str, tuple[tuple[str, ...], int]] = {
    **{name: ((attribute,), 0) for name, attribute in func.CALLS.items()},
    **dict.fromkeys(FUNCTIONAL_LOOPS, (("cond", "body"), 0)),
    **dict.fromkeys(("tf.If", "tf.StatelessIf"), (("then_branch", "else_branch"), 1)),
    **dict.fromkeys(("tf.Case", "tf.StatelessCase"), (("branches",), 1)),
    "tf.BatchFunction": (("f",), 0),
}
PASSERS = frozenset((*IDENTITIES, *WRAPPERS, *CALLERS, *control.BRANCHES, *control.LOOPS))


def callees(op: Op, symbols: Mapping[str, Op]) -> list[Op]:
    """The functions that one of the `CALLERS` may run. A loop's body comes last."""
    named = [op[attribute] for attribute in CALLERS[op.name][0]]
    return [symbols[symbol.name] for group in named for symbol in (group if isinstance(group, list) else [group])]


def arguments(op: Op) -> list[Value]:
    """The operands that an op hands to its regions or functions."""
    if op.name in CALLERS:
        return op.operands[CALLERS[op.name][1] :]
    return op.operands if op.name in control.LOOPS else []


def is_loop(op: Op) -> bool:
    return op.name in control.LOOPS or op.name in FUNCTIONAL_LOOPS


def blocks(op: Op, symbols: Mapping[str, Op]) -> Sequence[Block]:
    """The regions of an op, or the bodies of its functions."""
    return [callee.body for callee in callees(op, symbols)] if op.name in CALLERS else op.regions


def links(op: Op, symbols: Mapping[str, Op]) -> Iterator[Link]:
    """How values pass into, around and out of one of the `PASSERS`."""
    if op.name in IDENTITIES:
        yield from zip(op.operands, op.results, strict=False)
        return
    inner = [block for block in blocks(op, symbols) if block.first is not None]
    if is_loop(op):
        for sources in (op.operands, inner[-1].yielded):
            for targets in (*(block.args for block in inner), op.results):
                yield from zip(sources, targets, strict=False)
    else:
        for block in inner:
            yield from zip(arguments(op), block.args, strict=False)
            yield from zip(block.yielded, op.results, strict=False)


def solve(links: Iterable[Link], seeds: Mapping[Value, Fact], join: Callable[[Fact, Fact], Fact]) -> dict[Value, Fact]:
    """The least facts that cover `seeds` and hold across each link. A value that no seed reaches gets none."""
    targets: dict[Value, list[Value]] = {}
    for source, target in links:
        targets.setdefault(source, []).append(target)
    facts, pending = dict(seeds), list(seeds)
    while pending:
        source = pending.pop()
        for target in targets.get(source, ()):
            fact = join(facts[target], facts[source]) if target in facts else facts[source]
            if target not in facts or fact != facts[target]:
                facts[target] = fact
                pending.append(target)
    return facts
