"""In a `tf_executor` graph, the islands of each TPU computation become one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from atoll.dialects import func
from atoll.dialects import tf_executor as executor
from atoll.ir import Op, module_pass

from ..executor.coarsening import merge_islands
from . import marks
from .ordering import gather, sources

_UNNAMED = ""  # the cluster of the ops that are marked for a TPU, but not for replication


@module_pass("tf-executor-tpu-v1-island-coarsening")
def coarsen_tpu_islands(module: Op) -> None:
    """Merges the islands of each cluster with those at its edge. What a TPUPartitionedCall runs is left for later."""
    symbols = func.SymbolTable(module)
    deferred = _reachable(module.walk("tf.TPUPartitionedCall"), symbols)
    for function in func.functions(module):
        if function in deferred:
            function.attrs["_skip_island_outlining"] = True
        else:
            for graph in function.walk(executor.GRAPH):
                _coarsen(graph, symbols)


def _reachable(ops: Iterable[Op], symbols: func.SymbolTable) -> dict[Op, None]:
    """The functions that these ops may run."""
    found: dict[Op, None] = {}
    pending = list(ops)
    while pending:
        for function in (symbols[name] for name in func.references(pending.pop()) if name in symbols):
            if function not in found:
                found[function] = None
                pending += function.walk()
    return found


def _coarsen(graph: Op, symbols: func.SymbolTable) -> None:
    islands = graph.body.ops[:-1]
    names = {island: name for island in islands if (name := _cluster(island, symbols)) is not None}
    if not names:
        return
    for node in islands:
        if node.name != executor.ISLAND:  # islands that are live at different times must not merge
            raise node.error("is TensorFlow 1 control flow; run --tf-functionalize-control-flow first")
    for island in islands:
        if island not in names and (value := executor.passed_on(island)) and _is_between_edges(island):
            island.results[0].replace_with(value)
            island.erase()
    for island in islands:
        if _holds(island, marks.OUTPUTS):
            _join(island, sources(island), names, graph)
    for island in reversed(islands):
        if _holds(island, marks.INPUTS):
            _join(island, _users(island), names, graph)
    for name in dict.fromkeys(names.values()):
        group = gather([island for island, own in names.items() if own == name])
        for node in group:
            if _cluster(node, symbols) not in (name, None):
                raise node.error(f"has to run in the midst of the cluster '{name}', and cannot be part of it")
        if len(group) > 1:
            merge_islands(group, before=group[-1])


def _cluster(island: Op, symbols: func.SymbolTable) -> str | None:
    """An op without a mark belongs where the ops of its functions do."""
    called = (op for function in _reachable(island.walk(), symbols) for op in function.walk())
    for op in (*island.walk(), *called):
        name: str | None = marks.cluster_of(op) or op.attrs.get(marks.STATUS_OF)
        if name or op.attrs.get(marks.DEVICE_TYPE) == "TPU":
            return name or _UNNAMED
    return None


def _holds(node: Op, names: Sequence[str]) -> bool:
    return any(node.walk(*names))


def _users(island: Op) -> list[Op]:
    users = (user for result in executor.data(island.results) for user in result.uses)
    return [next(op for op in (user, *user.ancestors()) if op.parent is island.parent) for user in users]


def _is_between_edges(island: Op) -> bool:
    if island.operands or island.results[-1].uses:
        return False
    sides = (sources(island), _users(island))
    return any(
        all(side and all(_holds(n, kind) for n in side) for side in sides) for kind in (marks.INPUTS, marks.OUTPUTS)
    )


def _join(island: Op, neighbours: Iterable[Op], names: dict[Op, str], graph: Op) -> None:
    found = sorted({names[node] for node in (island, *neighbours) if node in names})
    if len(found) > 1:
        raise graph.error(f"has an input or output that the clusters '{found[0]}' and '{found[1]}' share")
    names.update((island, name) for name in found)
