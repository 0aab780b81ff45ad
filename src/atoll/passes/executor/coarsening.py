"""Merges islands, as long as no other node has to run between them."""

from __future__ import annotations

from dataclasses import dataclass, field

from atoll.dialects import tf_executor as executor
from atoll.ir import Block, Op, Value, function_pass


@dataclass(eq=False)
class _Group:
    """Islands that become one, in the place of the node at `position`."""

    position: int
    islands: list[Op] = field(default_factory=list)  # none for any other node


@function_pass("tf-executor-island-coarsening")
def coarsen_islands(function: Op) -> None:
    """Merges each island into its last producer or its first user, where that is an island too."""
    for graph in reversed(list(function.walk(executor.GRAPH))):
        nodes = graph.body.ops
        for group in _group(nodes):
            if len(group.islands) > 1:
                merge_islands(group.islands, before=nodes[group.position])
        # Islands that only the fetch uses can all wait until the end.
        *nodes, fetch = graph.body.ops
        fates = _fates(nodes)
        last = [node for node in nodes if node.name == executor.ISLAND and _only_feeds(node, fetch) and not fates[node]]
        if len(last) > 1:
            merge_islands(last, before=last[-1])


def _group(nodes: list[Op]) -> list[_Group]:
    groups = {node: _Group(i, [node] if node.name == executor.ISLAND else []) for i, node in enumerate(nodes)}
    sources = {node: [v.op for v in executor.inputs(node) if v.op in groups] for node in nodes}
    users: dict[Op | None, list[Op]] = {node: [] for node in nodes}
    for node in nodes:
        for source in sources[node]:
            users[source].append(node)

    fates = _fates(nodes)

    def join(group: _Group, host: _Group | None) -> None:
        if not (host and host.islands and group.islands and fates[group.islands[0]] == fates[host.islands[0]]):
            return
        place = 0 if group.position < host.position else len(host.islands)
        host.islands[place:place] = group.islands
        groups.update(dict.fromkeys(group.islands, host))

    for node in nodes:
        join(groups[node], max((groups[source] for source in sources[node] if source), key=_position, default=None))
    for group in reversed(dict.fromkeys(groups.values())):
        outside = (groups[user] for island in group.islands for user in users[island] if groups[user] is not group)
        join(group, min(outside, key=_position, default=None))
    return list(dict.fromkeys(groups.values()))


def _fates(nodes: list[Op]) -> dict[Op | None, int]:
    """Islands of one number are live in the same iterations, and only they may merge. Those of 0 always run once."""
    fates: dict[Op | None, int] = {}
    numbers: dict[object, int] = {frozenset(): 0}

    def number(key: object) -> int:
        return numbers.setdefault(key, len(numbers))

    for node in nodes:
        given = {
            number(value) if value.made_by(executor.SWITCH, executor.SWITCH_N) else fates.get(value.op, 0)
            for value in executor.inputs(node)
        } - {0}
        if node.name == executor.ISLAND or (node.name == executor.CONTROL_TRIGGER and not given):
            fates[node] = given.pop() if len(given) == 1 else number(frozenset(given))
        else:
            fates[node] = number(node)
    return fates


def _position(group: _Group) -> int:
    return group.position


def _only_feeds(island: Op, fetch: Op) -> bool:
    return {user for result in island.results for user in result.uses} == {fetch}


def merge_islands(islands: list[Op], before: Op) -> None:
    """Makes one island of several, between which no other node has to run."""
    body, members, graph = Block(), set(islands), before.parent
    assert graph is not None
    for island in islands:
        for op in island.body.ops[:-1]:
            body.insert(op)
    inside = members | set(body.walk()) | {island.body.terminator for island in islands}
    exported: dict[Value, Value] = {}
    for island in islands:
        for result, value in zip(island.results, island.body.yielded, strict=False):
            result.replace_with(value, where=inside.__contains__)
            if result.uses:
                exported[result] = value
    controls = dict.fromkeys(value for island in islands for value in island.operands if value.op not in members)
    merged = graph.insert(executor.island(body, list(exported.values()), controls, islands[0].loc), before)
    for old, new in zip(exported, merged.results, strict=False):
        new.type = old.type
        old.replace_with(new)
    waiting = dict.fromkeys(user for island in islands for user in island.results[-1].uses if user not in members)
    for user in waiting:
        edges = (merged.results[-1] if v.op in members else v for v in user.operands if executor.is_control(v))
        user.set_operands([*executor.data(user.operands), *dict.fromkeys(edges)])
    for island in islands:
        island.erase()
