"""Finds the ops of a cluster that only a host can run."""

from __future__ import annotations

from atoll.analysis.dataflow import CALLERS
from atoll.dialects import tf_device
from atoll.ir import Block, Op, function_pass
from atoll.ops.table import TABLE

from . import marks
from .marks import OUTSIDE

_FOR_DEVICES = ("tf.Xla", "tf.TPU", "tf.Infeed", "tf.Outfeed", *marks.TRANSFERS, *marks.COLLECTIVES)


@function_pass("tf-mark-ops-for-outside-compilation")
def mark_host_ops(function: Op) -> None:
    """In a cluster that allows soft placement, marks the ops on strings, and those that atoll cannot compile.

    In any cluster, the mark of a loop or branch comes to stand for all that is in it.
    """
    for cluster in function.walk(tf_device.CLUSTER):
        _mark(cluster.body, bool(cluster.attrs.get("allow_soft_placement")))


def _mark(block: Block, softly: bool) -> None:
    for op in block.ops[:-1]:
        if softly and _needs_host(op):
            op.attrs.setdefault(OUTSIDE, "auto")
        if OUTSIDE in op.attrs:
            for inner in op.walk():
                marks.unmark(inner, OUTSIDE)
        else:
            for region in op.regions:
                _mark(region, softly)


def _needs_host(op: Op) -> bool:
    if any(value.dtype.kind == "string" for value in (*op.operands, *op.results)):
        return True
    return not (op.regions or op.name in TABLE or op.name in CALLERS or op.name.startswith(_FOR_DEVICES))
