"""What each op reads and writes, and the order that this forces on the ops of a block."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from atoll.dialects import tf_executor
from atoll.dialects.resources import is_handle
from atoll.ir import Block, Effect, Op, Value

from . import dataflow
from .aliases import UNKNOWN, Aliases

Effects: TypeAlias = dict[Hashable, Effect]  # on each resource, or on `UNKNOWN`


class Channel(NamedTuple):
    """State that no handle stands for, such as a device's queue."""

    name: str
    instance: tuple[object, ...] = ()
    is_private: bool = False  # not even an unknown op touches it


# Ops, by how their names start, that keep their order only among those that agree in some attributes.
_CHANNELS = {
    "tf.GeneratorDataset": (),
    "tf.EnqueueTPUEmbedding": ("device", "device_ordinal"),
    "tf.LoadTPUEmbedding": ("device",),
    "tf._XlaRun": (),
    "tf.XlaLaunch": ("device",),
    "tf.NcclAllReduce": ("device",),
}
_PRIVATE_CHANNELS = {"tf._XlaRecvAtHost": ("key",), "tf._XlaSendFromHost": ("key",)}
_ORDERED_WITHOUT_HANDLES = ("tf.CollectiveReduceV2", "tf.TPUExecute")
_UNORDERED = ("tf._TPUCompileMlir", "tf._TPUDeviceOrdinalPlaceholder", "tf.GlobalIterId")
_BARRIERS = (tf_executor.YIELD, tf_executor.FETCH)  # they wait for all that comes before


class SideEffects:
    def __init__(self, module: Op) -> None:
        self.aliases = Aliases(module)
        self._effects: dict[Op, Effects] = {}

    def __getitem__(self, op: Op) -> Effects:
        """The effects of an op with all that it runs, or of a function."""
        if op not in self._effects:
            self._effects[op] = {UNKNOWN: Effect.WRITE}  # the answer for a function that calls itself
            self._effects[op] = _merged(self._find(op))
        return self._effects[op]

    def predecessors(self, block: Block) -> dict[Op, list[Op]]:
        """For each op with an effect, the nearest earlier ops that it has to wait for."""
        order = _Order()
        for op in block.ops:
            if op.name in _BARRIERS:
                private = order.private if op.name == tf_executor.FETCH else []
                order.add(op, dict.fromkeys([UNKNOWN, *private], Effect.WRITE))
            elif self[op]:
                order.add(op, self[op])
        return order.predecessors

    def _find(self, op: Op) -> Iterator[tuple[Hashable, Effect]]:
        if op.spec.terminator or op.attrs.get("is_stateless") or op.name in _UNORDERED:
            return
        if op.name in dataflow.CALLERS:
            yield from self._of_call(op)
        elif op.regions:
            for block in (block for region in op.regions for block in (region, *region.followers)):
                yield from (effect for inner in block.ops for effect in self[inner].items())
            if op.name not in dataflow.PASSERS:
                yield from self._on(op.operands, Effect.WRITE)
        else:
            yield from self._own(op)

    def _own(self, op: Op) -> Iterator[tuple[Hashable, Effect]]:
        effect, takes_handles = op.spec.effect, any(map(is_handle, op.operands))
        if channel := _channel(op):
            yield channel, Effect.WRITE
            yield from self._on(op.operands, Effect.WRITE)
        elif not op.spec.registered:
            yield UNKNOWN, Effect.WRITE
        elif takes_handles and effect:
            yield from self._on(op.operands, effect)
        elif op.name in _ORDERED_WITHOUT_HANDLES:
            yield Channel(op.name), Effect.WRITE
        elif effect and not any(is_handle(result) and UNKNOWN not in self.aliases[result] for result in op.results):
            yield Channel(op.name) if effect is Effect.READ else UNKNOWN, effect

    def _of_call(self, op: Op) -> Iterator[tuple[Hashable, Effect]]:
        for callee in dataflow.callees(op, self.aliases.symbols):
            effects: Effects = self[callee].copy() if callee.body.first else {UNKNOWN: Effect.WRITE}
            for arg in filter(is_handle, callee.body.args):
                given = op.results[arg.index] if dataflow.is_loop(op) else dataflow.arguments(op)[arg.index]
                for resource in self.aliases[arg] & self[callee].keys():
                    yield from self._on([given], self[callee][resource])
                    effects.pop(resource, None)
            yield from effects.items()

    def _on(self, values: Iterable[Value], effect: Effect) -> Iterator[tuple[Hashable, Effect]]:
        return ((resource, effect) for value in values if is_handle(value) for resource in self.aliases[value])


def _channel(op: Op) -> Channel | None:
    for table in (_CHANNELS, _PRIVATE_CHANNELS):
        for start, attributes in table.items():
            if op.name.startswith(start):
                return Channel(start, tuple(map(op.attrs.get, attributes)), table is _PRIVATE_CHANNELS)
    return None


def _merged(effects: Iterable[tuple[Hashable, Effect]]) -> Effects:
    merged: Effects = {}
    for resource, effect in effects:
        merged[resource] = max(effect, merged.get(resource, effect))
    return merged


def _is_private(resource: Hashable) -> bool:
    return isinstance(resource, Channel) and resource.is_private


@dataclass
class _History:
    """The last write of a resource, and the reads since."""

    write: Op | None = None
    reads: list[Op] = field(default_factory=list)

    def conflicts(self, effect: Effect) -> list[Op]:
        return self.reads if effect is Effect.WRITE and self.reads else [self.write] if self.write else []


class _Order:
    """An access to `UNKNOWN` counts as one to every resource, also to those that are first seen later."""

    def __init__(self) -> None:
        self.predecessors: dict[Op, list[Op]] = {}
        self._histories: dict[Hashable, _History] = {UNKNOWN: _History()}
        self._awaited: set[Op] = set()
        self._positions: dict[Op, int] = {}

    @property
    def private(self) -> list[Hashable]:
        return list(filter(_is_private, self._histories))

    def add(self, op: Op, effects: Effects) -> None:
        unknown = self._histories[UNKNOWN]
        for resource in effects.keys() - self._histories.keys():
            fresh = _History() if _is_private(resource) else _History(unknown.write, unknown.reads.copy())
            self._histories[resource] = fresh
        if UNKNOWN in effects:
            everything = ((resource, effects[UNKNOWN]) for resource in self._histories if not _is_private(resource))
            effects = _merged((*everything, *effects.items()))
        waits = {other for resource, effect in effects.items() for other in self._histories[resource].conflicts(effect)}
        if effects.get(UNKNOWN) is Effect.WRITE:  # it waits for whatever waits for an earlier unknown access
            waits -= self._awaited.intersection([unknown.write, *unknown.reads])
        elif UNKNOWN in effects and len(waits) > 1:
            waits.discard(unknown.write)
        self.predecessors[op] = sorted(waits, key=self._positions.__getitem__)
        self._positions[op] = len(self._positions)
        self._awaited |= waits
        for resource, effect in effects.items():
            if effect is Effect.WRITE:
                self._histories[resource] = _History(op)
            else:
                self._histories[resource].reads.append(op)
        if effects.get(UNKNOWN) is Effect.WRITE:
            self._histories = {resource: self._histories[resource] for resource in (UNKNOWN, *self.private)}
