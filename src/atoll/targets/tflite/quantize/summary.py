"""What a user is told of a quantised model: its weights, what stayed float, and how far off it is."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping

import numpy as np

from atoll.dialects import quant, tfl
from atoll.formats.tflite.buffers import PACKED_BITS
from atoll.frontends.tflite.lstm import LSTM
from atoll.ir import Array, Op, Value
from atoll.ir.attributes import fingerprint
from atoll.ir.diagnostics import NOWHERE, report
from atoll.ir.pages import byte_bounds

from ..fuse import LAYERS
from .errors import Measurement, OutputError
from .kernels import computing_ops, float_ops, floats, is_real
from .weights import DENSE, LARGE, weights_of

_SHOWN = 3
_REMEDIES = {
    "int8": "Give samples that are like real inputs, or try --max-error, or --quantize int16x8 or dynamic.",
    "int16x8": "Give samples that are like real inputs, or try --max-error, or --quantize dynamic or float16.",
    "int4": "Try --max-error, or --quantize dynamic.",
    "dynamic": "Try --max-error, or --quantize float16.",
    "float16": "Leave the model in float32.",
}


def weight_bytes(module: Op) -> int:
    return sum({_memory_of(op["value"]): _stored_bytes(op) for op in module.walk(*tfl.CONSTANTS)}.values())


def _stored_bytes(constant: Op) -> int:
    array: Array = constant["value"]
    bits, blocks = PACKED_BITS.get(quant.storage(constant.result.dtype).name), quant.blockwise(constant.result.dtype)
    return (array.size * bits // 8 if bits else array.nbytes) + (blocks.scales.nbytes if blocks else 0)


def _memory_of(array: Array) -> Hashable:
    """The same for weights that are shared, also in another shape or transposed."""
    return byte_bounds(array) if isinstance(array, np.ndarray) and array.size >= LARGE else fingerprint(array)


def size(module: Op, mode: str, bytes_before: int) -> list[str]:
    line = f"{mode}: weights take {weight_bytes(module) / 1000:,.1f} kB in place of {bytes_before / 1000:,.1f} kB"
    total = len(computing_ops(module))
    if integer := total - len(float_ops(module)):
        line += f"; {integer} of {total} ops work on integers"
    kinds = ", ".join(f"{count} with {kind} weights" for kind, count in _weight_types(module).most_common())
    return [line, f"layers: {kinds}"] if kinds else [line]


def _weight_types(module: Op) -> Counter[str]:
    """Layers that share their weights count as one."""
    types = {}
    for op in module.walk(*LAYERS, LSTM, "tfl.gather", "tfl.embedding_lookup"):
        weights = weights_of(op)
        weights = widening.operands[0] if (widening := weights.made_by("tfl.dequantize")) else weights
        source = weights.made_by(*tfl.CONSTANTS) if is_real(weights) or weights.dtype.is_float else None
        if source and not _is_incidental(op, source["value"]):
            label = quant.storage(weights.dtype).label
            types[_memory_of(source["value"])] = "int4" if label == "i4" else label
    return Counter(types.values())


def _is_incidental(op: Op, weights: Array) -> bool:
    """A small gather is no embedding, and the product with the offsets of a balanced layer is a part of that layer."""
    if op.name == "tfl.gather":
        return weights.size < LARGE
    user = op.result.sole_user
    is_term = user is not None and user.name == "tfl.add" and all(x.made_by(DENSE) for x in user.operands)
    return is_term and len(weights) == 1


def exceptions(what: str, reasons: Mapping[Op, str]) -> list[str]:
    """A line for each reason. Ask before the ops are rewritten."""
    groups: dict[str, list[Op]] = defaultdict(list)
    for op, reason in reasons.items():
        groups[reason].append(op)
    return [f"{what}: {_kinds(ops)} (first at {_place(ops[0])}): {reason}" for reason, ops in groups.items()]


def errors(measured: Measurement | None) -> list[str]:
    if measured is None:
        return ["the error was not measured: that takes samples, from --calibration"]
    lines = [
        f"error of '{each.name}' in '{each.signature}': {error_of(each)}, "
        f"on {each.samples} sample{'s' * (each.samples > 1)}"
        for each in measured.outputs
    ]
    added: dict[str, float] = {}
    for op in sorted(measured.added, key=lambda op: -measured.added[op]):
        added.setdefault(f"{op.name[4:].upper()} at {_place(op)}", measured.added[op])
    if added and any(each.worst for each in measured.outputs):
        worst = (f"{place} ({error:.2%})" for place, error in list(added.items())[:_SHOWN])
        lines.append(f"most error is added by {', '.join(worst)}")
    return lines


def error_of(output: OutputError) -> str:
    text = f"{output.overall:.2%} {'relative RMS' if output.is_real else 'of its elements differ'}"
    if columns := output.small_columns:
        where = f"{_some(map(str, columns.positions))} of axis {columns.axis}"
        text += f", and {output.of_small_columns:.2%} in its small columns ({where})"
    if output.of_variation:
        text += f", and {output.of_variation:.2%} about the mean of each row"
    return text


def warn_if_far(measured: Measurement, mode: str, limit: float) -> None:
    if (worst := max((each.worst for each in measured.outputs), default=0)) > limit:
        report(NOWHERE, f"the {mode} model is far off the float one, by {worst:.0%}. {_REMEDIES[mode]}", "warning")


def warn_of_blind_spots(module: Op, calibrated: Container[Value]) -> None:
    for branch in module.walk(tfl.IF):
        if any(x not in calibrated for op in branch.walk() if op.operands for x in floats(op.results)):
            report(branch.loc, "no sample took one of its branches, so what follows that may be clipped", "warning")


def _kinds(ops: Iterable[Op]) -> str:
    return _some(f"{count} {name[4:].upper()}" for name, count in Counter(op.name for op in ops).most_common())


def _place(op: Op) -> str:
    return f"'{op.loc.name}'" if op.loc.name else str(op.loc)


def _some(items: Iterable[str]) -> str:
    listed = list(items)
    return ", ".join(listed[:_SHOWN]) + (" and others" if len(listed) > _SHOWN else "")
