"""An op that only passes a value on runs on the TPU core that holds the value."""

from __future__ import annotations

from atoll.dialects import func
from atoll.dialects import tf_executor as executor
from atoll.ir import Op, Value, function_pass

_FOLLOWERS = (
    "tf.Identity", "tf.IdentityN", "tf.Shape", executor.ENTER, executor.EXIT, executor.MERGE, executor.SWITCH,
)  # fmt: skip


@function_pass("tf-tpu-device-propagation")
def propagate_devices(function: Op) -> None:
    """Places identities, shapes, TensorFlow 1 control flow and results on the TPU core of their operands."""
    graph, *rest = function.body.ops
    if graph.name != executor.GRAPH or rest != [function.body.last] or function.body.followers:
        return
    if function.body.yielded != graph.results:
        return
    args = zip(function.body.args, func.arg_attrs(function), strict=True)
    cores = {arg: attrs["tf.device"] for arg, attrs in args if _is_core(attrs.get("tf.device", ""))}
    while _sweep(graph, cores):
        pass
    function.attrs["res_attrs"] = [
        attrs | {"tf.device": cores[value]} if value in cores and not attrs.get("tf.device") else attrs
        for value, attrs in zip(graph.body.yielded, func.result_attrs(function), strict=False)
    ]


def _is_core(device: str) -> bool:
    return "TPU:" in device


def _device(op: Op) -> str:
    return str(op.attrs.get("device", ""))


def _sweep(graph: Op, cores: dict[Value, str]) -> bool:
    """Tells whether a back edge was placed, so that another sweep may learn more."""
    again = False
    for op in graph.walk():
        if op.name == executor.YIELD and op.owner is not None:
            cores |= {new: cores[old] for new, old in zip(op.owner.results, op.operands, strict=False) if old in cores}
        elif op.name == executor.SINK and (source := op.operands[0].op):
            if op.operands[1] in cores and not _device(op) and not _device(source):
                op.attrs["device"] = source.attrs["device"] = cores[op.operands[1]]
                again = True
        elif op.name in _FOLLOWERS and not _device(op):
            # A loop's condition serves the Switch of each carried value, wherever that is.
            found = {cores.get(v) for v in executor.data(op.operands) if not v.made_by(executor.LOOP_COND)}
            if len(found) == 1 and (core := found.pop()):
                op.attrs["device"] = core
        if _is_core(_device(op)) and (op.name != executor.SOURCE or _device(executor.sink_of(op)) == _device(op)):
            cores |= dict.fromkeys(executor.data(op.results), _device(op))
    return again
