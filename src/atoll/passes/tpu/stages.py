"""Cuts the body of a training loop into the stages that embedding pipelining overlaps."""

from __future__ import annotations

from typing import NamedTuple

from atoll.dialects.resources import is_handle
from atoll.ir import Builder, Op, Value

from . import marks
from .marks import REPLICATED_INPUT, REPLICATED_OUTPUT, cluster_of
from .ordering import downstream, upstream

STAGE = "_embedding_pipelining"


class Stages(NamedTuple):
    """The ops of each, in the order in which one step runs them."""

    host: list[Op]
    forward: list[Op]  # looks the embeddings up
    core: list[Op]
    backward: list[Op]  # updates them


def find_stages(function: Op) -> Stages:
    """The metadata, and the ops that bring inputs to the replicas, are in none: each stage will have its own."""
    _check(function)
    ops = [op for op in function.body.ops[:-1] if op.name not in (marks.METADATA, REPLICATED_INPUT)]
    on_tpu = downstream(ops, [op for op in ops if cluster_of(op) or STAGE in op.attrs or marks.STATUS_OF in op.attrs])
    backward = downstream(on_tpu, [op for op in on_tpu if op.attrs.get(STAGE) == "backward"])
    forward = upstream(on_tpu, [op for op in on_tpu if op.attrs.get(STAGE) == "forward"])
    for op in upstream(forward, backward):
        raise op.error("is needed by the forward pass, but is part of the backward pass")
    # An output leaves from the stage that computes it.
    ahead = set(forward)
    ahead.update(op for op in on_tpu if op.name == REPLICATED_OUTPUT and op.operands[0].op in ahead)
    placed, not_host = ahead.union(backward), set(on_tpu)
    return Stages(
        [op for op in ops if op not in not_host],
        [op for op in ops if op in ahead],
        [op for op in on_tpu if op not in placed],
        backward,
    )


def _check(function: Op) -> None:
    marked = [op for op in function.walk() if STAGE in op.attrs]
    for op in marked:
        if op[STAGE] not in ("forward", "backward"):
            raise op.error(f"has the stage '{op[STAGE]}', which is neither 'forward' nor 'backward'")
    if not any(op[STAGE] == "forward" for op in marked):
        raise marked[0].error("is part of a backward pass that has no forward pass")
    if len(metadata := list(function.walk(marks.METADATA))) != 1:
        raise function.error(f"has {len(metadata)} TPU computations, and only one can be pipelined")
    for op in function.walk(marks.COMPILATION_RESULT):
        if op.attrs.get(marks.STATUS_OF) != cluster_of(metadata[0]):
            raise op.error(f"is not about the cluster '{cluster_of(metadata[0])}'")
    for op in function.walk(REPLICATED_INPUT):
        marks.check_width(op, metadata[0]["num_replicas"])
        if is_handle(op.result) and sum(user.name == REPLICATED_INPUT for user in op.operands[0].uses) > 1:
            raise op.error("brings a variable to the replicas that another op brings too")


def separate(function: Op, stages: Stages) -> Stages:
    """Makes each TPU stage a computation of its own, with its metadata, inputs and outputs. Gives all their ops."""
    (metadata,) = function.walk(marks.METADATA)
    name, count = cluster_of(metadata), metadata["num_replicas"]
    outputs: dict[Value, list[Value]] = {}

    def per_replica(value: Value) -> Op:
        """A new input that gives a later stage this value."""
        if source := value.made_by(REPLICATED_INPUT):
            return Op(source.name, source.operands, [value.type], source.attrs.copy(), loc=source.loc)
        assert value.op is not None
        if value not in outputs:
            output = Builder(value.op.next).create(REPLICATED_OUTPUT, [value], [value.type] * count)
            next(ops for ops in separated if value.op in ops).append(output)
            outputs[value] = output.results
        return Op(REPLICATED_INPUT, outputs[value], [value.type], loc=value.op.loc)

    separated: list[list[Op]] = []
    for ops, own_name in zip(stages[1:], (f"{name}_forward", name, f"{name}_backward"), strict=True):
        inside = {each for op in ops for each in (op, *op.walk())}
        used = dict.fromkeys(value for op in ops for value in (*op.operands, *op.captures()))
        head = [metadata.clone({})] if ops else []
        for value in used:
            if value.op and value.op not in inside and (cluster_of(value.op) or value.op.name == REPLICATED_INPUT):
                head.append(per_replica(value))
                value.replace_with(head[-1].result, where=inside.__contains__)
        for op in (*head[:1], *inside):
            if cluster_of(op):
                marks.unmark(op, STAGE, marks.OLD_CLUSTER_NAME)
                op.attrs[marks.CLUSTER_NAME] = own_name
        separated.append(head + ops)
    return Stages(stages.host, *separated)
