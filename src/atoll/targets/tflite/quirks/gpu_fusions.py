"""What LiteRT's GPU accelerator gets wrong where it fuses an op with the one before it."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate

from atoll.dialects import tfl
from atoll.ir import Op, Shape, Type, Value
from atoll.ir.rewrite import Rule
from atoll.ops import Builder, shapes

from ..select import RESHAPES, indices, select_slice, with_unit_axes
from ..subgraphs import shaping_operands
from . import Quirk, gpu_arithmetic
from .lifting import GPU_RANK, behind_barrier, on_the_cpu

PADS = ("tfl.pad", "tfl.padv2", "tfl.mirror_pad")
POOLS = ("tfl.max_pool_2d", "tfl.average_pool_2d")
RESIZES = ("tfl.resize_bilinear", "tfl.resize_nearest_neighbor")
CONVOLUTIONS = ("tfl.conv_2d", "tfl.depthwise_conv_2d")
LAYERS = (*CONVOLUTIONS, "tfl.fully_connected", "tfl.transpose_conv")


def before_reshapes(x: Value) -> Value:
    while x.op and is_dropped(x.op):
        x = x.op.operands[0]
    return x


def is_dropped(op: Op) -> bool:
    """Whether it is a reshape that leaves a tensor as the accelerator stores it."""
    return op.name in RESHAPES and _same_image(op.operands[0], op.result)


def _padding_before(x: Value) -> Op | None:
    """The op that the accelerator would take for the padding of a layer on `x`."""
    x = before_reshapes(x)
    if (joined := x.made_by("tfl.concatenation")) and len(joined.operands) == 2:
        return joined if any(shapes.is_filled_with(part, 0) for part in joined.operands) else None
    return x.made_by("tfl.pad", "tfl.padv2")


def _same_image(x: Value, y: Value) -> bool:
    return x.rank <= GPU_RANK and gpu_arithmetic.as_stored(x.shape) == gpu_arithmetic.as_stored(y.shape)


def _pools_padding(op: Op) -> bool:
    if (padding := _padding_before(op.operands[0])) is None:
        return False
    if padding.name != "tfl.pad" or padding.operands[1].constant is None:
        return True
    before, after = padding.operands[1].constant[1:3].T.tolist()
    user = op.result.sole_user
    if before == [0, 0] and user and user.name == "tfl.strided_slice" and max(after) >= op["stride_h"]:
        return False  # the spare row that guards against XNNPACK, and is dropped
    is_narrow = max(*before, *after) < min(op["filter_height"], op["filter_width"])
    return not (op.name == "tfl.max_pool_2d" and is_narrow and _is_rectified(padding.operands[0]))


def _is_rectified(x: Value) -> bool:
    if x.made_by("tfl.relu", "tfl.relu6"):
        return True
    return x.op is not None and x.op.attrs.get(tfl.ACTIVATION) in ("RELU", "RELU6")


def _is_filled_otherwise(x: Value) -> bool:
    padding = _padding_before(x)
    return padding is not None and padding.name == "tfl.padv2"


def _behind_barriers(needs_one: Callable[[Value], bool]) -> Rule:
    def rewrite(b: Builder, op: Op) -> list[Value]:
        op.set_operands([behind_barrier(b, x) if needs_one(x) else x for x in op.operands])
        return op.results

    return rewrite


def is_affine(op: Op) -> bool:
    """Whether the accelerator takes it for a scale or a bias, as it does `x + x`."""
    if op.name == "tfl.add" and op.operands[0] is op.operands[1]:
        return True
    return op.name in ("tfl.add", "tfl.mul") and sum(map(tfl.is_constant, op.operands)) == 1


def _widens_channels(op: Op | None) -> bool:
    """Whether it is a scale or a bias that makes several channels of one."""
    if op is None or not is_affine(op):
        return False
    return any(not tfl.is_constant(x) and (1, *x.shape)[-1] == 1 != (1, *op.result.shape)[-1] for x in op.operands)


def _is_widened(x: Value) -> bool:
    return _widens_channels(before_reshapes(x).op)


def _is_from_layer(x: Value) -> bool:
    return before_reshapes(x).made_by(*LAYERS) is not None


def _repeats_operand(op: Op) -> bool:
    varying = [x for x in op.operands if not tfl.is_constant(x)]
    if len(set(varying)) == len(varying):
        return False
    # The accelerator compiles no file in which a pack gives a shape.
    return op.name != "tfl.pack" or not any(op.result in shaping_operands(user) for user in op.result.uses)


def _with_distinct_operands(b: Builder, op: Op) -> list[Value]:
    repeats = [not tfl.is_constant(x) and x in op.operands[:index] for index, x in enumerate(op.operands)]
    op.set_operands([behind_barrier(b, x) if again else x for x, again in zip(op.operands, repeats, strict=True)])
    return op.results


def _joins_of(split: Op) -> list[Op]:
    """The concatenations of nothing but its parts."""
    users = dict.fromkeys(user for part in split.results for user in part.uses)
    return [op for op in users if op.name == "tfl.concatenation" and all(x.op is split for x in op.operands)]


def _joined_by_slices(b: Builder, split: Op) -> list[Value]:
    """Neighbouring parts are one slice of the whole."""
    for op in _joins_of(split) if split.name == "tfl.split" else ():
        (split_axis, whole), first = split.operands, op.operands[0]
        axis = shapes.axis_of(split_axis, whole.rank)
        are_neighbours = op.operands == split.results[first.index : first.index + len(op.operands)]
        is_plain = op[tfl.ACTIVATION] == "NONE" and isinstance(first.shape[axis], int)
        if are_neighbours and is_plain and shapes.axis_of(op["axis"], whole.rank) == axis:
            start = shapes.with_dim((0,) * whole.rank, axis, first.index * first.shape[axis])
            op.replace_with([_slice(b, whole, start, op.result.type)])
    return _as_slices(b, split)


def _as_slices(b: Builder, op: Op) -> list[Value]:
    whole = op.operands[1 if op.name == "tfl.split" else 0]
    is_unpack = op.name == "tfl.unpack"
    given = op["axis"] if is_unpack else op.operands[0 if op.name == "tfl.split" else 2]
    axis = shapes.axis_of(given, whole.rank)
    lengths = [1 if is_unpack else part.shape[axis] for part in op.results]
    if not shapes.is_fixed(lengths):
        return on_the_cpu(b, op)
    sizes, parts = list(map(shapes.static, lengths)), []
    for part, size, start in zip(op.results, sizes, accumulate(sizes, initial=0), strict=False):
        shape = shapes.with_dim(whole.shape, axis, size)
        sliced = _slice(b, whole, shapes.with_dim((0,) * whole.rank, axis, start), Type(part.dtype, shape))
        parts.append(with_unit_axes(b, sliced, part.shape))
    return parts


def _slice(b: Builder, x: Value, start: Shape, type: Type) -> Value:
    lengths = [dim if isinstance(dim, int) else -1 for dim in type.shape or ()]
    op = b.create("tf.Slice", [x, indices(b, start), indices(b, lengths)], [type])
    with b.at(op):
        select_slice(b, op)
    return op.result


ROWS = [
    Quirk(
        "pool of padding", POOLS, "the padding is left out of the windows",
        _pools_padding, _behind_barriers(lambda x: True),
    ),
    Quirk(
        "layer after a fill", (*CONVOLUTIONS, "tfl.fully_connected", "tfl.add"), "the fill is taken for zeros",
        lambda op: any(map(_is_filled_otherwise, op.operands)), _behind_barriers(_is_filled_otherwise),
    ),
    Quirk(
        "layer after a broadcast", LAYERS, "a scale or bias that broadcasts the channels is folded into the layer",
        lambda op: any(map(_is_widened, op.operands)), _behind_barriers(_is_widened),
    ),
    Quirk(
        "broadcast after a layer", ("tfl.add", "tfl.mul"), "it is folded into the layer, which has one channel",
        lambda op: any(map(_is_from_layer, op.operands)) and _widens_channels(op), _behind_barriers(_is_from_layer),
    ),
    Quirk(
        "resize to the same size", RESIZES, "the op before it gives no other op its result",
        lambda op: op.result.shape == op.operands[0].shape, lambda b, op: op.operands[0],
    ),
    Quirk(
        "repeated operand", ("tfl.pack", "tfl.batch_matmul", "tfl.select_v2", "tfl.dynamic_update_slice"), "it crashes",
        _repeats_operand, _with_distinct_operands,
    ),
    Quirk(
        "joined parts of a split", ("tfl.split", "tfl.split_v"), "it is taken to cancel with the concatenation",
        lambda op: bool(_joins_of(op)), _joined_by_slices,
    ),
    Quirk(
        "unused part", ("tfl.unpack", "tfl.split", "tfl.split_v"), "it is written over another tensor, or crashes",
        lambda op: not all(part.uses for part in op.results), _as_slices,
    ),
]  # fmt: skip
