"""The buffers in which a loop collects a row a step."""

from __future__ import annotations

from atoll.analysis.loops import CountedLoop, Output
from atoll.dialects import control
from atoll.ir import Dim, Op, Rules, Value
from atoll.ops import Builder, shapes

RULES = Rules()


def collect(b: Builder, loop: Op, rows: Value, position: Value, capacity: Dim) -> Value:
    """Makes each step write `rows` at `position` of a new buffer, and gives the buffer as the loop leaves it."""
    with b.at(loop):
        empty = b.zeros([capacity, *rows.shape[1:]], rows.dtype)
    slot = control.add_carried(loop, empty)
    with b.at(loop.body.terminator):
        control.set_next(loop, slot, write_rows(b, slot.in_body, rows, position))
    slot.result.type = empty.type
    return slot.result


def write_rows(b: Builder, buffer: Value, rows: Value, position: Dim | Value) -> Value:
    return b.XlaDynamicUpdateSlice(buffer, rows, [position, *[0] * (rows.rank - 1)])


def finished(b: Builder, output: Output, rows: Value) -> Value:
    """What a loop leaves in an output, given the rows of all its steps in the order of the steps."""
    return write_rows(b, output.slot.init, b.ReverseV2(rows, [0]) if output.backwards else rows, output.first)


def drop_outputs(loop: Op, outputs: list[Output]) -> None:
    control.drop_results(loop, {output.slot.result.index for output in outputs})
    for output in outputs:
        output.write.erase()


@RULES.on(control.WHILE)
def keep_last_row(b: Builder, op: Op) -> list[Value] | None:
    """Where only the row of the last step is read, the loop need carry no other."""
    if (loop := CountedLoop.of(op)) is None or loop.count == 1:
        return None
    for output in loop.outputs():
        buffer, last = output.slot.result, output.first + (0 if output.backwards else loop.count - 1)
        # Were there no step, the buffer would be empty and each read would fail.
        whole = buffer.shape[0] == loop.count
        if whole and buffer.uses and all(_reads_row(user, buffer, last) for user in buffer.uses):
            with b.at(op.body.terminator):
                row = collect(b, op, output.row, b.const(0), 1)
            for user in list(buffer.uses):
                with b.at(user):
                    position = [0, *shapes.contents(user.operands[1])[1:]] if user.name == "tf.Slice" else 0
                    user.set_operands([row, b.value(position, user.operands[1].dtype), user.operands[2]])
            drop_outputs(op, [output])
            return op.results
    return None


def _reads_row(user: Op, buffer: Value, row: Dim) -> bool:
    if user.name not in ("tf.Slice", "tf.GatherV2") or user.operands[0] is not buffer:
        return False
    _, position, extent = user.operands
    if user.name == "tf.Slice":
        return extent.constant is not None and extent.constant[0] == 1 and shapes.contents(position)[0] == row
    at_row = position.type.shape == () and shapes.scalar(position) == row
    return at_row and shapes.is_filled_with(extent, 0)
