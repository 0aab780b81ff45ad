"""Replaces a graph of islands with their ops."""

from __future__ import annotations

from atoll.dialects import tf_executor as executor
from atoll.ir import Op, Value, function_pass


@function_pass("tf-executor-to-functional-conversion")
def lift_graphs(function: Op) -> None:
    """Replaces each graph with the ops of its islands, whose order then stands for the control edges."""
    for graph in function.body.ops:
        if graph.name == executor.GRAPH:
            graph.replace_with(lift_islands(graph))


def lift_islands(graph: Op) -> list[Value]:
    """Moves the ops of a graph's islands in front of it, and returns what it fetches."""
    *islands, fetch = graph.body.ops
    for node in islands:
        if node.name != executor.ISLAND:
            raise node.error("is TensorFlow 1 control flow; run --tf-functionalize-control-flow first")
    assert graph.parent is not None
    for island in islands:
        *ops, end = island.body.ops
        for op in ops:
            graph.parent.insert(op, before=graph)
        for result, value in zip(island.results, end.operands, strict=False):
            result.replace_with(value)
    return executor.data(fetch.operands)
