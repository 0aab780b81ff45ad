"""Stacks, in which the gradient of a TensorFlow 1 loop keeps the values of each step."""

from __future__ import annotations

from atoll.ir import Op, module_pass
from atoll.ops import Builder
from atoll.ops.containers.list_shapes import CREATORS
from atoll.ops.containers.lists import shape_operand

from .families import Parts, split
from .handles import HANDLE, check_handles, load, new_variable, store, trace_handles
from .lists import lower_lists

STACK, PUSH, POP = "tf.StackV2", "tf.StackPushV2", "tf.StackPopV2"


@module_pass("tf-stack-ops-decomposition")
def decompose_stacks(module: Op, *, keep_lists: bool = False) -> None:
    """Turns each stack into local variables for its elements and its size.

    Its bound and its elements' shape have to be static. With `keep-lists`, it becomes one variable that holds a list.
    """
    if not any(module.walk(STACK)):
        return
    others = set(module.walk(*CREATORS))
    stacks = trace_handles(module, STACK, "stack_decomposed").made_by(STACK)
    for family in stacks:
        check_handles(family, [STACK], [PUSH, POP, "tf.StackCloseV2"], "stack")
    split(module, {value: [HANDLE] for family in stacks for value in family.values}, _lower)
    if not keep_lists:
        lower_lists(module, open_sizes=False, spared=others)


def _lower(op: Op, parts: Parts) -> None:
    b = Builder(op)
    if op.name == STACK:
        parts[op.result] = [new_variable(b, b.EmptyTensorList(-1, op.operands[0], element_dtype=op["elem_type"]))]
        return
    (variable,) = parts[op.operands[0]]
    if op.name == PUSH:
        store(b, variable, b.TensorListPushBack(load(b, variable), op.operands[1]))
        op.result.replace_with(op.operands[1])
    elif op.name == POP:
        shape = shape_operand(op.result.type.shape)
        rest, item = b.op("TensorListPopBack", load(b, variable), shape, element_dtype=op.result.dtype)
        store(b, variable, rest)
        op.result.replace_with(item)
