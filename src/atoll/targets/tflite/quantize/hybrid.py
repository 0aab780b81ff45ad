"""Integer weights for layers that compute in float. LiteRT's hybrid kernels quantise their input as they run."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from atoll.dialects import tfl
from atoll.frontends.tflite import lstm
from atoll.frontends.tflite.screened import SCREENING
from atoll.ir import Builder, Op, PartialShape, Type, Value
from atoll.ir.types import F32, I8, I32
from atoll.ops.shapes import constant

from ..fuse import LAYERS
from ..screening import MANY_ROWS
from ..select import as_constant_shape, become, indices, shape_of
from . import blocks
from .matrices import Balance
from .parameters import Range, covering
from .precision import Exemptions, Level
from .weights import DENSE, Weights, after, dequantized, is_large, is_lookup, is_table, users_of_weights, weights_of

_WIDE_ROW = 256  # elements, from which a scale and a zero point for each row of a table cost little
_FEW_OUTPUTS = 4  # below which LiteRT's own kernel refuses 4 bits, and a GPU then does not compile the file
_SHORT_TABLE = 4096  # rows, below which a table gains little by 4 bits
_MOST_LOSS = 0.2  # of 4-bit weights, against their mean magnitude. Normal noise loses 0.11.


def quantize_weights(module: Op, weights: Weights, exemptions: Exemptions, bits: int) -> None:
    """Ops that share a matrix get the same form of it, so that the file holds it once."""
    tied = tied_tables(module)
    for users in users_of_weights(module):
        users = [op for op in users if op not in exemptions or exemptions[op].level < Level.FLOAT]
        by_rows = [op for op in users if op.name == DENSE or is_lookup(op)]
        if bits == 8 and by_rows == users and not weights.trained and _split_for_shortlist(users, weights):
            continue
        balance = _balance(by_rows, weights)
        own_bits = 8 if any(op in exemptions for op in by_rows) else bits
        for op in users:
            is_special = op in by_rows and (balance or own_bits == 4)
            if is_special and (matrix := weights.matrix(weights_of(op), own_bits, balance)):
                _use(op, [matrix], balance)
            else:
                _to_8_bits(op, weights, op in tied)


def _split_for_shortlist(users: Sequence[Op], weights: Weights) -> bool:
    """A head that only draws up a shortlist needs just the upper four bits. Its lookups add the lower four."""
    layers = [op for op in users if op.name == DENSE]
    if not layers or not all(SCREENING in op.loc.name for op in layers):
        return False
    for op in users:
        if (found := weights.nibbles(weights_of(op))) is None:
            return False
        _use(op, *found)
    return True


def tied_tables(module: Op) -> set[Op]:
    """The lookups in a matrix like that of some dense layer. With a scale a row, the file holds a tied one once."""
    shapes = {op.operands[1].type.shape for op in module.walk(DENSE)}
    return {op for op in module.walk("tfl.gather") if is_lookup(op) and op.operands[0].shape in shapes}


def unfit_for_4_bits(module: Op, weights: Weights, for_speed: bool) -> dict[Op, str]:
    reasons = {users[0]: _why_8_bits(users, weights, for_speed) for users in users_of_weights(module)}
    return {op: reason for op, reason in reasons.items() if reason}


def _why_8_bits(users: Sequence[Op], weights: Weights, for_speed: bool) -> str | None:
    source, layers = weights_of(users[0]), [op for op in users if op.name == DENSE]
    if len(layers) + sum(map(is_lookup, users)) < len(users):
        return "only dense layers and embeddings have 4-bit kernels"
    count, depth = constant(source).shape
    if depth % blocks.SIZE:
        return f"its inputs are no multiple of {blocks.SIZE}"
    if layers and count < _FEW_OUTPUTS:
        return f"it has fewer than {_FEW_OUTPUTS} outputs"
    if not layers and count < _SHORT_TABLE:
        return "a short table gains little"
    if for_speed and layers and all(_least_size(op.operands[0]) >= MANY_ROWS * depth for op in layers):
        return "it takes many rows at once, where 4 bits are slower (--int4-layers all overrides that)"
    if not weights.loss_in_4_bits(source, _balance(users, weights)) < _MOST_LOSS:
        return "its weights have outliers, beside which the others would be lost"
    return None


def _least_size(x: Value) -> int:
    return math.prod(dim for dim in x.type.shape or () if isinstance(dim, int))


def _balance(users: Sequence[Op], weights: Weights) -> Balance | None:
    shapes = [x.type.shape for op in users if op.name == DENSE for x in (op.operands[0], op.result)]
    return weights.balance(weights_of(users[0])) if shapes and all(shapes) else None


def _to_8_bits(op: Op, weights: Weights, is_tied: bool) -> None:
    source, channels = weights_of(op), LAYERS[op.name][0] if op.name in LAYERS else 0
    axis, rows_have_scales = None if op.name in weights.one_scale else channels, DENSE not in weights.one_scale
    if not np.isfinite(weights.scales(source, axis)).all():
        return
    if op.name == lstm.LSTM:
        _lstm(op, weights)
    elif op.name == DENSE:
        _dense(op, weights.symmetric(source, axis), None)
    elif op.name == "tfl.conv_2d":
        op.set_operand(1, weights.symmetric(source, axis))
    elif op.name in LAYERS:  # XNNPACK has no hybrid form of it, but widens the weights once, as it loads
        op.set_operand(1, dequantized(Builder(op), weights.symmetric(source, axis)))
    elif rows_have_scales and (is_tied or (is_lookup(op) and constant(source).shape[1] >= _WIDE_ROW)):
        _look_up(op, [weights.symmetric(source, 0)], None)
    elif is_tied:
        _gather(op, weights.symmetric(source, None))
    elif is_table(op):
        _gather(op, weights.on(source, covering(Range.of_weights(constant(source)), I8)))


def _use(op: Op, parts: Sequence[Value], balance: Balance | None) -> None:
    if op.name == DENSE:
        _dense(op, parts[0], balance)
    else:
        _look_up(op, parts, balance)


def _dense(op: Op, matrix: Value, balance: Balance | None) -> None:
    b, (x, _, *bias), type = Builder(op), op.operands, op.result.type
    if balance is None:
        op.set_operand(1, matrix)
        op.attrs["asymmetric_quantize_inputs"] = True
        return
    attrs = op.attrs | {tfl.ACTIVATION: "NONE"}
    attrs.pop(tfl.TENSOR, None)
    flat = (
        x if x.shape[-1] == len(balance.gains) else _reshaped(b, x, [-1, len(balance.gains)], (None, matrix.shape[1]))
    )
    scaled = tfl.build(b, "mul", [flat, tfl.constant(b, 1 / balance.gains)], flat.type)
    own = tfl.build(b, DENSE[4:], [scaled, matrix, *bias], type, **attrs | {"asymmetric_quantize_inputs": True})
    operands = [flat, tfl.constant(b, balance.offsets[None]), tfl.no_value(b)]
    common = tfl.build(b, DENSE[4:], operands, Type(F32, (*op.result.shape[:-1], 1)), **attrs)
    activation = op[tfl.ACTIVATION]
    become(op, [own, common], "add")
    op.attrs[tfl.ACTIVATION] = activation


def _look_up(op: Op, tables: Sequence[Value], balance: Balance | None) -> None:
    """GATHER takes one scale for a whole table. EMBEDDING_LOOKUP takes more, but only a vector of 32-bit indices."""
    b, (_, ids), width = Builder(op), op.operands, tables[0].shape[1]
    flat = ids if ids.dtype is I32 else tfl.build(b, "cast", [ids], ids.type._replace(dtype=I32))
    if ids.rank != 1:
        flat = _reshaped(b, flat, [-1], (_least_size(ids) if ids.type.is_static else None,))
    rows, *finer = (
        tfl.build(b, "embedding_lookup", [flat, table], Type(F32, (*flat.shape, width))) for table in tables
    )
    for low in finer:
        low = tfl.build(b, "mul", [low, tfl.constant(b, np.array(1 / 16, np.float32))], low.type)
        rows = tfl.build(b, "add", [rows, low], rows.type)
    if balance:
        rows = tfl.build(b, "mul", [rows, tfl.constant(b, 1 / balance.gains)], rows.type)
        rows = tfl.build(b, "add", [rows, tfl.constant(b, balance.offsets)], rows.type)
    if (dims := as_constant_shape(op.result.type)) is None:
        parts = [shape_of(b, ids), indices(b, [width])]
        shape = tfl.build(b, "concatenation", parts, Type(I32, (op.result.rank,)), axis=0)
    else:
        shape = indices(b, dims)
    become(op, [rows, shape], "reshape")


def _reshaped(b: Builder, x: Value, dims: Sequence[int], shape: PartialShape) -> Value:
    return tfl.build(b, "reshape", [x, indices(b, dims)], Type(x.dtype, shape))


def _lstm(op: Op, weights: Weights) -> None:
    positions = [*range(lstm.INPUT_WEIGHTS.start, lstm.BIASES.start), lstm.BIASES.stop]  # the last is the projection
    positions = [position for position in positions if op.operands[position].type != tfl.NONE]
    if all(is_large(op.operands[position], 0) for position in positions):
        op.set_operands([weights.symmetric(x, None) if i in positions else x for i, x in enumerate(op.operands)])
        op.attrs["asymmetric_quantize_inputs"] = True


def _gather(op: Op, table: Value) -> None:
    users, rows = set(op.result.uses), op.result
    op.set_operand(0, table)
    rows.type, rows.constant = rows.type._replace(dtype=table.dtype), None
    rows.replace_with(dequantized(after(rows), rows), where=users.__contains__)
