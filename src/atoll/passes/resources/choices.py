"""Variables that a branch or a loop chooses among at run time."""

from __future__ import annotations

from collections.abc import Sequence

from atoll.analysis import dataflow
from atoll.analysis.handles import Handles
from atoll.dialects import control, func, tf_saved_model
from atoll.ir import Op, Type, Value, module_pass
from atoll.ir.types import I32
from atoll.ops import Builder

from .handles import forward_handles


@module_pass("tf-branch-on-chosen-handles")
def branch_on_chosen_handles(module: Op) -> None:
    """Passes a variable's number where a handle may be one of several, and branches on it at each use."""
    if not tf_saved_model.global_tensors(module):
        return
    for function in func.functions(module):
        forward_handles(function)
    handles = Handles(module)
    for function in tf_saved_model.signatures(module).values():
        bound = {handles.sources[arg]: arg for arg in tf_saved_model.bound_inputs(function) if arg in handles.sources}
        chosen = {
            handle: [bound.get(resource) for resource in origins]
            for handle, origins in handles.origins.items()
            if handle not in handles.sources and function.body.contains(handle.block) and bound.keys() & origins
        }
        if chosen and all(map(all, chosen.values())) and not any(function.walk(*dataflow.CALLERS)):
            _number(function, {handle: list(filter(None, args)) for handle, args in chosen.items()})


def _number(function: Op, chosen: dict[Value, list[Value]]) -> None:
    for arg in dict.fromkeys(arg for args in chosen.values() for arg in args):
        arg.replace_with(Builder(function.body.first).const(arg.index), _passes_on)
    for handle in chosen:
        handle.type = Type(I32, ())
    for handle, args in chosen.items():
        for user in [user for user in handle.uses if not _passes_on(user)]:
            with Builder(user) as b:
                user.replace_with(_dispatch(b, user, handle, args))


def _passes_on(op: Op) -> bool:
    return op.name in (control.WHILE, control.YIELD)


def _dispatch(b: Builder, op: Op, number: Value, handles: Sequence[Value]) -> Sequence[Value]:
    first, *others = handles
    if not others:
        return b.copy(op, {number: first})
    is_first = b.Equal(number, first.index)
    return b.cond(is_first, lambda: b.copy(op, {number: first}), lambda: _dispatch(b, op, number, others))
