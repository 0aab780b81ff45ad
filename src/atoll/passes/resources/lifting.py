"""Reads and writes of variables move out of control flow, which then passes values where it passed handles."""

from __future__ import annotations

from atoll.analysis import dataflow
from atoll.dialects import control, func, resources, tf
from atoll.dialects.resources import is_handle
from atoll.ir import Builder, Op, module_pass
from atoll.ir.types import BOOL, as_array

from .calls import CallLifter
from .handles import forward_handles, merge_named_handles
from .regions import lift_from_regions


@module_pass("tf-resource-op-lifting")
def lift_resource_ops(module: Op, *, whole_functions: bool = False) -> None:
    """Moves reads and writes of variables out of device clusters, or with `whole-functions` out of all control flow."""
    lifter = CallLifter(module, _lift)
    for function in func.functions(module):
        if not whole_functions:
            for cluster in function.walk("tf_device.cluster"):
                _lift(cluster, lifter)
                _check_loops(cluster)
        elif any(function.walk(resources.READ, resources.ASSIGN, resources.IS_INITIALIZED, *dataflow.CALLERS)):
            _lift(function, lifter)


def lift_variables(function: Op) -> None:
    """Leaves each variable at most one read, at the top of `function`, and one write, at its end. Local ones vanish.

    A variable stays as it is if any op but a read or an assignment takes its handle.
    """
    assert function.owner is not None
    _lift(function, CallLifter(function.owner, _lift))


def _lift(scope: Op, lifter: CallLifter) -> None:
    merge_named_handles(next(op for op in (scope, *scope.ancestors()) if op.name == "func.func"))
    forward_handles(scope)
    if calls := list(scope.walk(*dataflow.CALLERS)):
        for op in calls:
            lifter.lift(op)
        forward_handles(scope)
    for op in scope.walk(resources.IS_INITIALIZED, "tf.DestroyResourceOp"):
        if op.results and not resources.is_local(op.operands[0]):
            op.replace_with([tf.constant(Builder(op), as_array(True, BOOL))])
        elif not op.results and resources.is_local(op.operands[0]):
            op.erase()
    lift_from_regions(scope)


def _check_loops(cluster: Op) -> None:
    for loop in cluster.walk(control.WHILE):
        for result in filter(is_handle, loop.results):
            raise loop.error(f"changes the variable that result #{result.index} stands for")
