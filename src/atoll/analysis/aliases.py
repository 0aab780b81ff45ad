"""Which handles of one function may stand for the same resource.

Unlike `Handles`, this looks at a function by itself, whoever calls it, and so it tells the calls of one function apart.
"""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterator
from typing import Final, TypeAlias

from atoll.dialects import func, resources
from atoll.dialects.resources import is_handle
from atoll.ir import Op, Value

from . import dataflow

Resources: TypeAlias = frozenset[Hashable]
UNKNOWN: Final = "unknown"  # may be any resource at all

_NEW_EACH_TIME = ("tf.StackV2", "tf.TensorArrayV3", "tf.Anonymous", "tf.MlirLocalVarOp", "tf.VarHandleOp")
_KINDS = ("Iterator", "SeedGenerator", "MemoryCache")  # any two of one kind may be the same
_GATHERERS = ("tf.TPUReplicatedInput", "tf.TPUPartitionedInput", "tf.TPUPartitionedInputV2")


class Aliases:
    """`aliases[handle]` is the set of resources that a handle may stand for. A new one goes by its first handle."""

    def __init__(self, module: Op) -> None:
        self.symbols = func.SymbolTable(module)
        self._resources: dict[Value, Resources] = {}
        self._begun: set[Op] = set()

    def __getitem__(self, handle: Value) -> Resources:
        if handle not in self._resources:
            place = handle.op or handle.block.owner
            assert place is not None
            self._analyze(next(op for op in (place, *place.ancestors()) if op.name == "func.func"))
        return self._resources.get(handle, frozenset([UNKNOWN]))

    def may_alias(self, a: Value, b: Value) -> bool:
        return UNKNOWN in self[a] or UNKNOWN in self[b] or not self[a].isdisjoint(self[b])

    def _analyze(self, function: Op) -> None:
        if function in self._begun:  # it calls itself
            return
        self._begun.add(function)
        seeds = {
            arg: ("argument", function, attrs.get("tf._resource_arg_unique_id", arg))
            for arg, attrs in zip(function.body.args, func.arg_attrs(function), strict=True)
            if is_handle(arg)
        }
        found: dict[Value, Resources] = {arg: frozenset([resource]) for arg, resource in seeds.items()}
        links: list[dataflow.Link] = []
        for op in function.walk():
            if op.name in dataflow.CALLERS:
                found |= {result: frozenset([UNKNOWN]) for result in self._link_call(op, links)}
            elif op.name in dataflow.PASSERS:
                links += [link for link in dataflow.links(op, self.symbols) if is_handle(link[1])]
            elif op.name in _GATHERERS:
                links += [(operand, op.result) for operand in op.operands if is_handle(operand)]
            else:
                found |= {result: frozenset([_made(op, result)]) for result in op.results if is_handle(result)}
                found |= {arg: frozenset([arg]) for region in op.regions for arg in region.args if is_handle(arg)}
        self._resources |= dataflow.solve(links, found, operator.or_)

    def _link_call(self, op: Op, links: list[dataflow.Link]) -> Iterator[Value]:
        """Links each result to the operands that it may be, and yields those that may be something else."""
        callees, operands = dataflow.callees(op, self.symbols), dataflow.arguments(op)
        if dataflow.is_loop(op):
            links += [link for link in zip(operands, op.results, strict=True) if is_handle(link[0])]
            callees, operands = callees[-1:], op.results
        for result in filter(is_handle, op.results):
            for body in (callee.body for callee in callees):
                returned = self[body.yielded[result.index]] if body.first else frozenset([UNKNOWN])
                given = [arg for arg in body.args if is_handle(arg) and self[arg] <= returned]
                links += [(operands[arg.index], result) for arg in given]
                if UNKNOWN in returned or returned.difference(*(self[arg] for arg in given)):
                    yield result


def _made(op: Op, handle: Value) -> Hashable:
    """The resource that an op gives."""
    if name := resources.shared_name(op):
        return name
    if op.name.startswith(_NEW_EACH_TIME):
        return handle
    return next((kind for kind in _KINDS if kind in op.name and not any(map(is_handle, op.operands))), UNKNOWN)
