"""Inference for the ops that only pass values on, and that a conversion is rid of before it infers."""

from __future__ import annotations

import functools

from atoll.analysis.dataflow import WRAPPERS
from atoll.dialects import tf_executor as executor
from atoll.ir import Op
from atoll.ops.inference import Knowledge, forward, infer_block
from atoll.ops.table import infers


@infers(*WRAPPERS)
def _wrapper(op: Op) -> None:
    infer_block(op.body)
    for value, result in zip(executor.data(op.body.yielded), op.results, strict=False):
        forward(value, result)


@infers(executor.SWITCH, executor.SWITCH_N, executor.EXIT, executor.LOOP_COND, executor.ENTER, "tensor.cast")
def _passes_on(op: Op) -> None:
    for result in executor.data(op.results):
        Knowledge(op.operands[0].type.plain).teach(result)


@infers(executor.MERGE)
def _merge(op: Op) -> None:
    known = (Knowledge(value.type.plain) for value in executor.data(op.operands))
    functools.reduce(Knowledge.join, known).teach(op.results[0])
