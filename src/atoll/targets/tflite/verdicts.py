"""Whether each runtime runs a module of builtins, whichever converter made it, and what stands in the way."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from atoll.dialects import quant, tf_saved_model, tfl
from atoll.formats.tflite import releases
from atoll.frontends.tflite.equivalents import EQUIVALENTS
from atoll.frontends.tflite.lstm import LSTM
from atoll.ir import Op, Value
from atoll.ir import types as t
from atoll.ir.diagnostics import NOWHERE, report

from ..target import Verdict
from . import micro
from .gpu import faults, support
from .min_runtime import describe
from .subgraphs import dynamic_ops

_STOCK_CUSTOM_OPS = ("TFLite_Detection_PostProcess", "AudioSpectrogram", "Mfcc", "NumericVerify")
_MAX_LINES, _MAX_NAMES = 8, 2
# What TFLite Micro has beyond the builtins in `micro.KERNELS`, which are those that atoll selects for it.
_MORE_ON_MICRO = (
    "add_n", "broadcast_args", "call_once", "dequantize", "embedding_lookup", "expand_dims", "fill", "floor_div",
    "fully_connected", "if", "l2_normalization", "l2_pool_2d", "pad", "quantize", "shape", "split_v", "squeeze", "svdf",
    "unidirectional_sequence_lstm", "var_handle", "while", "zeros_like",
)  # fmt: skip
_MICRO_TYPES = {
    f"tfl.{EQUIVALENTS[name].name}": kernel.dtypes for name, kernel in micro.KERNELS.items() if name in EQUIVALENTS
}
_WEIGHTED = ("tfl.fully_connected", "tfl.conv_2d", "tfl.depthwise_conv_2d", "tfl.batch_matmul", LSTM)


def on_cpu(module: Op) -> Verdict:
    if missing := {op: "stock LiteRT lacks this custom op" for op in _operators(module) if _is_foreign(op)}:
        return Verdict("no", obstacles=_lines(missing))
    return Verdict("yes", describe(*releases.newest_op(module)))


def on_gpu(module: Op) -> Verdict:
    if (cpu := on_cpu(module)).runs == "no":
        return cpu
    if dynamic := dict.fromkeys(faults.sized_late(module), "its shape is known only as it runs"):
        return Verdict("no", "it compiles only fixed shapes", _lines(dynamic))
    ops = list(_operators(module))
    declined = {op: reason for op in ops if (reason := support.obstacle(op))}
    if wrong := faults.faults(module):
        return Verdict("wrongly", "it takes these ops, and may get them wrong", _lines(wrong))
    if declined:
        return Verdict("in part", f"it leaves {len(declined)} of {len(ops)} ops to the CPU", _lines(declined))
    return Verdict("yes", "whole")


def on_micro(module: Op) -> Verdict:
    lacking = {op: reason for op in _operators(module) if (reason := _lacks_on_micro(op))}
    lacking |= dict.fromkeys(dynamic_ops(module), "its shape is known only as it runs")
    if lacking:
        return Verdict("no", obstacles=_lines(lacking))
    inputs = (x for function in tf_saved_model.signatures(module).values() for x in function.body.args)
    return Verdict("yes", "" if all(x.type.is_static for x in inputs) else "at the shapes that the file stores")


JUDGES = {"litert": on_cpu, "gpu": on_gpu, "micro": on_micro}


def report_gpu(module: Op) -> None:
    verdict = on_gpu(module)
    head = {"yes": "Runs whole on the GPU", "in part": "Runs on the GPU in part", "no": "Does not run on the GPU"}
    detail = "" if verdict.runs == "yes" else f": {verdict.detail}"
    for line in (head.get(verdict.runs, "Is not safe on the GPU") + detail, *(f"  {x}" for x in verdict.obstacles)):
        report(NOWHERE, line)


def _operators(module: Op) -> Iterator[Op]:
    return (op for op in module.walk() if tfl.builtin(op.name))


def _is_foreign(op: Op) -> bool:
    return op.name == "tfl.custom" and op["custom_code"] not in _STOCK_CUSTOM_OPS


def _lacks_on_micro(op: Op) -> str | None:
    if op.name == "tfl.custom":
        return None if op["custom_code"] == _STOCK_CUSTOM_OPS[0] else "it has no such op"
    if op.name not in _MICRO_TYPES and op.name[4:] not in _MORE_ON_MICRO:
        return "it has no such op"
    if op.name in _WEIGHTED and op.results[0].dtype is t.F32 and any(map(_is_quantized, op.operands)):
        return "it has no kernel for float data with integer weights"
    if op.name == "tfl.dequantize" and op.operands[0].dtype is t.F16:
        return "it has no float16"
    data = [x.dtype for x in op.operands if not tfl.is_constant(x) and x.type.is_tensor and not _is_quantized(x)]
    taken = _MICRO_TYPES.get(op.name)
    odd = [dtype for dtype in data if taken and dtype not in (*taken, t.I32, t.BOOL, t.RESOURCE)]
    return f"it has no {odd[0].label} kernel" if odd else None


def _is_quantized(value: Value) -> bool:
    return quant.uniform(value.dtype) is not None


def _lines(reasons: Mapping[Op, str]) -> list[str]:
    """A line for each builtin and reason, with the first layers that it holds for."""
    layers: dict[tuple[str, str], list[str]] = defaultdict(list)
    for op, reason in reasons.items():
        layers[op.attrs.get("custom_code", op.name[4:].upper()), reason].append(op.loc.name)
    lines = []
    for (builtin, reason), names in layers.items():
        shown = [f"'{name}'" for name in dict.fromkeys(names) if name][:_MAX_NAMES]
        more = f" and {len(names) - len(shown)} more" if shown and len(names) > len(shown) else ""
        lines.append(f"{builtin}{' at ' if shown else ''}{', '.join(shown)}{more}: {reason}")
    hidden = len(lines) - _MAX_LINES
    return [*lines[:_MAX_LINES], f"and {hidden} more kinds"] if hidden > 0 else lines
