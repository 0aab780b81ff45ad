"""Inference through replicas, and through the ops of TPU serving that only pass values on."""

from __future__ import annotations

import functools

from atoll.dialects import tf_device
from atoll.ir import Op, Type
from atoll.ops import Builder
from atoll.ops.inference import Knowledge, infer_block
from atoll.ops.table import infers

from .marks import REPLICA_ID, REPLICATED_INPUT, SUM
from .single_device import unwrap_calls


def see_through(module: Op) -> None:
    """Says these ops in plain ones, or adds what gives their shapes."""
    unwrap_calls(module)
    for op in module.walk("tf.XlaSharding", REPLICATED_INPUT):
        if len(op.operands) == 1:
            op.rename("tf.Identity")
    for op in module.walk(REPLICA_ID):
        op.result.type = Type(op.result.dtype, ())
    for op in module.walk(SUM):  # the table of ops has no rule for what no single device can compute
        b, users = Builder(op.next), set(op.result.uses)
        op.result.replace_with(b.Reshape(op.result, b.Shape(op.operands[0])), where=users.__contains__)


@infers(tf_device.REPLICATE)
def _replicate(op: Op) -> None:
    for arg, group in zip(op.body.args, tf_device.inputs(op), strict=True):
        functools.reduce(Knowledge.join, (Knowledge(value.type.plain) for value in group)).teach(arg)
    infer_block(op.body)
    for result in op.results:
        Knowledge(op.body.yielded[result.index // tf_device.replicas(op)].type.plain).teach(result)
