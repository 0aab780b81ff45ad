"""What LiteRT's GPU accelerator takes and then gets wrong, or crashes on. Any file may end up there."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from atoll.dialects import resources, tfl
from atoll.formats.tflite.versions import LEAST_VERSION
from atoll.ir import Op, Rules, Type, Value
from atoll.ir.types import I64
from atoll.ops import Builder, shapes

from ..select import indices, with_unit_axes
from . import Quirk, Quirks, gpu_arithmetic, gpu_fusions, gpu_quantized, gpu_reductions
from .gpu_arithmetic import LANES, may_be_one
from .gpu_fusions import CONVOLUTIONS, PADS
from .lifting import DECLINED, GPU_RANK, highest_rank, in_declined_version, on_four_axes, on_the_cpu


def _taken(condition: Callable[[Op], bool]) -> Callable[[Op], bool]:
    """A fault shows only in a rank and a version that the accelerator takes."""

    def holds(op: Op) -> bool:
        is_declined = op.attrs.get(LEAST_VERSION, 1) >= DECLINED.get(op.name, 99)
        return not is_declined and highest_rank(op) <= GPU_RANK and condition(op)

    return holds


def _updates_first_axis(op: Op) -> bool:
    x, update, start = op.operands
    return not tfl.is_constant(start) and x.rank < GPU_RANK and update.shape[0] != x.shape[0]


def _updates_constant(op: Op) -> bool:
    x, update, start = op.operands
    return not tfl.is_constant(start) and (tfl.is_constant(x) or tfl.is_constant(update))


def _is_special_sum(op: Op) -> bool:
    x, axis = op.operands
    if axis.constant is None or not tfl.is_real(x.dtype):
        return False
    is_over_batch = x.rank == GPU_RANK and shapes.axis_of(axis, x.rank) == 0
    return bool(op["exclusive"] or op["reverse"] or (is_over_batch and may_be_one(x.shape[0])))


def _sums_along_wrong_axis(op: Op) -> bool:
    x, axis = op.operands
    if axis.constant is None or not tfl.is_real(x.dtype):
        return False
    return shapes.integer(axis) < 0 or (shapes.integer(axis) == 0 and x.rank < GPU_RANK)


def _pads_wrongly(op: Op) -> bool:
    """Integers in any form, and a batch of one."""
    x, paddings = op.operands[:2]
    if paddings.constant is None or x.rank < 3 or x.dtype is I64:
        return False
    grows_batch = x.rank == GPU_RANK and bool(paddings.constant[0].any())
    return not tfl.is_real(x.dtype) or (grows_batch and may_be_one(x.shape[0]))


def _pads_rank_three(op: Op) -> bool:
    x, paddings = op.operands[:2]
    return x.rank == 3 and paddings.constant is not None and (x.shape[0] != 1 or bool(paddings.constant[0].any()))


def _padded_as_image(b: Builder, op: Op) -> Value | list[Value]:
    """With a height of 1, as the convolution that often follows takes it."""
    x, paddings, *fill = op.operands
    amounts, (batch, *rest) = shapes.constant(paddings), op.result.shape
    if amounts[0].any():
        return on_four_axes(b, op)
    image = with_unit_axes(b, x, (x.shape[0], 1, *x.shape[1:]))
    operands = [image, indices(b, np.insert(amounts, 1, 0, 0)), *fill]
    padded = b.create(op.name, operands, [Type(x.dtype, (batch, 1, *rest))], op.attrs).result
    return with_unit_axes(b, padded, op.result.shape)


def _reverses_lanes(op: Op) -> bool:
    x, axes = op.operands
    if x.rank < 2 or axes.constant is None or shapes.axes_of(axes, x.rank) != (x.rank - 1,):
        return False
    return isinstance(channels := x.shape[-1], int) and channels > LANES and channels % LANES != 0


def _reversed_by_gather(b: Builder, op: Op) -> Value:
    x = op.operands[0]
    backwards = indices(b, np.arange(shapes.static(x.shape[-1]))[::-1])
    return tfl.build(b, "gather", [x, backwards], x.type, axis=x.rank - 1)


def _is_odd_one_hot(op: Op) -> bool:
    indices, _, *values = op.operands
    if not tfl.is_real(op.result.dtype):
        return False
    return (
        tfl.is_constant(indices)
        or not all(map(tfl.is_constant, values))
        or (indices.rank in (0, 3) or op["axis"] not in (-1, indices.rank))
    )


def _has_odd_filter(op: Op) -> bool:
    x, weights = op.operands[:2]
    if op.name == "tfl.conv_2d":
        return not tfl.is_constant(weights) and x.shape[-1] != weights.shape[-1]
    return op["depth_multiplier"] > 1 and (not tfl.is_constant(weights) or weights.shape[1:3] == (1, 1))


def _cropped_rows(op: Op) -> list[tuple[int, int]] | None:
    """How many rows and columns a transposed convolution drops at the start: rightly, and on the accelerator."""
    _, weights, x = op.operands[:3]
    sizes = (*x.shape[1:3], *op.result.shape[1:3])
    if not shapes.is_fixed(sizes):
        return None
    inner, outer, window = (np.array(dims[1:3]) for dims in (x.shape, op.result.shape, weights.shape))
    strides = np.array([op["stride_h"], op["stride_w"]])
    right = np.maximum((inner - 1) * strides + window - outer, 0) // 2
    taken = np.maximum(window - 1 - (inner - 1) % strides, 0) // 2
    return list(zip(right.tolist(), taken.tolist(), strict=True))


def _crops_wrongly(op: Op) -> bool:
    if op["padding"] != "SAME" or max(op["stride_h"], op["stride_w"]) == 1:
        return False
    cropped = _cropped_rows(op)
    return cropped is None or any(right != taken for right, taken in cropped)


def _cropped_afterwards(b: Builder, op: Op) -> Value | list[Value]:
    if (cropped := _cropped_rows(op)) is None or not op.result.type.is_static:
        return in_declined_version(b, op)
    _, weights, x = op.operands[:3]
    shape = list(map(shapes.static, op.result.shape))
    whole = shape.copy()
    for axis, stride in ((1, op["stride_h"]), (2, op["stride_w"])):
        whole[axis] = max((shapes.static(x.shape[axis]) - 1) * stride + shapes.static(weights.shape[axis]), shape[axis])
    operands = [indices(b, whole), *op.operands[1:]]
    uncropped = b.create(op.name, operands, [Type(x.dtype, (*whole,))], op.attrs | {"padding": "VALID"}).result
    start = [0, *(right for right, _ in cropped), 0]
    return tfl.build(b, "slice", [uncropped, indices(b, start), indices(b, shape)], op.result.type)


def _slopes_by_position(op: Op) -> bool:
    x, slopes = op.operands
    if tfl.is_constant(x) or x.type.plain.shape != op.result.type.plain.shape:
        return True
    if x.rank != GPU_RANK or slopes.rank < 3 or may_be_one(x.shape[0]):
        return False
    return all(
        dim == given or not isinstance(dim, int) for dim, given in zip(x.shape[1:], slopes.shape[-3:], strict=True)
    )


def _prelu_in_steps(b: Builder, op: Op) -> Value:
    x, slopes = op.operands
    below = tfl.build(b, "minimum", [x, tfl.constant(b, np.array(0, np.float32))], x.type)
    parts = [tfl.build(b, "relu", [x], x.type), tfl.build(b, "mul", [below, slopes], op.result.type)]
    return tfl.build(b, "add", parts, op.result.type)


def _holds_a_scalar(op: Op) -> bool:
    """A result that claims to be a scalar gets its shape only as the op runs."""
    held = resources.held_type(op.operands[0])
    return held is not None and held.shape == () and (*op.operands, *op.results)[1].rank == 0


def _held_as_vector(b: Builder, op: Op) -> Value | list[Value]:
    if op.results:
        return with_unit_axes(b, tfl.build(b, "read_variable", op.operands, Type(op.result.dtype, (1,))), ())
    op.set_operand(1, with_unit_axes(b, op.operands[1], (1,)))
    return op.results


_SCALAR_VARIABLE = Quirk(
    "scalar variable", ("tfl.read_variable", "tfl.assign_variable"), "it does not compile",
    _holds_a_scalar, _held_as_vector,
)  # fmt: skip
_ROWS = [
    Quirk(
        "update of a constant", ("tfl.dynamic_update_slice",), "it crashes",
        _updates_constant, on_the_cpu,
    ),
    Quirk(
        "update along the first axis", ("tfl.dynamic_update_slice",), "below rank 4, it writes at the wrong place",
        _updates_first_axis, on_four_axes,
    ),
    Quirk(
        "exclusive or reversed sum", ("tfl.cumsum",), "`exclusive`, `reverse` and a batch of one go wrong",
        _is_special_sum, on_the_cpu,
    ),
    Quirk(
        "axis of a running sum", ("tfl.cumsum",), "a negative axis, or the first below rank 4, is misread",
        _sums_along_wrong_axis, on_four_axes,
    ),
    Quirk(
        "padded batch or integers", PADS, "integers, and a batch of one, are padded wrongly",
        _pads_wrongly, on_the_cpu,
    ),
    Quirk(
        "padding of rank 3", PADS, "the first axis is shifted by one",
        _pads_rank_three, _padded_as_image,
    ),
    Quirk(
        "reversed channels", ("tfl.reverse_v2",), "channels are lost, unless they fill their lanes",
        _reverses_lanes, _reversed_by_gather,
    ),
    Quirk(
        "softmax of a vector", ("tfl.softmax",), "each element is normalised alone",
        lambda op: op.result.rank == 1, on_four_axes,
    ),
    Quirk(
        "gather by batch", ("tfl.gather",), "`batch_dims` is ignored",
        lambda op: op["batch_dims"] != 0 and op.operands[1].rank == 1, on_the_cpu,
    ),
    Quirk(
        "one-hot layout", ("tfl.one_hot",), "only the last axis of a computed vector or matrix is encoded rightly",
        _is_odd_one_hot, on_the_cpu,
    ),
    Quirk(
        "position of the largest", ("tfl.arg_max",), "a tie, or a row that is all masked, gives another position",
        lambda op: op.result.dtype is not I64 and op.operands[1].constant is not None, on_the_cpu,
    ),
    Quirk(
        "largest k", ("tfl.topk_v2",), "ties, infinities and some lengths of rows give other elements",
        lambda op: tfl.is_real(op.operands[0].dtype), in_declined_version,
    ),
    Quirk(
        "odd filter", CONVOLUTIONS, "a computed filter loses its groups, and a 1x1 depthwise one its multiplier",
        _has_odd_filter, in_declined_version,
    ),
    Quirk(
        "transposed convolution", ("tfl.transpose_conv",), "with `SAME`, the image may be shifted by a row",
        _crops_wrongly, _cropped_afterwards,
    ),
    Quirk(
        "slopes by position", ("tfl.prelu",), "with a batch, or data that is constant or broadcast, it fails",
        _slopes_by_position, _prelu_in_steps,
    ),
]  # fmt: skip
_ROWS += [*gpu_fusions.ROWS, *gpu_reductions.ROWS, *gpu_quantized.ROWS]
_ROWS = [row._replace(when=_taken(row.when)) for row in _ROWS]
# A dequantised filter is computed, and a file that is only quantised has met no row before.
_AFTER_QUANTIZATION = {"odd filter", "unused part", *(row.name for row in gpu_quantized.ROWS)}
QUIRKS = Quirks("the GPU accelerator", "LiteRT 2.4.1", [*_ROWS, *gpu_arithmetic.ROWS, _SCALAR_VARIABLE])


def rules_after_quantization() -> Rules:
    return QUIRKS._replace(rows=[row for row in QUIRKS.rows if row.name in _AFTER_QUANTIZATION]).rules()
