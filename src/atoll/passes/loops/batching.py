"""Takes out of a loop the work that does not wait for the step before, and does it for all steps at once.

In front goes what depends on the step's number alone, and so on its slice of an input. Behind goes what feeds only
the outputs. Either runs for just the steps that the loop takes, so it fails only where the loop would.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

from atoll.analysis.loops import CountedLoop, Output, has_fixed_shape, is_outside
from atoll.dialects import control
from atoll.ir import Effect, Op, Rules, Shape, Value, remove_dead_ops, sizes
from atoll.ops import Builder

from .hoisting import may_divide_by_zero
from .outputs import collect, drop_outputs, finished
from .vectorize import Steps, can_vectorize

RULES = Rules()
MAX_BYTES = 1 << 26  # of one batched tensor
MAX_BYTES_AN_OPEN_ROW = 1 << 18  # where its shape is open: for each entry of the open dimensions
PRODUCTS = ("tf.BatchMatMulV2", "tf.Conv2D", "tf.Conv3D", "tf.DepthwiseConv2dNative")
_FREE = ("tf.Reshape", "tf.BroadcastTo", "tf.Tile")  # nothing is gained by doing these early


class Split:
    """A loop body, seen as the ops that could run in front of the loop, and the others."""

    def __init__(self, loop: CountedLoop) -> None:
        self.loop = loop
        tensors = (value for value in (*loop.op.operands, *loop.op.captures()) if value.type.shape is not None)
        self.most_open = max(1, *(_open_dims(value.shape) for value in tensors))
        self.front: dict[Op, None] = {}
        for op in loop.op.body.ops[:-1]:
            if all(map(self.is_early, op.operands)) and self.can_batch(op):
                self.front[op] = None

    def varies(self, value: Value) -> bool:
        return not is_outside(self.loop.op, value)

    def is_early(self, value: Value) -> bool:
        return value is self.loop.index or value.op in self.front or not self.varies(value)

    def can_batch(self, op: Op) -> bool:
        varying = [value for value in op.operands if self.varies(value)]
        if not varying or not can_vectorize(op, self.varies):
            return False
        if may_divide_by_zero(op) and not sizes.at_most(1, self.loop.count):  # even where there is nothing to divide
            return False
        fixed = all(has_fixed_shape(self.loop.op, value) for value in (*op.operands, *op.results))
        return fixed and all(map(self._fits_in_memory, (*varying, *op.results)))

    def _fits_in_memory(self, value: Value) -> bool:
        """People write loops to save memory, so no tensor may grow faster with the inputs than one that is there."""
        shape = (self.loop.count, *value.shape)
        open_dims, size = _open_dims(shape), _fixed_bytes(value, shape)
        return open_dims <= self.most_open and size <= (MAX_BYTES_AN_OPEN_ROW if open_dims else MAX_BYTES)

    def back(self, outputs: list[Output]) -> dict[Op, None]:
        """The ops that feed only these outputs, where it pays to keep their operands instead."""
        needed = {output.write for output in outputs}
        for op in reversed(self.loop.op.body.ops[:-1]):
            users = [user for result in op.results for user in result.uses]
            if users and op not in self.front and needed.issuperset(users) and self.can_batch(op):
                needed.add(op)
        back = dict.fromkeys(op for op in self.loop.op.body.ops if op in needed and op.name != outputs[0].write.name)
        rows = [output.row for output in outputs]
        kept, written = (self.late_inputs(rows, ops) for ops in (back, {}))
        lighter = sum(_fixed_bytes(v, v.shape) for v in kept) <= sum(_fixed_bytes(v, v.shape) for v in written)
        return back if any(op.name in PRODUCTS or (lighter and op.name not in _FREE) for op in back) else {}

    def late_inputs(self, rows: list[Value], back: dict[Op, None]) -> list[Value]:
        """What only the loop itself can give to the ops behind it."""
        wanted = dict.fromkeys([*rows, *(operand for op in back for operand in op.operands)])
        return [value for value in wanted if not self.is_early(value) and value.op not in back]

    def handed_in(self, gone: Iterable[Op]) -> list[Value]:
        """The values from in front that the ops which stay should read, in place of computing them."""
        leaving = {*self.front, *gone}
        handed = []
        for op in reversed(self.front):
            if used := [result for result in op.results if not leaving.issuperset(result.uses)]:
                if op.name in _FREE or used[0].fact is not None or is_read(self.loop, op):
                    leaving.remove(op)
                else:
                    handed += used
        return handed


def is_read(loop: CountedLoop, op: Op) -> bool:
    """Whether an op only takes this step's row of a tensor from outside."""
    return op.name == "tf.GatherV2" and op.operands[1] is loop.index and is_outside(loop.op, op.operands[0])


@RULES.on(control.WHILE)
def batch(b: Builder, op: Op) -> list[Value] | None:
    if (loop := CountedLoop.of(op)) is None or not sizes.is_bounded(loop.count):  # or memory would have no bound
        return None
    split, outputs = Split(loop), loop.outputs()
    back = split.back(outputs)
    # An output stays as it is unless something that it is made of moves, or its rows are not written in order.
    outputs = [out for out in outputs if out.row.op in back or split.is_early(out.row) or not is_plain(loop, out)]
    handed = split.handed_in([*back, *(output.write for output in outputs)])
    if not handed and not outputs:
        return None
    steps = Steps(b, loop.count, {loop.index: b.arange(loop.count)})
    for each in split.front:
        steps.run(each)
    for value in split.late_inputs([output.row for output in outputs], back):
        with b.at(op.body.terminator):
            steps.stacked[value] = collect(b, op, b.expand_dims(value, 0), loop.index, loop.count)
    assert op.next is not None
    with b.at(op.next):
        for each in back:
            steps.run(each)
        for output in outputs:
            output.slot.result.replace_with(finished(b, output, steps.reshape(output.row, output.row.shape[1:])))
    drop_outputs(op, outputs)
    with b.at(op.body.ops[0]):
        for value in handed:
            value.replace_with(b.GatherV2(steps[value], loop.index, 0))
    remove_dead_ops(op)
    only_counts = len(op.results) == 1 and op.effect is not Effect.WRITE
    return list(op.operands) if only_counts else op.results


def is_plain(loop: CountedLoop, output: Output) -> bool:
    """Whether step i writes row i, of a buffer that has no other rows."""
    return not output.backwards and output.slot.init.shape[0] == loop.count


def _open_dims(shape: Shape) -> int:
    return sum(not isinstance(dim, int) for dim in shape)


def _fixed_bytes(value: Value, shape: Shape) -> int:
    return math.prod(dim for dim in shape if isinstance(dim, int)) * value.dtype.numpy.itemsize
