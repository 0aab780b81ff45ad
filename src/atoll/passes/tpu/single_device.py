"""A model for TPU serving becomes the plain model that it was made from."""

from __future__ import annotations

from collections.abc import Sequence

from atoll.analysis.effects import SideEffects
from atoll.dialects import control, tf_device
from atoll.dialects.resources import is_handle
from atoll.ir import Op, Value
from atoll.ops import Builder

from ..control_flow.inline import inline
from . import marks
from .clusters import form_clusters
from .ordering import conflict

_SET_UP = (marks.METADATA, marks.COMPILATION_RESULT, "tf.ConfigureDistributedTPU", "tf.ShutdownDistributedTPU")
_ALONE_IDENTITIES = ("tf.XlaSharding", marks.SUM, "tf.XlaAllReduce", "tf.AllToAll", "tf.XlaReduceScatter")
_MARKS = ("_tpu_", "_pivot_for_cluster", "_XlaSharding", marks.CLUSTER_NAME, marks.DEVICE_TYPE, marks.OUTSIDE)
_REFUSED = {
    **dict.fromkeys(marks.TRANSFERS, "talks to a host program. Convert the model as it was before the TPU bridge."),
    **dict.fromkeys(
        ("tf.XlaSpmdFullToShardShape", "tf.XlaSpmdShardToFullShape"),
        "has each core compute on a shard of its own. Export the model without manual sharding.",
    ),
}


def to_single_device(module: Op) -> None:
    unwrap_calls(module)
    form_clusters(module, min_replicas=2)  # before inlining, as a call's mark stands for all that it runs
    inline(module)
    for replicate in module.walk(tf_device.REPLICATE):
        _unroll(replicate, module)
    for op in module.walk():
        if op.name in _REFUSED:
            raise op.error(_REFUSED[op.name])
        if marks.FOR_EACH_SHARD in op.attrs:
            raise op.error("runs once for each shard, so its result depends on the cores. Use `outside_compilation`.")
    for op in reversed(list(module.walk())):
        op.attrs = {key: value for key, value in op.attrs.items() if not _is_placement(key, value)}
        if (values := _alone(op)) is not None:
            op.replace_with(values)
        elif op.name in _SET_UP and not any(result.uses for result in op.results):
            op.erase()


def unwrap_calls(module: Op) -> None:
    """A call that chooses a core, or that gathers requests into a batch, becomes a plain one."""
    for op in module.walk("tf.TPUPartitionedCall", "tf.BatchFunction"):
        if op.name == "tf.TPUPartitionedCall":
            op.set_operands(op.operands[:-1])
        op.attrs = {"f": op["f"]}
        op.rename("tf.StatefulPartitionedCall")
    for op in module.walk("tf.TPUOrdinalSelector"):
        if not op.result.uses:
            op.erase()


def _unroll(replicate: Op, module: Op) -> None:
    """Replicas that neither talk nor write what another uses may as well run one after the other."""
    count = tf_device.replicas(replicate)
    for op in replicate.walk(*marks.COLLECTIVES, "tf.CollectiveReduceV2", "tf.CollectiveGatherV2"):
        raise op.error(f"joins {count} replicas, and a converted model runs on one device. Export it with one replica.")
    copies, yielded = [], []
    for replica in range(count):
        body = replicate.body.clone({})
        for op in body.walk(marks.REPLICA_ID):
            op.replace_with([Builder(op).const(replica)])
        copies.append(body.ops[:-1])
        yielded.append(control.splice(body, replicate, tf_device.arguments(replicate, replica)))
        body.terminator.erase()
    replicate.replace_with([value for values in zip(*yielded, strict=True) for value in values])
    effects = SideEffects(module)
    for replica, copy in enumerate(copies):
        ops = [each for op in copy for each in (op, *op.walk()) if not each.regions]
        if user := conflict(effects, (op for earlier in copies[:replica] for op in earlier), ops):
            raise user.error(
                f"uses a variable that {count} replicas share and write. Export the model with one replica."
            )


def _is_placement(key: str, value: object) -> bool:
    return key.startswith(_MARKS) or (key in ("device", "tf.device") and "TPU" in str(value))


def _alone(op: Op) -> Sequence[Value] | None:
    """What an op gives where there is one replica, on one core."""
    if op.name in (tf_device.CLUSTER, tf_device.LAUNCH):
        return control.splice(op.body, op)
    if op.name in _ALONE_IDENTITIES:
        return op.operands[:1]
    if op.name == marks.REPLICA_ID:
        return [Builder(op).const(0)]
    if op.name not in (*marks.PARTITIONED_INPUTS, *marks.PARTITIONED_OUTPUTS):
        return None
    if not (axes := _split_axes(op)):
        return op.operands[:1] * len(op.results)
    if len(axes) > 1 or is_handle(op.operands[0]) or op.attrs.get("is_packed"):
        raise op.error("shards a variable, or a tensor along several axes. Export the model for one core.")
    if op.name in marks.PARTITIONED_INPUTS:
        return [Builder(op).concat(op.operands, axes[0])]
    return Builder(op).op("Split", axes[0], op.operands[0], num_split=len(op.results))


def _split_axes(op: Op) -> list[int]:
    if op.name.endswith("V2"):
        return [axis for axis, parts in enumerate(op["partition_dims"]) if parts > 1]
    return [op["partition_dim"]] if op["partition_dim"] >= 0 else []
