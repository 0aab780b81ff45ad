"""Outside compilation: the marked ops of a cluster move to a host program, which runs beside the device's.

Both programs go through the same exchanges in the same order, so neither waits for the other in vain. A loop or
branch with host ops in it gets a twin on the host, which the device tells which way to go.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from atoll.dialects import control, func, tf_device
from atoll.ir import Block, Builder, Op, Type, Value, module_pass
from atoll.ir.text import to_text
from atoll.ir.types import I64, STRING

from . import marks
from .marks import OUTSIDE, is_xla_type


@module_pass("tf-extract-outside-compilation")
def extract_outside_compilation(module: Op) -> None:
    """Moves the ops marked `_xla_outside_compilation` out of each cluster, into a launch that runs beside it."""
    for cluster in list(module.walk(tf_device.CLUSTER)):
        if marked := [op for op in cluster.walk() if OUTSIDE in op.attrs]:
            _Splitter(cluster, marked).split(module)
        for result in cluster.results:
            if not is_xla_type(result):
                raise cluster.error(f"returns a {result.dtype.label}, which a device cannot. Compute it outside.")
    for op in module.walk():
        marks.unmark(op, OUTSIDE)


@dataclass
class _Exchange:
    """Host ops in a row, with the transfers that serve them."""

    ops: list[Op]
    on_device: Op
    receive: Op | None
    is_predicate: bool


class _Splitter:
    def __init__(self, cluster: Op, marked: Sequence[Op]) -> None:
        self.cluster, self.host = cluster, Block()
        self.twins: dict[Op, Op] = {}
        self.channels = itertools.count()
        self.hosting = {around for op in marked for around in _within(op, cluster)}
        b = Builder(self.host, cluster.loc)
        self.address = [b.create("tf._XlaCompileMlirPlaceholderProgramKey", (), [Type(STRING, (3,))]).result]
        self.is_replicated = any(op.name == tf_device.REPLICATE for op in cluster.ancestors())
        if self.is_replicated:
            self.address += b.create(
                "tf._TPUDeviceOrdinalPlaceholder", (), [Type(I64, ())], {"logical_core": 0}
            ).results

    def split(self, module: Op) -> None:
        cluster = self.cluster
        self._mirror_inside(cluster)
        from_host = [result for result in cluster.results if _is_marked(cluster.body.yielded[result.index])]
        indices = [result.index for result in from_host]
        end = Op(tf_device.RETURN, [cluster.body.yielded[index] for index in indices], loc=cluster.loc)
        cluster.body.terminator.drop_operands(indices)
        cluster.drop_results(indices)
        self._move(cluster.body, self.host)
        self.host.insert(end)
        for value in self.address:
            if value.op and not value.uses:
                value.op.erase()
        device = "TPU_REPLICATED_HOST_0" if self.is_replicated else _host_device(module)
        launch = Op(tf_device.LAUNCH, (), [v.type for v in from_host], {"device": device}, [self.host], cluster.loc)
        results = from_host + cluster.results
        regions = [tf_device.region_of([launch], launch.results), Block()]
        both = Builder(cluster).create(tf_device.PARALLEL_EXECUTE, (), [v.type for v in results], None, regions)
        for old, new in zip(results, both.results, strict=True):
            old.replace_with(new)
        both.body.insert(cluster)
        both.body.insert(Op(tf_device.RETURN, cluster.results, loc=cluster.loc))

    def _mirror_inside(self, outer: Op) -> None:
        for op in (op for region in outer.regions for op in region.ops if op in self.hosting):
            self._mirror_inside(op)
            self.twins[op] = self._twin(op)

    def _twin(self, op: Op) -> Op:
        """The host's half of a loop or branch. It carries and yields nothing: values cross where they are used."""
        op.attrs["is_stateless"] = False
        regions = [Block() for _ in op.regions]
        key = f"while_condition_channel_{next(self.channels)}" if op.name == control.WHILE else ""
        for region, half in zip(op.regions, regions, strict=True):
            self._move(region, half)
            b, yielded = Builder(half, op.loc), []
            if key and region is op.regions[0]:
                Builder(region.terminator).create(marks.SEND_TO_HOST, region.yielded[:1], (), {"key": key})
                yielded = self._at_host(b, "RecvAtHost", (), region.yielded[:1], key).results
            b.create(control.YIELD, yielded)
        return Op(op.name, () if key else op.operands, (), op.attrs.copy(), regions, op.loc)

    def _move(self, block: Block, host: Block) -> None:
        """Only when all host ops have left a block is it known which of their results the device needs."""
        received: dict[Value, Value] = {}
        exchanges = [self._send_over(ops, host, received) for ops in self._groups(block)]
        for exchange in exchanges:
            self._send_back(exchange)

    def _groups(self, block: Block) -> list[list[Op]]:
        """An op stays with the one before if it takes an open shape from it, which the device then need not know."""
        groups: list[list[Op]] = []
        for op in block.ops:
            last = groups[-1] if groups and groups[-1][-1] is op.prev and op.prev not in self.twins else []
            if OUTSIDE in op.attrs and any(v.op in last and not v.type.is_static for v in op.operands):
                last.append(op)
            elif OUTSIDE in op.attrs or op in self.twins:
                groups.append([op])
        return groups

    def _send_over(self, ops: list[Op], host: Block, received: dict[Value, Value]) -> _Exchange:
        device, is_twin = Builder(ops[0]), ops[0] in self.twins
        ops = [self.twins.get(op, op) for op in ops]
        inside = {each for op in ops for each in (op, *op.walk())}
        used = ops[0].operands if is_twin else [value for op in ops for value in (*op.captures(), *op.operands)]
        inputs = [value for value in dict.fromkeys(used) if value.op not in inside]
        results = [v for op in ops for v in op.results if is_xla_type(v) and not inside.issuperset(v.uses)]
        # To tell an open shape, the device's compiler needs the host's ops and the shapes of all their inputs.
        is_open = not all(value.type.is_static for value in results) and all(map(is_xla_type, inputs))
        sent = inputs if is_open else [v for v in inputs if self._is_on_device(v) and v not in received]
        attrs = {"host_mlir_module": _as_module(ops, inputs, results) if is_open else ""}
        on_device = device.create(marks.HOST_COMPUTE, sent, (), attrs)
        receive = self._at_host(Builder(host, device.loc), "RecvAtHost", (), sent) if sent else None
        received.update(zip(sent, receive.results if receive else (), strict=True))
        for op in ops:
            host.insert(op)
        for value in inputs:
            value.replace_with(received.get(value, value), where=inside.__contains__)
        return _Exchange(ops, on_device, receive, is_twin)

    def _send_back(self, exchange: _Exchange) -> None:
        ops, on_device = exchange.ops, exchange.on_device
        needed = [value for op in ops for value in op.results if any(map(self._runs_on_device, value.uses))]
        if not needed and not exchange.receive:
            on_device.erase()
            return
        number = next(self.channels)
        keys = [f"host_compute_channel_{number}_{way}" for way in ("args", "retvals")]
        there, back = [f"if_predicate_channel_{number}"] * 2 if exchange.is_predicate else keys
        on_device.attrs |= {"send_key": there, "recv_key": back}
        if exchange.receive:
            exchange.receive.attrs["key"] = there
        for value in needed:
            if not is_xla_type(value):
                user = next(filter(self._runs_on_device, value.uses))
                raise user.error(f"takes a {value.dtype.label} from the host, so it must be compiled outside too")
            value.replace_with(on_device.add_result(value.type.plain), where=self._runs_on_device)
        if needed:
            b = Builder(ops[-1].next or needed[0].block)
            b.loc = ops[-1].loc
            self._at_host(b, "SendFromHost", needed, (), back)

    def _at_host(self, b: Builder, kind: str, sent: Sequence[Value], got: Sequence[Value], key: str = "") -> Op:
        device_type = self.cluster.attrs.get(marks.DEVICE_TYPE, "TPU")
        attrs: dict[str, Any] = {"key": key, "device_type": device_type, "_xla_has_host_transfer": True}
        name, attrs = (f"{kind}V2", attrs) if self.is_replicated else (kind, attrs | {"device_ordinal": 0})
        return b.create(f"tf._Xla{name}", [*sent, *self.address], [value.type.plain for value in got], attrs)

    def _is_on_device(self, value: Value) -> bool:
        return self.cluster.body.contains(value.block) and not _is_marked(value)

    def _runs_on_device(self, op: Op) -> bool:
        return self.cluster.body.contains(op.parent)


def _is_marked(value: Value) -> bool:
    return value.op is not None and OUTSIDE in value.op.attrs


def _within(op: Op, cluster: Op) -> list[Op]:
    """The loops and branches between a marked op and its cluster."""
    if marks.FOR_EACH_SHARD in op.attrs:
        raise op.error("is to run once for each shard, which atoll does not support")
    around = list(itertools.takewhile(lambda each: each is not cluster, op.ancestors()))
    for each in around:
        if OUTSIDE in each.attrs:
            raise op.error("is marked for outside compilation, and so is an op around it")
        if each.name not in (control.IF, control.CASE, control.WHILE):
            raise op.error(f"cannot be compiled outside, as it stands in a '{each.name}'")
    return around


def _as_module(ops: Sequence[Op], inputs: Sequence[Value], results: Sequence[Value]) -> str:
    module, body = func.new_module(), Block(value.type.plain for value in inputs)
    mapping = dict(zip(inputs, body.args, strict=True))
    for op in ops:
        body.insert(op.clone(mapping))
    body.insert(Op("func.return", [mapping[value] for value in results]))
    module.body.insert(func.new_function("host_func", body, public=True))
    return to_text(module)


def _host_device(module: Op) -> str:
    """The CPU of the task that has the first TPU."""
    devices = sorted(module.attrs.get("tf.devices", ()), key=lambda device: "/device:TPU:" not in device)
    task = devices[0].partition("/device:")[0] if devices else ""
    return f"{task}/device:CPU:0"
