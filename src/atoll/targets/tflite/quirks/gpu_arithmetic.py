"""What LiteRT's GPU accelerator gets wrong in elementwise ops.

It keeps each tensor as batch, height, width and channels, with the channels in lanes of four. A tensor of lower rank
has its first axis in the batch, but a float constant has it as broadcasting would.
"""

from __future__ import annotations

import numpy as np

from atoll.analysis.rounding import last_bit_counts
from atoll.dialects import tfl
from atoll.ir import Dim, Op, PartialShape, Type, Value
from atoll.ir.types import BOOL, F32, I32
from atoll.ops import Builder, shapes

from ..select import indices, with_unit_axes
from . import Quirk, is_above_zero
from .lifting import BARRIER, GPU_RANK, behind_barrier, on_four_axes, on_the_cpu, result_behind_barrier

LANES = 4
_COMMUTATIVE = ("add", "mul", "maximum", "minimum", "equal", "not_equal", "squared_difference")
_ORDERED = ("sub", "div", "floor_div", "floor_mod", "pow", "atan2", "less", "less_equal", "greater", "greater_equal")
BINARY = tuple(f"tfl.{name}" for name in (*_COMMUTATIVE, *_ORDERED, "right_shift", "logical_and", "logical_or"))
DIVISIONS = ("tfl.div", "tfl.floor_div", "tfl.floor_mod")
# These work on all the lanes of a channel, and count on zeros in those that hold no data.
_OVER_LANES = frozenset(
    f"tfl.{name}"
    for name in ("conv_2d", "fully_connected", "batch_matmul", "transpose_conv", "sum", "mean", "reduce_prod")
)
_NEVER_NEGATIVE = (*_OVER_LANES, *(f"tfl.{name}" for name in ("abs", "square", "relu", "exp", "logistic", "reshape")))
_SIGN_RESTORED = "_sign_restored"


def as_stored(shape: PartialShape) -> PartialShape:
    return (*shape[:1], *shapes.pad_rank(shape[1:], GPU_RANK - len(shape[:1])))


def may_be_one(dim: Dim | None) -> bool:
    return dim == 1 or not isinstance(dim, int)


def _is_aligned(stored: PartialShape, operand: Value, result: Value) -> bool:
    return stored == as_stored(shapes.pad_rank(operand.shape, result.rank))


def _varying_and_constant(op: Op) -> tuple[Value, Value] | None:
    """The operands of a binary op that the accelerator takes, where just one is a constant."""
    first, second = op.operands
    if tfl.is_constant(first) == tfl.is_constant(second) or op.result.rank > GPU_RANK:
        return None
    if first.dtype not in (I32, BOOL) and not tfl.is_real(first.dtype):
        return None
    return (second, first) if tfl.is_constant(first) else (first, second)


def _misplaces_constant(op: Op) -> bool:
    if (operands := _varying_and_constant(op)) is None:
        return False
    x, constant = operands
    stored = shapes.pad_rank(constant.shape, GPU_RANK) if tfl.is_real(x.dtype) else as_stored(constant.shape)
    return not (_is_aligned(stored, constant, op.result) and _is_aligned(as_stored(x.shape), x, op.result))


def _takes_batch_from_constant(op: Op) -> bool:
    if (operands := _varying_and_constant(op)) is None or op.result.rank != GPU_RANK:
        return False
    batch, given = (shapes.pad_rank(x.shape, GPU_RANK)[0] for x in operands)
    return may_be_one(batch) and given != 1


def _with_tiled_batch(b: Builder, op: Op) -> Value | list[Value]:
    x = next(operand for operand in op.operands if not tfl.is_constant(operand))
    if x.rank == GPU_RANK and x.shape[0] != 1:
        return on_the_cpu(b, op)
    batch, image = op.result.shape[0], with_unit_axes(b, x, shapes.pad_rank(x.shape, GPU_RANK))
    tiled = tfl.build(b, "tile", [image, indices(b, [batch, 1, 1, 1])], Type(x.dtype, (batch, *image.shape[1:])))
    return _with_operand(b, op, x, tiled)


def _with_operand(b: Builder, op: Op, old: Value, new: Value) -> Value:
    return b.create(op.name, [new if x is old else x for x in op.operands], [op.result.type], op.attrs).result


def _misreads_integers(op: Op) -> bool:
    if op.operands[0].dtype is not I32 or (operands := _varying_and_constant(op)) is None:
        return False
    constant = shapes.constant(operands[1])
    if constant.size == 1:
        return bool(constant.astype(np.float32).item() != constant.item())
    return operands[1] is op.operands[0] and op.name[4:] not in _COMMUTATIVE


def _with_computed_constant(b: Builder, op: Op) -> Value:
    """Adds the constant to zeros, and a number in two parts that a float holds exactly."""
    constant, x = sorted(op.operands, key=lambda operand: operand.constant is None)
    array = shapes.constant(constant)
    computed = tfl.build(b, "mul", [x, indices(b, 0)], x.type)
    for part in (array & ~0xFFFF, array & 0xFFFF) if array.size == 1 else (array,):
        computed = tfl.build(b, "add", [computed, indices(b, part)], Type(I32, op.result.shape))
    return _with_operand(b, op, constant, computed)


def _later_part(op: Op) -> Value | None:
    """A part of a split, where the other operand comes of its first part. The accelerator fuses that into the split."""
    for part, other in (op.operands, op.operands[::-1]):
        if part.index and part.op is not None and part.rank <= GPU_RANK:
            while other.op is not part.op and (source := _only_input(other)):
                other = source
            if (other.op is part.op and other.index < part.index) or _comes_of(other, part.op.results[0]):
                return part
    return None


def _comes_of(value: Value, source: Value) -> bool:
    """By ops that may be elementwise, of one operand or two."""
    seen, pending = {value}, [value]
    while pending and source not in seen:
        y = pending.pop()
        inputs = binary.operands if (binary := y.made_by(*BINARY)) else [_only_input(y)]
        found = {x for x in inputs if x is not None and x.type.shape == y.type.shape} - seen
        seen |= found
        pending += found
    return source in seen


def _only_input(value: Value) -> Value | None:
    """Of an op that may be elementwise."""
    inputs = [x for x in value.op.operands if not tfl.is_constant(x)] if value.op else []
    return inputs[0] if len(inputs) == 1 and inputs[0].type.shape == value.type.shape else None


def _with_part_behind_barrier(b: Builder, op: Op) -> Value | None:
    part = _later_part(op)
    return part and _with_operand(b, op, part, behind_barrier(b, part))


def _misplaces_condition(op: Op) -> bool:
    condition, result = op.operands[0], op.result
    return result.rank <= GPU_RANK and not _is_aligned(as_stored(condition.shape), condition, result)


def _spreads_nan(op: Op) -> bool:
    return not is_above_zero(op.operands[1]) and lanes_reach_a_sum(op)


def lanes_reach_a_sum(op: Op) -> bool:
    """An unused lane holds 0, so its quotient is NaN or infinite. Then 0 times that spoils a sum."""
    result, divisor = op.result, op.operands[-1]
    if result.dtype is not F32 or result.rank > GPU_RANK:
        return False
    channels = as_stored(result.shape)[-1]
    if isinstance(channels, int) and channels % LANES == 0:
        return False
    if as_stored(divisor.shape)[-1] != channels and shapes.pad_rank(divisor.shape, 1 + divisor.rank)[-1] == 1:
        return False  # it is broadcast to every lane
    if tfl.is_constant(divisor) and shapes.size(divisor) == 1:
        return False
    seen, pending = {result}, [result]
    while pending:
        for user in (each for each in pending.pop().uses if BARRIER not in each.attrs):
            if user.name in _OVER_LANES or user.attrs.get("depth_multiplier", 1) > 1:
                return True
            on_gpu = (y for y in user.results if y.dtype is F32 and y.rank <= GPU_RANK)
            same_lanes = {y for y in on_gpu if as_stored(y.shape)[-1] == channels} - seen
            seen |= same_lanes
            pending += same_lanes
    return False


def _is_never_negative(x: Value) -> bool:
    """In its unused lanes."""
    if x.op is None or x.made_by(*_NEVER_NEGATIVE) or is_above_zero(x):
        return True
    if product := x.made_by("tfl.mul"):
        return product.operands[0] is product.operands[1]
    return x.op.name == "tfl.add" and all(y.shape == x.shape and _is_never_negative(y) for y in x.op.operands)


def _leaves_its_domain(op: Op) -> bool:
    is_safe = _is_never_negative if op.name == "tfl.sqrt" else is_above_zero
    return not is_safe(op.operands[0]) and lanes_reach_a_sum(op)


def _with_clear_lanes(b: Builder, op: Op) -> Value:
    x, divisor = op.operands
    has_reciprocal = divisor.constant is not None and (abs(divisor.constant) > 1e-30).all()
    if op.name == "tfl.div" and has_reciprocal and not last_bit_counts(b, op.result):
        reciprocal = tfl.constant(b, 1 / shapes.constant(divisor))
        return tfl.build(b, "mul", [x, reciprocal], op.result.type, **op.attrs)
    return result_behind_barrier(b, op)


def _with_computed_base(b: Builder, op: Op) -> Value:
    base, exponent = op.operands
    at_least = tfl.build(b, "maximum", [exponent, base], op.result.type)
    return _with_operand(b, op, base, tfl.build(b, "minimum", [at_least, base], op.result.type))


def _may_be_odd_power_of_negative(op: Op) -> bool:
    base, exponent = op.operands
    if base.dtype is not F32 or _SIGN_RESTORED in op.attrs or base.made_by("tf.Abs", "tf.Relu", "tf.Exp", "tf.Square"):
        return False
    may_be_negative = base.constant is None or (base.constant < 0).any()
    return bool(may_be_negative and (exponent.constant is None or (exponent.constant % 2 == 1).any()))


def _with_sign_restored(b: Builder, op: Op) -> Value:
    base, exponent = op.operands
    (power,) = b.like(op, op.operands, **{_SIGN_RESTORED: True})
    return b.where((base < 0) & b.Equal(exponent % 2, 1), -b.Abs(power), power)


def _may_wrap_around(op: Op) -> bool:
    source, target = op.operands[0].dtype, op.result.dtype
    if not (source.is_integer and target.is_integer) or max(source.numpy.itemsize, 2 * target.numpy.itemsize) > 4:
        return False
    return op.result.rank <= GPU_RANK and not np.can_cast(source.numpy, target.numpy)


ROWS = [
    Quirk(
        "constant of another layout", BINARY, "a constant is broadcast along the wrong axes",
        _misplaces_constant, on_four_axes,
    ),
    Quirk(
        "batch from a constant", BINARY, "a constant cannot broadcast the batch",
        _takes_batch_from_constant, _with_tiled_batch,
    ),
    Quirk(
        "integer constant", BINARY, "an integer is rounded to a float, or a constant is taken for the second operand",
        _misreads_integers, _with_computed_constant,
    ),
    Quirk(
        "two parts of a split", BINARY, "one part is taken for the other",
        lambda op: _later_part(op) is not None, _with_part_behind_barrier,
    ),
    Quirk(
        "condition of lower rank", ("tfl.select_v2",), "the condition is broadcast along the wrong axes",
        _misplaces_condition, on_four_axes,
    ),
    Quirk(
        "division in unused lanes", DIVISIONS, "the next layer or sum gives NaN",
        _spreads_nan, _with_clear_lanes,
    ),
    Quirk(
        "root in unused lanes", ("tfl.sqrt", "tfl.rsqrt", "tfl.log"), "the next layer or sum gives NaN",
        _leaves_its_domain, result_behind_barrier,
    ),
    Quirk(
        "odd power", ("tf.Pow",), "the sign of the base is lost",
        _may_be_odd_power_of_negative, _with_sign_restored,
    ),
    Quirk(
        "constant base", ("tfl.pow",), "it is taken for the exponent",
        lambda op: op.result.dtype is F32 and tfl.is_constant(op.operands[0]), _with_computed_base,
    ),
    Quirk(
        "narrowing cast", ("tfl.cast",), "an integer keeps all its 32 bits",
        _may_wrap_around, on_the_cpu,
    ),
    Quirk(
        "steep leaky ReLU", ("tfl.leaky_relu",), "the slope is clamped between 0 and 1",
        lambda op: not 0 <= op["alpha"] <= 1 and op.result.rank <= GPU_RANK, on_the_cpu,
    ),
]  # fmt: skip
