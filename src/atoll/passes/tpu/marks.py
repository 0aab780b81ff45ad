"""How a graph from `tpu.rewrite` says what runs where: by attributes, and by ops at the edge of a cluster."""

from __future__ import annotations

from atoll.ir import Op, Value

METADATA, COMPILATION_RESULT = "tf.TPUReplicateMetadata", "tf.TPUCompilationResult"
REPLICATED_INPUT, REPLICATED_OUTPUT = "tf.TPUReplicatedInput", "tf.TPUReplicatedOutput"
PARTITIONED_INPUTS = ("tf.TPUPartitionedInput", "tf.TPUPartitionedInputV2")
PARTITIONED_OUTPUTS = ("tf.TPUPartitionedOutput", "tf.TPUPartitionedOutputV2")
INPUTS, OUTPUTS = (REPLICATED_INPUT, *PARTITIONED_INPUTS), (REPLICATED_OUTPUT, *PARTITIONED_OUTPUTS)
HOST_COMPUTE, SEND_TO_HOST, RECV_FROM_HOST = "tf._XlaHostComputeMlir", "tf.XlaSendToHost", "tf.XlaRecvFromHost"
TRANSFERS = (HOST_COMPUTE, SEND_TO_HOST, RECV_FROM_HOST)
SUM, REPLICA_ID = "tf.CrossReplicaSum", "tf.XlaReplicaId"
COLLECTIVES = (SUM, "tf.AllToAll", "tf.CollectivePermute", "tf.XlaAllReduce", "tf.XlaReduceScatter")

CLUSTER_NAME, OLD_CLUSTER_NAME = "_replication_info", "_tpu_replicate"
DEVICE_TYPE, STATUS_OF = "_xla_compile_device_type", "_tpu_compilation_status"
OUTSIDE, FOR_EACH_SHARD = "_xla_outside_compilation", "_xla_map_outside_compilation"
MIRRORED = "_mirrored_variable_indices"  # on a replicate: the inputs that hold the same value on each replica


def cluster_of(op: Op) -> str | None:
    """TensorFlow 1's loops and branches bear no mark once they are ops with regions, but what is in them does."""
    marked = [op] if any(op.walk(METADATA)) else [op, *op.walk()]
    return next((each[key] for each in marked for key in (CLUSTER_NAME, OLD_CLUSTER_NAME) if each.attrs.get(key)), None)


def unmark(op: Op, *names: str) -> None:
    for name in names:
        op.attrs.pop(name, None)


def is_xla_type(value: Value) -> bool:
    """Whether it can pass between a host and a device."""
    return value.dtype.kind not in ("string", "resource", "variant", "opaque")


def check_width(op: Op, count: int, of: str = "replicas") -> None:
    """An op at the edge of a cluster has a value for each replica or core, unless it packs them in one."""
    found = len(op.operands if op.name in INPUTS else op.results)
    if op.attrs.get("is_packed") and found != 1:
        raise op.error(f"is packed, so it must have one input, not {found}")
    if not op.attrs.get("is_packed") and found != count:
        raise op.error(f"has {found} values for {count} {of}")
