"""The `tf_device` dialect: regions that run on a device, on each replica, or side by side.

A `replicate` has `n` operands for each replicated input, and then one for each packed input, which all replicas
share. It has `n` results for each value that its region yields.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from atoll.ir import Block, Builder, Effect, Op, Value
from atoll.ir.spec import define

CLUSTER, LAUNCH = "tf_device.cluster", "tf_device.launch"
CLUSTER_FUNC, LAUNCH_FUNC = "tf_device.cluster_func", "tf_device.launch_func"
PARALLEL_EXECUTE, REPLICATE, RETURN = "tf_device.parallel_execute", "tf_device.replicate", "tf_device.return"
SEGMENTS = "operandSegmentSizes"

define(RETURN, terminator=True)
define(CLUSTER, Effect.NONE, properties=frozenset({"policy"}))
define(LAUNCH, Effect.NONE, properties=frozenset({"device"}))
define(PARALLEL_EXECUTE, Effect.NONE)
define(REPLICATE, Effect.NONE, properties=frozenset({"n", "devices", SEGMENTS}))
define(CLUSTER_FUNC, properties=frozenset({"func"}))
define(LAUNCH_FUNC, properties=frozenset({"device", "func"}))


def region_of(ops: Sequence[Op], yielded: Sequence[Value] = ()) -> Block:
    """Moves ops into a new region."""
    region = Block()
    for op in (*ops, Op(RETURN, yielded)):
        region.insert(op)
    return region


def wrap(name: str, ops: Sequence[Op], attrs: dict[str, Any]) -> Op:
    """Puts a cluster or launch in the place of the last of these ops. It gives what other ops use of theirs."""
    assert ops[-1].next is not None
    b, region = Builder(ops[-1].next), region_of(ops)

    def is_outside(user: Op) -> bool:
        return not region.contains(user.parent)

    used = [value for op in ops for value in op.results if any(map(is_outside, value.uses))]
    b.loc = ops[0].loc
    wrapper = b.create(name, (), [value.type.plain for value in used], attrs, [region])
    for value, result in zip(used, wrapper.results, strict=True):
        value.replace_with(result, where=is_outside)
    region.terminator.set_operands(used)
    return wrapper


def replicas(replicate: Op) -> int:
    return int(replicate["n"])


def inputs(replicate: Op) -> list[list[Value]]:
    """For each argument of the region its operands: one for each replica, or one for all."""
    count, end, operands = replicas(replicate), int(replicate[SEGMENTS][0]), replicate.operands
    return [operands[start : start + count] for start in range(0, end, count)] + [[v] for v in operands[end:]]


def arguments(replicate: Op, replica: int) -> list[Value]:
    return [group[replica % len(group)] for group in inputs(replicate)]


def add_input(replicate: Op, operands: Sequence[Value]) -> Value:
    """Gives the new argument. One operand makes a packed input."""
    groups, body = inputs(replicate), replicate.body
    index = len(groups) if len(operands) == 1 else sum(len(group) > 1 for group in groups)
    groups.insert(index, list(operands))
    body.args.insert(index, Value(operands[0].type.plain, index, param_of=body))
    for position, arg in enumerate(body.args):
        arg.index = position
    replicate.set_operands(value for group in groups for value in group)
    packed = sum(len(group) == 1 for group in groups)
    replicate.attrs[SEGMENTS] = (np.int32(len(replicate.operands) - packed), np.int32(packed))
    return body.args[index]


def new_replicate(b: Builder, count: int, region: Block, **attrs: Any) -> Op:
    """A `replicate` that has no inputs yet."""
    types = [value.type.plain for value in region.yielded for _ in range(count)]
    return b.create(REPLICATE, (), types, {"n": np.int32(count), SEGMENTS: (np.int32(0),) * 2, **attrs}, [region])
