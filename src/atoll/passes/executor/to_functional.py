"""Replaces a graph of islands with their ops."""

from __future__ import annotations

from atoll.dialects import tf_executor as executor
from atoll.ir import Op, function_pass


@function_pass("tf-executor-to-functional-conversion")
def lift_graphs(function: Op) -> None:
    """Replaces each graph with the ops of its islands, whose order then stands for the control edges."""
    for graph in function.body.ops:
        if graph.name == executor.GRAPH:
            lift(graph)


def lift(graph: Op) -> None:
    *islands, fetch = graph.body.ops
    for node in islands:
        if node.name != executor.ISLAND:
            raise node.error("is TensorFlow 1 control flow; run --tf-functionalize-control-flow first")
    for island in islands:
        dissolve(island, before=graph)
    graph.replace_with(executor.data(fetch.operands))


def dissolve(island: Op, before: Op) -> None:
    """Moves an island's ops out. What is left of it only its control users still know."""
    assert before.parent is not None
    *ops, end = island.body.ops
    for op in ops:
        before.parent.insert(op, before)
    for result, value in zip(island.results, end.operands, strict=False):
        result.replace_with(value)
    end.erase()
