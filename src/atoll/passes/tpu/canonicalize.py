"""The simplifications of `tf_device` ops."""

from __future__ import annotations

from atoll.dialects import resources, tf_device
from atoll.ir import Builder, Op, Rules, Value

from .marks import is_xla_type

RULES = Rules()


@RULES.on(tf_device.LAUNCH)
def empty_launch(b: Builder, op: Op) -> list[Value] | None:
    return op.body.yielded if op.body.first is op.body.last else None


@RULES.on(tf_device.CLUSTER)
def bypass_cluster(b: Builder, op: Op) -> list[Value] | None:
    """A value that a device cannot hold goes round it. Numbers do not, since the cluster is what puts them there."""
    passed = {
        result.index: value
        for result, value in zip(op.results, op.body.yielded, strict=True)
        if value.block is not op.body
        and not is_xla_type(value)
        and not any(user.name == resources.ASSIGN for user in result.uses)
    }
    for index, value in passed.items():
        op.results[index].replace_with(value)
    op.body.terminator.drop_operands(passed)
    op.drop_results(passed)
    return op.results if passed else None
