"""The `tf_executor` dialect: a dataflow graph with control edges, as TensorFlow's executor runs it.

Each node takes its data and then any control operands, and gives its data and then one control result. The back edge
of a loop is a pair: the sink takes the source's token and a value, and the source gives that value an iteration later.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from atoll.ir import Block, Loc, Op, Value
from atoll.ir.spec import define
from atoll.ir.types import bare

CONTROL = bare("!tf_executor.control")
TOKEN = bare("!tf_executor.token")

GRAPH, FETCH = "tf_executor.graph", "tf_executor.fetch"
ISLAND, YIELD = "tf_executor.island", "tf_executor.yield"
SWITCH, SWITCH_N, MERGE = "tf_executor.Switch", "tf_executor._SwitchN", "tf_executor.Merge"
ENTER, EXIT, LOOP_COND = "tf_executor.Enter", "tf_executor.Exit", "tf_executor.LoopCond"
SOURCE, SINK = "tf_executor.NextIteration.Source", "tf_executor.NextIteration.Sink"
CONTROL_TRIGGER = "tf_executor.ControlTrigger"

for _name in (GRAPH, ISLAND, SWITCH, SWITCH_N, MERGE, EXIT, LOOP_COND, SOURCE, SINK, CONTROL_TRIGGER):
    define(_name)
define(
    ENTER,
    defaults={"is_constant": False, "parallel_iterations": 10},
    properties=frozenset({"frame_name", "is_constant", "parallel_iterations"}),
)
define(FETCH, terminator=True)
define(YIELD, terminator=True)


def island(body: Block, results: Sequence[Value], controls: Iterable[Value], loc: Loc) -> Op:
    """Ends `body` by yielding `results`, and makes it an island that waits for `controls`."""
    body.insert(Op(YIELD, results, (), None, (), loc))
    return Op(ISLAND, controls, [*[result.type for result in results], CONTROL], None, [body], loc)


def is_control(value: Value) -> bool:
    return value.type.dtype is CONTROL.dtype


def data(values: Iterable[Value]) -> list[Value]:
    """The operands or results that are no control edges."""
    return [value for value in values if value.type.dtype is not CONTROL.dtype]


def inputs(node: Op) -> list[Value]:
    """All that a node waits for: its operands, and what the ops of an island take from outside."""
    if not node.regions:
        return node.operands
    body, found = node.regions[0], node.operands.copy()
    op = body.first
    while op is not None:
        for value in op.operands + op.captures() if op.regions else op.operands:
            if value.op is None or value.op.parent is not body:
                found.append(value)
        op = op.next
    return found


def sink_of(source: Op) -> Op:
    return next(iter(source.results[1].uses))


def passed_on(island: Op) -> Value | None:
    """The value from outside that an island gives unchanged, if that is all that it does."""
    *ops, end = island.body.ops
    if len(end.operands) != 1:
        return None
    if not ops:
        return end.operands[0]
    return ops[0].operands[0] if len(ops) == 1 and end.operands[0].made_by("tf.Identity") is ops[0] else None


def origin(value: Value) -> Value:
    """The value that this one copies, through islands and identities."""
    while (op := value.made_by(ISLAND, "tf.Identity")) and not is_control(value):
        value = op.body.yielded[value.index] if op.name == ISLAND else op.operands[0]
    return value
