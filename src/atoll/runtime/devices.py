"""Importing this teaches the interpreter replicas, and host and device programs with the channels between them."""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from atoll.dialects import tf_device
from atoll.ir import Array, Block, Op

from .interpreter import Interpreter, Values, boxed, handles
from .tasks import Tasks


class _Place(NamedTuple):
    """Where the current task runs."""

    tasks: Tasks
    replica: int = 0


_here: ContextVar[_Place] = ContextVar("here")


def _place() -> _Place:
    return _here.get(None) or _Place(Tasks())


def _side_by_side(
    interpreter: Interpreter, values: Values, place: _Place, work: Sequence[tuple[_Place, Block, Sequence[Any]]]
) -> list[list[Any]]:
    def run(own: _Place, block: Block, args: Sequence[Any]) -> list[Any]:
        _here.set(own)
        scope: Any = ChainMap({}, values)
        return interpreter.run_block(block, args, scope)

    results = place.tasks.run([functools.partial(run, *each) for each in work])
    if _here.get(None) is None:
        place.tasks.check_all_received()
    return results


@handles(tf_device.CLUSTER, tf_device.LAUNCH)
def _region(interpreter: Interpreter, op: Op, values: Values) -> list[Any]:
    return interpreter.run_block(op.body, (), values)


@handles(tf_device.CLUSTER_FUNC, tf_device.LAUNCH_FUNC)
def _call(interpreter: Interpreter, op: Op, values: Values) -> list[Any]:
    return interpreter.call(op["func"].name, [values[operand] for operand in op.operands])


@handles("tf.TPUPartitionedCall", "tf.BatchFunction")
def _serve(interpreter: Interpreter, op: Op, values: Values) -> list[Any]:
    operands = op.operands[:-1] if op.name == "tf.TPUPartitionedCall" else op.operands
    return interpreter.call(op["f"].name, [values[operand] for operand in operands])


@handles(tf_device.PARALLEL_EXECUTE)
def _parallel_execute(interpreter: Interpreter, op: Op, values: Values) -> list[Any]:
    place = _place()
    results = _side_by_side(interpreter, values, place, [(place, region, ()) for region in op.regions])
    return [result for own in results for result in own]


@handles(tf_device.REPLICATE)
def _replicate(interpreter: Interpreter, op: Op, values: Values) -> list[Any]:
    place, count = _place(), tf_device.replicas(op)
    work = [
        (_Place(place.tasks, replica), op.body, [values[v] for v in tf_device.arguments(op, replica)])
        for replica in range(count)
    ]
    results = _side_by_side(interpreter, values, place, work)
    return [result for copies in zip(*results, strict=True) for result in copies]


def _runs(*names: str) -> Callable[[Callable[..., Sequence[Any]]], object]:
    """Registers `run(op, *arrays)`."""
    return lambda run: handles(*names)(lambda _, op, values: run(op, *(values[operand] for operand in op.operands)))


def _send(op: Op, key: str, way: str, arrays: Sequence[Array]) -> list[Array]:
    if arrays:
        _place().tasks.send(op, (_place().replica, op[key], way), arrays)
    return []


def _receive(op: Op, key: str, way: str) -> Sequence[Array]:
    arrays = _place().tasks.receive(op, (_place().replica, op[key], way)) if op.results else []
    if len(arrays) != len(op.results):
        raise op.error(f"waits for {len(op.results)} values, but is sent {len(arrays)}")
    return arrays


@_runs("tf._XlaHostComputeMlir")
def _host_compute(op: Op, *arrays: Array) -> Sequence[Array]:
    _send(op, "send_key", "to host", arrays)
    return _receive(op, "recv_key", "to device")


_runs("tf.XlaSendToHost")(lambda op, x: _send(op, "key", "to host", [x]))
_runs("tf.XlaRecvFromHost")(lambda op: _receive(op, "key", "to device"))
_runs("tf._XlaRecvAtHost", "tf._XlaRecvAtHostV2")(lambda op, *address: _receive(op, "key", "to host"))
_runs("tf._XlaSendFromHost")(lambda op, *arrays: _send(op, "key", "to device", arrays[:-1]))
_runs("tf._XlaSendFromHostV2")(lambda op, *arrays: _send(op, "key", "to device", arrays[:-2]))
_runs("tf._XlaCompileMlirPlaceholderProgramKey")(lambda op: [np.full(3, b"", object)])
_runs("tf._TPUDeviceOrdinalPlaceholder")(lambda op: [np.array(_place().replica, np.int64)])
_runs("tf.XlaReplicaId")(lambda op: [np.array(_place().replica, np.int32)])
_runs("tf.TPUOrdinalSelector")(lambda op: [np.zeros(1, np.int32)])
_runs("tf.TPUCompilationResult")(lambda op: [boxed(b"")])
_runs("tf.TPUReplicateMetadata")(lambda op: [])
_runs("tf.XlaSharding")(lambda op, x: [x])


@_runs("tf.TPUReplicatedInput", "tf.TPUReplicatedOutput")
def _edge(op: Op, *arrays: Array) -> Sequence[Array]:
    if len(op.operands) + len(op.results) > 2:
        raise op.error("stands for several replicas, which run only after --tf-tpu-cluster-formation")
    return arrays


def _group(op: Op, groups: Array) -> list[int]:
    for group in groups.tolist():
        if _place().replica in group:
            return list(group)
    raise op.error(f"has no group for replica {_place().replica}")


def _exchange(op: Op, parts: dict[int, Array], senders: Sequence[int]) -> list[Array]:
    """Sends each of some replicas its part, and gives what the senders have for this one."""
    tasks, replica = _place()
    for receiver, part in parts.items():
        tasks.send(op, (op, replica, receiver), part)
    return [tasks.receive(op, (op, sender, replica)) for sender in senders]


@_runs("tf.CrossReplicaSum")
def _sum(op: Op, x: Array, groups: Array) -> list[Array]:
    group = _group(op, groups)
    return [np.asarray(np.sum(_exchange(op, dict.fromkeys(group, x), group), 0), x.dtype)]


@_runs("tf.AllToAll")
def _all_to_all(op: Op, x: Array, groups: Array) -> list[Array]:
    group = _group(op, groups)
    parts = dict(zip(group, np.split(x, op["split_count"], op["split_dimension"]), strict=True))
    return [np.concatenate(_exchange(op, parts, group), op["concat_dimension"])]


@_runs("tf.CollectivePermute")
def _permute(op: Op, x: Array, pairs: Array) -> list[Array]:
    replica = _place().replica
    parts = {target: x for source, target in pairs.tolist() if source == replica}
    senders = [source for source, target in pairs.tolist() if target == replica]
    return _exchange(op, parts, senders) or [np.zeros_like(x)]
