"""The `tf_executor` dialect."""

from __future__ import annotations

from collections.abc import Sequence

from atoll.dialects import tf_executor as executor
from atoll.dialects.tf_executor import CONTROL, TOKEN
from atoll.ir import Op, Type, Value
from atoll.ir.spec import verifies
from atoll.ir.types import BOOL, I32

from .common import agree, attribute, counts, ending, is_reference, parent, require, same_element, types_of


def _data_operands(op: Op) -> list[Value]:
    data = executor.data(op.operands)
    require(op, op.operands[: len(data)] == data, "must have its control operands after all others")
    return data


def _node(op: Op, operands: int | None, results: int | None, regions: int = 0) -> tuple[list[Type], list[Type]]:
    """The types of a node's data operands and results, of which it must have so many. None is any number."""
    parent(op, executor.GRAPH)
    counts(op, regions=regions)
    inputs, outputs = types_of(_data_operands(op)), types_of(op.results)
    if op.name != executor.SINK:
        require(op, outputs and outputs.pop() == CONTROL, "must have a control as its last result")
    require(op, operands in (None, len(inputs)), f"has {len(inputs)} data operands, but must have {operands}")
    require(op, results in (None, len(outputs)), f"has {len(outputs)} data results, but must have {results}")
    return inputs, outputs


def _verify_forwarding(op: Op, inputs: Sequence[Type], outputs: Sequence[Type]) -> None:
    """Any of the inputs may come out as any of the outputs. A reference may become a value, but not the reverse."""
    for given in inputs:
        for made in outputs:
            fits = made.is_tensor and same_element(given, made) and is_reference(given) >= is_reference(made)
            require(op, fits and _broadcast(given, made), f"cannot pass {given!r} on as {made!r}")


def _broadcast(a: Type, b: Type) -> bool:
    pairs = zip(reversed(a.shape or ()), reversed(b.shape or ()), strict=False)
    return all(x == y or x in (1, None) or y in (1, None) for x, y in pairs)


@verifies(executor.GRAPH)
def _graph(op: Op) -> None:
    counts(op, operands=0, regions=1)
    for node in op.body.ops[:-1]:
        is_node = node.name.startswith("tf_executor.") and node.name != executor.GRAPH
        require(node, is_node, f"cannot stand directly in a {executor.GRAPH}; wrap it in an island")
    fetch = ending(op, op.body, executor.FETCH, args=0)
    agree(fetch, {"data operands": types_of(_data_operands(fetch)), "graph's results": types_of(op.results)})


@verifies(executor.ISLAND)
def _island(op: Op) -> None:
    _, outputs = _node(op, operands=0, results=None, regions=1)
    end = ending(op, op.body, executor.YIELD, args=0)
    require(end, len(executor.data(end.operands)) == len(end.operands), "cannot yield a control")
    agree(end, {"operands": types_of(end.operands), "island's data results": outputs})


@verifies(executor.FETCH, executor.YIELD)
def _terminator(op: Op) -> None:
    counts(op, results=0)
    parent(op, executor.GRAPH if op.name == executor.FETCH else executor.ISLAND)


@verifies(executor.SWITCH, executor.SWITCH_N)
def _switch(op: Op) -> None:
    ways, dtype = (2, BOOL) if op.name == executor.SWITCH else (attribute(op, "num_outs", int, "an i64"), I32)
    (data, selector), outputs = _node(op, operands=2, results=ways)
    require(op, outputs and same_element(selector, Type(dtype)), f"must choose among outputs by a tensor of {dtype!r}")
    _verify_forwarding(op, [data], outputs)


@verifies(executor.MERGE)
def _merge(op: Op) -> None:
    inputs, (output, index) = _node(op, operands=None, results=2)
    require(op, inputs, "needs a data operand")
    require(op, same_element(index, Type(I32)), "must give the index of its input as a tensor of i32")
    _verify_forwarding(op, inputs, [output])


@verifies(executor.ENTER, executor.EXIT, executor.LOOP_COND)
def _forward(op: Op) -> None:
    _verify_forwarding(op, *_node(op, operands=1, results=1))
    if op.name == executor.ENTER:
        attribute(op, "frame_name", str, "a string")
        for name, default in op.spec.defaults.items():
            require(op, type(op[name]) is type(default), f"has an attribute '{name}' of the wrong kind")


@verifies(executor.SOURCE)
def _source(op: Op) -> None:
    _, (_, token) = _node(op, operands=0, results=2)
    user = op.results[1].sole_user
    require(op, token == TOKEN and user and user.name == executor.SINK, "must give its token to exactly one sink")


@verifies(executor.SINK)
def _sink(op: Op) -> None:
    (token, given), _ = _node(op, operands=2, results=0)
    source = op.operands[0].made_by(executor.SOURCE)
    if source is None or token != TOKEN:
        raise op.error(f"must take the token of a {executor.SOURCE}")
    agree(op, {"values": [given], "source's values": types_of(source.results[:1])})


@verifies(executor.CONTROL_TRIGGER)
def _trigger(op: Op) -> None:
    _node(op, operands=0, results=0)
