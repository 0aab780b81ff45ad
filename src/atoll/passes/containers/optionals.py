"""Optionals, in which the gradient of a conditional keeps the values of the branch that ran."""

from __future__ import annotations

from atoll.dialects import func
from atoll.ir import Op, module_pass
from atoll.ops import Builder
from atoll.ops.containers.list_shapes import CREATORS

from .families import Families
from .lists import expand, lower_lists

_OPTIONAL_OPS = ("tf.OptionalNone", "tf.OptionalFromValue", "tf.OptionalHasValue", "tf.OptionalGetValue")


@module_pass("tf-decompose-optionals")
def decompose_optionals(module: Op) -> None:
    """Turns each optional into plain tensors, by way of a list that has one element at most.

    Where a public function takes or returns an optional whose type says what it holds, it gets that value instead.
    """
    others, families = set(module.walk(*CREATORS)), Families(module)
    exposed = {v for family in families.made_by(*_OPTIONAL_OPS) if family.is_exposed for v in family.values}
    for function in filter(func.is_public, func.functions(module)):
        body = function.body
        for arg in (arg for arg in body.args if arg in exposed and len(arg.dtype.subtypes) == 1):
            wrapped = Builder(body.ops[0]).create("tf.OptionalFromValue", [], [arg.type])
            arg.replace_with(wrapped.result)
            wrapped.set_operands([arg])
            (arg.type,) = arg.dtype.subtypes
        for index, value in enumerate(body.yielded):
            if value in exposed and len(value.dtype.subtypes) == 1:
                unwrapped = Builder(body.terminator).create("tf.OptionalGetValue", [value], value.dtype.subtypes)
                body.terminator.set_operand(index, unwrapped.result)
    expand(list(module.walk(*_OPTIONAL_OPS)))
    lower_lists(module, open_sizes=True, spared=others)
