"""What follows quantisation: needless conversions go, and inputs and outputs get their types."""

from __future__ import annotations

from collections.abc import Sequence

from atoll.dialects import quant, tf_saved_model, tfl
from atoll.dialects.quant import Uniform
from atoll.ir import Builder, DType, Op, Rules, UsageError, Value, function_pass, rewrite
from atoll.ir.types import F32, I8, I16, U8

from .integers import parameters_of, quantized
from .kernels import KERNELS, finest_scale

IO_TYPES = {dtype.label: dtype for dtype in (F32, I8, U8, I16)}
RULES, VOLATILE = Rules(), Rules()


@function_pass("tfl-post-quantize")
def post_quantize(function: Op, *, keep_float_io: bool = False) -> None:
    """Drops the conversions that a quantised function does not need, those of its inputs and outputs too."""
    if not keep_float_io:
        _integer_inputs(function, None)
        _integer_outputs(function, None)
    rewrite(function, VOLATILE + RULES, Builder())


@function_pass("tfl-post-quantize-remove-qdq")
def remove_round_trips(function: Op) -> None:
    """Drops each volatile tfl.quantize that is only dequantised again."""
    rewrite(function, VOLATILE, Builder())


@function_pass("tfl-modify-io-nodes")
def modify_io_nodes(function: Op, *, test_io_types: Sequence[str] = ("float32", "float32")) -> None:
    """Makes an entry function take and give integers of these two types, where it would convert floats."""
    if len(test_io_types) != 2 or not set(test_io_types) <= set(IO_TYPES):
        raise UsageError(f"give a type for the inputs and one for the outputs, out of {', '.join(IO_TYPES)}")
    is_exported = "tf.entry_function" in function.attrs or tf_saved_model.EXPORTED_NAMES in function.attrs
    if is_exported or function["sym_name"] == "main":
        for change, name in zip((_integer_inputs, _integer_outputs), test_io_types, strict=True):
            if IO_TYPES[name] is not F32:
                change(function, IO_TYPES[name])


def _integer_inputs(function: Op, storage: DType | None) -> None:
    for arg in function.body.args:
        if arg.dtype is F32 and (op := arg.sole_user) and op.name == "tfl.quantize":
            arg.type = arg.type._replace(dtype=_stored_as(op, parameters_of(op.result), storage).dtype)
            if arg.dtype is op.result.dtype:
                op.replace_with([arg])


def _integer_outputs(function: Op, storage: DType | None) -> None:
    for value in dict.fromkeys(function.body.yielded):
        if value.sole_user and (op := value.made_by("tfl.dequantize")) and quant.uniform(op.operands[0].dtype):
            (x,) = op.operands
            wanted = _stored_as(op, parameters_of(x), storage)
            op.replace_with([x if wanted == parameters_of(x) else quantized(Builder(op), x, wanted)])


def _stored_as(op: Op, uniform: Uniform, storage: DType | None) -> Uniform:
    """The same numbers, with or without a sign."""
    if storage in (None, uniform.storage):
        return uniform
    if {storage, uniform.storage} != {I8, U8}:
        raise op.error(f"has integers of type {uniform.storage.label}, which cannot be given as {storage.label}")
    shift = 128 if storage is U8 else -128
    return uniform._replace(storage=storage, zero_points=tuple(zero + shift for zero in uniform.zero_points))


@VOLATILE.on("tfl.dequantize")
def round_trip(b: Builder, op: Op) -> Value | None:
    """A volatile conversion was only an offer to the op after it."""
    source = op.operands[0].made_by("tfl.quantize")
    if source is None or "volatile" not in source.attrs:
        return None
    (x,) = source.operands
    return tfl.build(b, "dequantize", [x], op.result.type) if quant.uniform(x.dtype) else x


@RULES.on("tfl.quantize")
def requantization(b: Builder, op: Op) -> Value | None:
    """An op that is free to choose its result's scale and zero point can give the second pair at once."""
    (x,) = op.operands
    if x.dtype is op.result.dtype:
        return x
    old, new = quant.uniform(x.dtype), quant.uniform(op.result.dtype)
    if not (old and new and x.op and x.sole_user and old.storage is new.storage and new.axis is None):
        return None
    if x.op.name not in KERNELS or not KERNELS[x.op.name].unit or new.scales[0] < finest_scale(x.op):
        return None
    x.type = x.type._replace(dtype=op.result.dtype)
    return x


@RULES.on("tfl.quantize")
def quantized_bytes(b: Builder, op: Op) -> Value | None:
    """Integers that were cast to floats are requantised as they are. Only signed ones can be widened."""
    cast = op.operands[0].made_by("tfl.dequantize")
    if cast is None or cast.operands[0].op is not None or (old := quant.uniform(cast.operands[0].dtype)) is None:
        return None
    (x,), new = cast.operands, parameters_of(op.result)
    if old.storage is U8 and new != (signed := _stored_as(op, old, I8)):
        x = quantized(b, x, signed)
    return quantized(b, x, new)


@RULES.on("tfl.shape")
def shape_of_integers(b: Builder, op: Op) -> Value | None:
    source = op.operands[0].made_by("tfl.dequantize")
    return tfl.build(b, "shape", source.operands, op.result.type, **op.attrs) if source else None


@RULES.on("tfl.reshape", "tfl.transpose")
def moved_constant(b: Builder, op: Op) -> Value | None:
    source, order = op.operands[0].made_by(tfl.QCONST), op.operands[-1].made_by(*tfl.CONSTANTS)
    if source is None or order is None or not op.result.type.is_static:
        return None
    array = source["value"]
    moved = array.reshape(op.result.shape) if op.name == "tfl.reshape" else array.transpose(order["value"])
    return tfl.stored_constant(b, moved, op.result.dtype)
