"""The regions and calls of `tf_device`."""

from __future__ import annotations

import numpy as np

from atoll.dialects import func, tf_device
from atoll.dialects.tf_device import RETURN
from atoll.ir import Op, Symbol
from atoll.ir.spec import verifies

from .common import agree, attribute, castable, counts, ending, is_list_of, require, types_of
from .func import callee_type


@verifies(tf_device.CLUSTER, tf_device.LAUNCH)
def _wrapper(op: Op) -> None:
    counts(op, operands=0, regions=1)
    if op.name == tf_device.LAUNCH:
        attribute(op, "device", str, "a string")
    end = ending(op, op.body, RETURN, args=0)
    agree(op, {"results": types_of(op.results), "returned values": types_of(end.operands)}, castable)


@verifies(tf_device.PARALLEL_EXECUTE)
def _parallel_execute(op: Op) -> None:
    counts(op, operands=0, regions=None)
    require(op, op.regions, "needs at least one region")
    returned = [value for region in op.regions for value in ending(op, region, RETURN, args=0).operands]
    agree(op, {"results": types_of(op.results), "returned values": types_of(returned)})


@verifies(tf_device.REPLICATE)
def _replicate(op: Op) -> None:
    counts(op, regions=1)
    replicas = int(attribute(op, "n", np.int32, "an i32"))
    require(op, replicas >= 2, "needs at least 2 replicas")
    for alias, devices in attribute(op, "devices", dict, "a dictionary").items() if "devices" in op.attrs else ():
        require(op, is_list_of(devices, str) and len(devices) == replicas, f"needs {replicas} devices for '{alias}'")
    sizes = attribute(op, tf_device.SEGMENTS, tuple, "an array")
    fits = len(sizes) == 2 and sum(sizes) == len(op.operands) and min(sizes) >= 0 and sizes[0] % replicas == 0
    require(op, fits, f"needs {replicas} operands for each replicated input, and one for each packed input")
    groups = tf_device.inputs(op)
    end = ending(op, op.body, RETURN, args=len(groups))
    args = [arg for arg, group in zip(op.body.args, groups, strict=True) for _ in group]
    agree(op, {"operands": types_of(op.operands), "block arguments": types_of(args)}, castable)
    counts(op, results=replicas * len(end.operands), regions=1)
    returned = [value for value in end.operands for _ in range(replicas)]
    agree(op, {"results": types_of(op.results), "returned values": types_of(returned)}, castable)


@verifies(tf_device.CLUSTER_FUNC, tf_device.LAUNCH_FUNC)
def _call(op: Op) -> None:
    counts(op)
    type = callee_type(op, attribute(op, "func", Symbol, "a symbol"), func.SymbolTable.around(op))
    agree(op, {"operands": types_of(op.operands), "callee's arguments": type.inputs}, castable)
    agree(op, {"results": types_of(op.results), "callee's results": type.results}, castable)
