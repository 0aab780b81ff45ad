"""Marked ops become a `tf_device.cluster`, and a cluster becomes a function."""

from __future__ import annotations

from collections.abc import Sequence

from atoll.analysis.effects import SideEffects
from atoll.dialects import func, tf_device
from atoll.ir import Builder, Op, module_pass

from ..control_flow.outline import outline, replace_inside, sink_constants
from . import marks
from .marks import REPLICATED_INPUT, REPLICATED_OUTPUT, cluster_of
from .ordering import downstream, gather, upstream


@module_pass("tf-tpu-cluster-formation")
def form_clusters(module: Op, *, min_replicas: int = 1) -> None:
    """Moves the ops of each TPU computation into a cluster, and that into a replicate if it has several replicas.

    A computation of fewer than `min-replicas` stays in line. Either way the ops at its edge go.
    """
    for metadata in list(module.walk(marks.METADATA)):
        if cluster_of(metadata) is None:
            raise metadata.error(f"needs an attribute '{marks.CLUSTER_NAME}' that names its cluster")
        if metadata["padding_map"]:
            raise metadata.error("pads its inputs to maximum shapes. Export the model without `maximum_shapes`.")
        if metadata["num_replicas"] >= min_replicas:
            _form(metadata, SideEffects(module))
    _dissolve_edges(module)


def _form(metadata: Op, effects: SideEffects) -> None:
    block, name, count = metadata.parent, cluster_of(metadata), metadata["num_replicas"]
    assert block is not None
    marked = [op for op in block.ops if cluster_of(op) == name]
    feeding = upstream([op for op in block.ops if op.name != REPLICATED_OUTPUT], marked)
    inputs = [op for op in feeding if op.name == REPLICATED_INPUT]
    members = [op for op in downstream(feeding, marked + inputs) if op.name != REPLICATED_INPUT]
    group = gather(members, effects.predecessors(block))
    for op in group:
        if op.name in (REPLICATED_INPUT, REPLICATED_OUTPUT) or cluster_of(op) not in (name, None):
            raise op.error(f"is no part of the cluster '{name}', but both needs it and is needed by it")
        if op.name == marks.METADATA and op is not metadata:
            raise op.error(f"describes the cluster '{name}' a second time")
    attrs = {key: value for key, value in metadata.attrs.items() if key != "num_replicas" and key[0] != "_"}
    cluster = tf_device.wrap(tf_device.CLUSTER, group, attrs | {marks.CLUSTER_NAME: name, marks.DEVICE_TYPE: "TPU"})
    metadata.erase()
    for op in cluster.walk():
        marks.unmark(op, marks.CLUSTER_NAME, marks.OLD_CLUSTER_NAME, marks.DEVICE_TYPE)
    for op in inputs:
        marks.check_width(op, count)
    if count > 1:
        _replicate(cluster, inputs, count)


def _replicate(cluster: Op, inputs: Sequence[Op], count: int) -> None:
    outputs = [(result.index, user) for result in cluster.results for user in result.uses]
    assert cluster.next is not None
    b = Builder(cluster.next)
    b.loc = cluster.loc
    replicate = tf_device.new_replicate(b, count, tf_device.region_of([cluster], cluster.results))
    args = [tf_device.add_input(replicate, op.operands) for op in inputs]
    for op, arg in zip(inputs, args, strict=True):
        replace_inside(replicate.body, op.result, arg)
    if mirrored := [arg.index for op, arg in zip(inputs, args, strict=True) if op["is_mirrored_variable"]]:
        replicate.attrs[marks.MIRRORED] = sorted(mirrored)
    for index, user in outputs:
        if user.name != REPLICATED_OUTPUT:
            raise user.error(f"uses a value that each of {count} replicas computes, but is no TPUReplicatedOutput")
        marks.check_width(user, count)
        user.replace_with(replicate.results[index * count : (index + 1) * count])


def _dissolve_edges(module: Op) -> None:
    """What is left of them passes values on: of a lone replica, or past the cluster."""
    for op in module.walk(REPLICATED_OUTPUT):
        given = (op.operands[0].made_by(REPLICATED_INPUT) or op).operands
        if len(given) > 1:
            marks.check_width(op, len(given))
        op.replace_with([given[result.index % len(given)] for result in op.results])
    for op in module.walk(REPLICATED_INPUT):
        if len(op.operands) > 1 and op.result.uses:
            raise op.error("has a value for each of several replicas, but feeds no cluster that has so many")
        op.replace_with(op.operands[:1])


@module_pass("tf-device-cluster-outlining")
def outline_clusters(module: Op) -> None:
    """Makes a function of each cluster, which a `tf_device.cluster_func` runs."""
    symbols = func.SymbolTable(module)
    for function in func.functions(module):
        for cluster in function.walk(tf_device.CLUSTER):
            sink_constants(cluster)
            captures = cluster.captures()
            attrs = cluster.attrs | {"func": outline(symbols, cluster.body, f"{function['sym_name']}_device", captures)}
            types = [result.type for result in cluster.results]
            cluster.replace_with(Builder(cluster).create(tf_device.CLUSTER_FUNC, captures, types, attrs).results)
