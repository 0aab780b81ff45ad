"""Removes the nodes of a graph that nothing fetched needs."""

from __future__ import annotations

from collections.abc import Collection

from atoll.dialects import tf_executor as executor
from atoll.dialects.tf_saved_model import EXPORTED_NAMES
from atoll.ir import Op, function_pass


@function_pass("tf-executor-graph-pruning")
def prune_graphs(function: Op, ops_to_preserve: Collection[str] = ()) -> None:
    """Removes the nodes that no fetch needs, but for islands that hold one of `ops-to-preserve`."""
    # TensorFlow imports a graph without feeds and fetches under this name, and all of it may be wanted.
    if function["sym_name"] == "main" and not {"tf.entry_function", EXPORTED_NAMES} & function.attrs.keys():
        return
    for graph in function.body.ops:
        if graph.name == executor.GRAPH:
            _prune(graph, ops_to_preserve)


def _prune(graph: Op, preserved: Collection[str]) -> None:
    nodes = graph.body.ops
    pending = [nodes[-1], *(node for node in nodes if preserved and any(node.walk(*preserved)))]
    live = set(pending)
    while pending:
        node = pending.pop()
        sources = [executor.sink_of(node)] if node.name == executor.SOURCE else [v.op for v in executor.inputs(node)]
        for source in sources:
            if source not in live and source is not None and source.parent is node.parent:
                live.add(source)
                pending.append(source)
    for node in nodes:
        if node not in live:
            node.erase()
