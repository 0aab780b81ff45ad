"""TensorFlow 1 control flow becomes control flow with regions."""

from __future__ import annotations

from atoll.dialects import tf_executor as executor
from atoll.ir import Op, function_pass


@function_pass("tf-functionalize-control-flow")
def functionalize(function: Op) -> None:
    """Replaces each graph that has Switch, Merge or loop nodes with tf.IfRegion, tf.CaseRegion and tf.WhileRegion."""
    graphs = [op for op in function.body.ops if op.name == executor.GRAPH and _steers(op)]
    if not graphs:
        return
    from .branches import replace_graph
    from .frames import replace_frames

    for graph in graphs:
        replace_frames(graph)
    # Loops hold graphs of their own. From the outside in, each sees which of its inputs are constants.
    for graph in [each for outer in graphs for each in (outer, *outer.walk(executor.GRAPH))]:
        if graph.parent is not None:  # else it lay in a branch that is never taken
            replace_graph(graph, in_loop=graph not in graphs)


def _steers(graph: Op) -> bool:
    return any(node.name != executor.ISLAND for node in graph.body.ops[:-1])
