"""Rids a program of handles that are only passed around."""

from __future__ import annotations

from collections.abc import Collection, Hashable

import numpy as np

from atoll.analysis import dataflow
from atoll.dialects import control, func, resources
from atoll.dialects.resources import is_handle
from atoll.ir import Block, Op, Value
from atoll.ops import Builder

from ..control_flow.simplify import forward_invariants, same_in_each_branch


def forward_handles(scope: Op) -> None:
    """Makes the ops in `scope` use a handle itself, where an identity, a branch or a loop only passes it on."""
    for op in (op for region in scope.regions for op in region.ops):
        if op.regions:
            forward_handles(op)
        if op.name in ("tf.Identity", "tf.IdentityN") or (op.name in dataflow.IDENTITIES and is_handle(op.result)):
            op.replace_with(op.operands)
        elif op.name in control.BRANCHES and any(map(is_handle, op.results)):
            same_in_each_branch(Builder(), op)
        elif op.name == control.WHILE and any(map(is_handle, op.results)) and forward_invariants(op):
            forward_handles(op)


def merge_named_handles(function: Op) -> None:
    """Leaves one handle for each named variable."""
    firsts: dict[Hashable, Op] = {}
    for op in function.walk(resources.VAR_HANDLE):
        if (name := resources.shared_name(op)) and (first := firsts.setdefault(name, op)) is not op:
            if first is not function.body.first:
                function.body.insert(first, function.body.first)
            op.replace_with(first.results)


def drop_handles(handles: Collection[Value]) -> None:
    """Removes handles that are only passed on to each other, from every list of operands, results and arguments."""
    gone = set(handles)
    for user in dict.fromkeys(user for handle in handles for user in handle.uses):
        indices = {index for index, operand in enumerate(user.operands) if operand in gone}
        if user.name == "func.return" and user.owner is not None:
            func.drop_returns(user.owner, indices)
        else:
            _drop_operands(user, indices)
    places: dict[Op | Block, set[int]] = {}
    for handle in handles:
        places.setdefault(handle.op or handle.block, set()).add(handle.index)
    for place, indices in places.items():
        if isinstance(place, Op):
            place.drop_results(indices)
            if not (place.results or place.regions or place.name in dataflow.CALLERS):
                place.erase()
        elif place.owner is not None and place.owner.name == "func.func":
            _drop_arguments(place.owner, indices)
        else:
            place.drop_args(indices)


def _drop_operands(op: Op, indices: Collection[int]) -> None:
    op.drop_operands(indices)
    if lengths := op.attrs.get("operandSegmentSizes"):  # of each of its lists of operands
        kept = np.delete(np.repeat(range(len(lengths)), lengths), list(indices))
        op.attrs["operandSegmentSizes"] = tuple(np.bincount(kept, minlength=len(lengths)).astype(np.int32))


def _drop_arguments(function: Op, indices: Collection[int]) -> None:
    func.drop_arguments(function, indices)
    if shapes := function.attrs.get("tf._input_shapes"):
        function.attrs["tf._input_shapes"] = [shape for index, shape in enumerate(shapes) if index not in indices]
