"""Takes several steps an iteration, for a runtime in which each iteration has a price."""

from __future__ import annotations

from collections.abc import Sequence

from atoll.analysis.loops import CountedLoop, Output, has_fixed_shape
from atoll.dialects import control, tf
from atoll.ir import Op, Value
from atoll.ops import Builder, shapes

from .batching import PRODUCTS, is_plain, is_read

BYTES_AN_OP = 128  # in a file
MIN_BUDGET, MAX_BUDGET = 96, 160  # ops that unrolling may give a loop
FILE_GROWTH = 0.25  # as a part of the weights, between those two
MAX_STEP_OPS = 64  # a longer step hides the price of an iteration
MAX_OPEN_STEPS = 8  # where the count is open, and may be small
CACHE_BYTES = 1 << 19  # a runtime packs the weights anew for each copy of an op, and all copies should stay in cache


def op_budget(function: Op) -> int:
    """How many ops each loop of a function may grow to."""
    weights = sum(op.result.type.nbytes or 0 for op in function.walk(*tf.CONSTANTS))
    loops = sum(1 for _ in function.walk(control.WHILE))
    return min(max(int(FILE_GROWTH * weights / BYTES_AN_OP / max(loops, 1)), MIN_BUDGET), MAX_BUDGET)


def steps_an_iteration(loop: CountedLoop, budget: int) -> int:
    body = loop.op.body.ops[:-1]
    work = [op for op in body if op.results and op.results[0].fact is None]
    if len(work) > MAX_STEP_OPS or any(op.regions for op in body):
        return 1
    if not all(has_fixed_shape(loop.op, result) for op in body for result in op.results):
        return 1
    weights = sum(
        v.constant.nbytes for op in body if op.name in PRODUCTS for v in op.operands if v.constant is not None
    )
    most = max(1, min(budget // max(len(work), 1), CACHE_BYTES // max(weights, 1)))
    if not isinstance(count := loop.count, int):
        return min(most, MAX_OPEN_STEPS)
    if count <= most:
        return count
    # The steps that are left over are written out too.
    affordable = [steps for steps in range(1, most + 1) if steps + count % steps <= most]
    return min(affordable, key=lambda steps: count // steps + count % steps)


class Body:
    """A counted loop's body, to be built anew in other arrangements. Its state is all but counter and outputs."""

    def __init__(self, loop: CountedLoop) -> None:
        self.loop = loop
        self.outputs: list[Output] = [output for output in loop.outputs() if is_plain(loop, output)]
        others = {loop.counter.result, *(output.slot.result for output in self.outputs)}
        self.state = [slot for slot in control.carried(loop.op) if slot.result not in others]
        self.reads = [op for op in loop.op.body.ops if is_read(loop, op) and op.operands[2].constant is not None]
        skipped = {*self.reads, *(output.write for output in self.outputs)}
        self.ops = [op for op in loop.op.body.ops[:-1] if op not in skipped]

    def steps(self, b: Builder, first: Value, count: int, state: Sequence[Value]) -> tuple[list[Value], list[Value]]:
        """Builds `count` steps from step `first` on. Gives the state after them, and their rows of each output."""
        rows_read = {}
        for read in self.reads if count > 1 else ():
            source, _, axis = read.operands
            block = b.GatherV2(source, first + b.arange(count), axis)
            rows_read[read.result] = b.op("Unpack", block, num=count, axis=shapes.integer(axis))
        rows: list[list[Value]] = [[] for _ in self.outputs]
        for step in range(count):
            mapping = {slot.in_body: value for slot, value in zip(self.state, state, strict=True)}
            mapping |= {self.loop.index: first + step} | {value: each[step] for value, each in rows_read.items()}
            for op in self.ops if count > 1 else (*self.reads, *self.ops):
                b.copy(op, mapping)
            state = [mapping.get(slot.next, slot.next) for slot in self.state]
            for written, output in zip(rows, self.outputs, strict=True):
                row = mapping.get(output.row, output.row)
                written.append(b.reshape(row, row.shape[1:]))
        return list(state), [b.Pack(*written) for written in rows]

    def results(self, state: Sequence[Value], buffers: Sequence[Value]) -> list[Value]:
        """These values in the order of the loop's results."""
        slots = [*self.state, *(output.slot for output in self.outputs), self.loop.counter]
        values = dict(zip((slot.result for slot in slots), [*state, *buffers, self.loop.counter.init], strict=True))
        return [values[result] for result in self.loop.op.results]
