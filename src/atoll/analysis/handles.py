"""Which resources each handle of a module may stand for, and which resources may be written."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import TypeAlias

from atoll.dialects import func, resources, tf_saved_model
from atoll.dialects.resources import is_handle
from atoll.ir import Effect, Op, Value

from . import dataflow

# A global tensor, a shared name, or else the value through which a resource enters the program.
Resource: TypeAlias = Hashable


class Handles:
    """A handle that an unknown op gives counts as a resource of its own: what that op was given counts as written."""

    def __init__(self, module: Op, by_op: bool = False) -> None:
        """`by_op` tells apart the ops that give a resource, though they name the same one."""
        self.symbols = func.SymbolTable(module)
        links: list[dataflow.Link] = []
        handles: list[Value] = []
        entries: dict[Value, Resource] = {}
        for function in func.functions(module):
            bound = tf_saved_model.bound_inputs(function)
            given = [arg for arg in function.body.args if is_handle(arg)]
            handles += given
            if func.is_public(function):
                entries |= {arg: self.symbols[bound[arg]] if arg in bound else arg for arg in given}
            for op in function.walk():
                handles += [result for result in op.results if result.type.dtype.kind == "resource"]
                if op.regions:
                    handles += [arg for region in op.regions for arg in region.args if is_handle(arg)]
                if op.name in dataflow.PASSERS:
                    links += [link for link in dataflow.links(op, self.symbols) if is_handle(link[1])]
        passed = {target for _, target in links}
        # The handles that come from no other.
        self.sources = entries | {
            handle: (not by_op and handle.op and resources.shared_name(handle.op)) or handle
            for handle in handles
            if handle not in passed and handle not in entries
        }
        seeds = {handle: (resource,) for handle, resource in self.sources.items()}
        self.origins: dict[Value, tuple[Resource, ...]] = dataflow.solve(links, seeds, _union)

    def accesses(self) -> Iterator[tuple[Op, Resource]]:
        """Each op that does more with a resource than to pass its handle on."""
        for handle, origins in self.origins.items():
            for user in handle.uses:
                if not self._passes_on(user):
                    yield from ((user, resource) for resource in origins)

    @functools.cached_property
    def users(self) -> Mapping[Resource, list[Op]]:
        users = defaultdict(list)
        for op, resource in self.accesses():
            users[resource].append(op)
        return users

    @functools.cached_property
    def mingled(self) -> set[Resource]:
        """The resources that share a handle with another."""
        return {resource for origins in self.origins.values() if len(origins) > 1 for resource in origins}

    @functools.cached_property
    def written(self) -> set[Resource]:
        return {resource for op, resource in self.accesses() if not is_reader(op)}

    def _passes_on(self, op: Op) -> bool:
        if op.name == "func.return":
            return op.owner is not None and not func.is_public(op.owner)
        if op.spec.terminator:
            return op.owner is not None and op.owner.name in dataflow.PASSERS
        if op.name in dataflow.CALLERS:
            return all(block.first is not None for block in dataflow.blocks(op, self.symbols))
        return op.name in dataflow.PASSERS


def is_reader(op: Op) -> bool:
    """Whether an op that takes a handle neither changes the resource nor lets the handle get away."""
    return op.name == "tf.DisableCopyOnRead" or (op.spec.effect is Effect.READ and not any(map(is_handle, op.results)))


def _union(a: tuple[Resource, ...], b: tuple[Resource, ...]) -> tuple[Resource, ...]:
    return a if a == b else tuple(dict.fromkeys(a + b))
