"""What LiteRT's kernels accept, for each `tf` op that one of them computes exactly.

Arithmetic kernels read 8-bit and 16-bit integers as quantised numbers, so those types are listed only where data moves.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from atoll.ir import DType, Op
from atoll.ir import types as t
from atoll.ir.types import BOOL, C64, F32, I32, I64, STRING
from atoll.ops.shapes import integers

ANY_RANK = 1 << 30
FIRST, SECOND, ALL, NONE = slice(1), slice(1, 2), slice(None), slice(0)


class Kernel(NamedTuple):
    builtin: str
    dtypes: tuple[DType, ...]  # of its data
    data: slice = ALL  # the operands that hold data; any other integers are int32
    max_rank: int = ANY_RANK
    attrs: Mapping[str, str] = {}  # the builtin's attributes, each with the op's that gives it
    outputs: Mapping[str, tuple[DType, ...]] = {}  # the attributes that choose a result's type, with their choices
    takes: Callable[[Op], bool] | None = None  # what else must hold
    moves: bool = False  # it copies elements and computes nothing, so any type of the same width will do
    wide_indices: bool = False  # int64 will do for the other operands


def _named(*names: str) -> dict[str, str]:
    return {name: name for name in names}


def _is_channels_last(op: Op) -> bool:
    return op["data_format"] in ("NHWC", "NDHWC") and op.attrs.get("padding") != "EXPLICIT"


def _is_ungrouped(op: Op) -> bool:
    image = op.results[0] if op.name == "tf.Conv2DBackpropInput" else op.operands[0]
    return _is_channels_last(op) and image.shape[-1] == op.operands[1].shape[-2]


def _is_plain_transposed_conv(op: Op) -> bool:
    return _is_ungrouped(op) and max(op["dilations"]) == 1


def _has_same_shapes(op: Op) -> bool:
    return op.operands[0].shape == op.operands[1].shape


def _is_over_all_of_space(op: Op) -> bool:
    return op.operands[0].rank >= 3 and op.operands[1].shape == (op.operands[0].rank - 2,)


def _has_powers_of_two(op: Op) -> bool:
    rows, columns = integers(op.operands[1])
    return columns > 1 and rows.bit_count() == columns.bit_count() == 1


def _has_one_axis(op: Op) -> bool:
    return op.operands[1].shape == (1,)


def _is_never_empty(op: Op) -> bool:
    return op.operands[0].type.is_static


def _is_index(table: Op) -> bool:
    return (table["key_dtype"], table["value_dtype"]) == (STRING, I64)


def _gathers_from_a_list(op: Op) -> bool:
    return op.operands[0].dtype is not STRING or op.operands[0].rank == 1


_FLOAT, _INDEX, _NUMBERS = (F32,), (I32, I64), (F32, I32, I64)
_PLAIN = (*_NUMBERS, BOOL, t.I8, t.U8, t.I16)
_WORDS = (t.I8, t.U8, t.I16, t.U16, I32, t.U32)
_CASTABLE = (*_PLAIN, t.U16, t.U32, t.F16, t.BF16, t.F64)
_EVERY = (*_CASTABLE, t.U64, C64, t.C128)
_KEEP_DIMS = _named("keep_dims")
_CORNERS = _named("align_corners", "half_pixel_centers")
_SEEDS = _named("seed", "seed2")
_MASKS = _named("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")

_ELEMENTWISE = {
    **{name: Kernel(name.lower(), _FLOAT) for name in ("Floor", "Ceil", "Round", "Sqrt", "Rsqrt", "Square", "Exp")},
    **{name: Kernel(name.lower(), _FLOAT) for name in ("Log", "Sin", "Cos", "Tanh", "Relu", "Relu6", "Elu")},
    "Sigmoid": Kernel("logistic", _FLOAT),
    "LeakyRelu": Kernel("leaky_relu", _FLOAT, attrs=_named("alpha")),
    "Abs": Kernel("abs", (F32, I32)),
    "Neg": Kernel("neg", _NUMBERS),
    "Sign": Kernel("sign", (I32,)),  # for floats it turns NaN into 0
    "LogicalNot": Kernel("logical_not", (BOOL,)),
    "Cast": Kernel("cast", _CASTABLE, takes=lambda op: op.result.dtype in _CASTABLE),
    "Bitcast": Kernel("bitcast", _EVERY),
    "Real": Kernel("real", (C64, t.C128)),
    "Imag": Kernel("imag", (C64, t.C128)),
    "Bucketize": Kernel("bucketize", (*_NUMBERS, t.F64), attrs=_named("boundaries")),
}
# The rank matters only where operands differ in shape.
BROADCASTING = {
    "AddV2": Kernel("add", _NUMBERS, max_rank=6),
    "Sub": Kernel("sub", _NUMBERS, max_rank=5),
    "Mul": Kernel("mul", _NUMBERS, max_rank=6),
    "RealDiv": Kernel("div", (F32, I32), max_rank=5),
    "FloorDiv": Kernel("floor_div", (I32,), max_rank=4),  # floats it divides in float64, and so rounds otherwise
    "FloorMod": Kernel("floor_mod", _NUMBERS, max_rank=4),
    "Pow": Kernel("pow", (F32, I32), max_rank=4),
    "Atan2": Kernel("atan2", (F32, t.F64), takes=_has_same_shapes),
    "Maximum": Kernel("maximum", _NUMBERS, max_rank=5),
    "Minimum": Kernel("minimum", _NUMBERS, max_rank=5),
    "SquaredDifference": Kernel("squared_difference", _FLOAT, max_rank=4),
    "Equal": Kernel("equal", (*_NUMBERS, BOOL, STRING), max_rank=4),
    "NotEqual": Kernel("not_equal", (*_NUMBERS, BOOL, STRING), max_rank=4),
    "Less": Kernel("less", _NUMBERS, max_rank=4),
    "LessEqual": Kernel("less_equal", _NUMBERS, max_rank=4),
    "Greater": Kernel("greater", _NUMBERS, max_rank=4),
    "GreaterEqual": Kernel("greater_equal", _NUMBERS, max_rank=4),
    "LogicalAnd": Kernel("logical_and", (BOOL,), max_rank=4),
    "LogicalOr": Kernel("logical_or", (BOOL,), max_rank=4),
    "BitwiseXor": Kernel("bitwise_xor", _WORDS, max_rank=4),
    "RightShift": Kernel("right_shift", _WORDS, max_rank=4),
    "SelectV2": Kernel("select_v2", _PLAIN, slice(1, 3), max_rank=5, moves=True),
}
_MOVING = {
    "Reshape": Kernel("reshape", (*_EVERY, STRING), FIRST, takes=lambda op: op.operands[1].rank == 1),
    "Transpose": Kernel("transpose", _PLAIN, FIRST, max_rank=6),
    "BroadcastTo": Kernel("broadcast_to", _PLAIN, FIRST, max_rank=8),
    "Tile": Kernel("tile", (*_NUMBERS, BOOL, t.U8, STRING), FIRST),
    "ConcatV2": Kernel("concatenation", _PLAIN, slice(-1), takes=lambda op: op.operands[-1].constant is not None),
    "Pack": Kernel("pack", _NUMBERS, attrs={"axis": "axis", "values_count": "N"}),
    "Unpack": Kernel("unpack", (F32, I32, BOOL), attrs=_named("axis", "num"), takes=_is_never_empty),
    "Split": Kernel("split", _NUMBERS, SECOND, attrs={"num_splits": "num_split"}),
    "PadV2": Kernel("padv2", _NUMBERS, slice(0, 3, 2), max_rank=5),
    "MirrorPad": Kernel("mirror_pad", _NUMBERS, FIRST, max_rank=5, attrs=_named("mode")),
    "ReverseV2": Kernel("reverse_v2", _PLAIN, FIRST, max_rank=8, takes=_has_one_axis),
    "ReverseSequence": Kernel(
        "reverse_sequence", _NUMBERS, FIRST, attrs=_named("seq_dim", "batch_dim"), takes=_is_never_empty
    ),
    "Slice": Kernel("slice", (*_PLAIN, STRING), FIRST, max_rank=5),
    "StridedSlice": Kernel("strided_slice", (*_PLAIN, STRING), FIRST, max_rank=5, attrs=_MASKS),
    "GatherV2": Kernel("gather", (*_PLAIN, STRING), FIRST, takes=_gathers_from_a_list, wide_indices=True),
    "GatherNd": Kernel("gather_nd", _PLAIN, FIRST, takes=lambda op: op.operands[1].shape[-1] != 0, wide_indices=True),
    "XlaDynamicUpdateSlice": Kernel("dynamic_update_slice", (*_NUMBERS, BOOL, t.I8), slice(2), max_rank=8),
    "OneHot": Kernel("one_hot", (*_NUMBERS, BOOL), slice(2, 4), attrs=_named("axis")),
    "SpaceToDepth": Kernel("space_to_depth", _NUMBERS, attrs=_named("block_size"), takes=_is_channels_last),
    "DepthToSpace": Kernel("depth_to_space", _NUMBERS, attrs=_named("block_size"), takes=_is_channels_last),
    "SpaceToBatchND": Kernel("space_to_batch_nd", _NUMBERS, FIRST, max_rank=4, takes=_is_over_all_of_space),
    "BatchToSpaceND": Kernel("batch_to_space_nd", _NUMBERS, FIRST, max_rank=4, takes=_is_over_all_of_space),
}
_OTHERS = {
    "Shape": Kernel("shape", (), NONE, attrs=_named("out_type"), outputs={"out_type": _INDEX}),
    "Range": Kernel("range", _INDEX),  # floats it adds up step by step, and so drifts
    "Where": Kernel("where", (BOOL,)),
    "Sum": Kernel("sum", _NUMBERS, FIRST, attrs=_KEEP_DIMS),
    "Mean": Kernel("mean", _FLOAT, FIRST, attrs=_KEEP_DIMS),
    **{name: Kernel(f"reduce_{name.lower()}", _NUMBERS, FIRST, attrs=_KEEP_DIMS) for name in ("Prod", "Max", "Min")},
    **{name: Kernel(f"reduce_{name.lower()}", (BOOL,), FIRST, attrs=_KEEP_DIMS) for name in ("Any", "All")},
    "ArgMax": Kernel("arg_max", (F32, I32), FIRST, attrs=_named("output_type"), outputs={"output_type": _INDEX}),
    "ArgMin": Kernel("arg_min", (F32, I32), FIRST, attrs=_named("output_type"), outputs={"output_type": _INDEX}),
    "Softmax": Kernel("softmax", _FLOAT),
    "LogSoftmax": Kernel("log_softmax", _FLOAT),
    "Cumsum": Kernel("cumsum", _NUMBERS, FIRST, attrs=_named("exclusive", "reverse")),
    "TopKV2": Kernel("topk_v2", _NUMBERS, FIRST, outputs={"index_type": (I32,)}),
    # With floats it takes all NaNs for one.
    "Unique": Kernel("unique", _INDEX, attrs={"idx_out_type": "out_idx"}, outputs={"out_idx": _INDEX}),
    "ScatterNd": Kernel("scatter_nd", _NUMBERS, SECOND),
    **{
        f"UnsortedSegment{name}": Kernel(f"unsorted_segment_{name.lower()}", (F32, I32), FIRST)
        for name in ("Sum", "Prod", "Max", "Min")
    },
    "BatchMatMulV2": Kernel("batch_matmul", _FLOAT, max_rank=5, attrs=_named("adj_x", "adj_y")),
    "Conv2D": Kernel("conv_2d", _FLOAT, takes=_is_channels_last),
    "DepthwiseConv2dNative": Kernel("depthwise_conv_2d", _FLOAT, takes=_is_channels_last),
    "Conv3D": Kernel("conv_3d", _FLOAT, takes=_is_ungrouped),
    "Conv2DBackpropInput": Kernel("transpose_conv", _FLOAT, slice(1, 3), takes=_is_plain_transposed_conv),
    "MaxPool": Kernel("max_pool_2d", _FLOAT, takes=_is_channels_last),
    "AvgPool": Kernel("average_pool_2d", _FLOAT, takes=_is_channels_last),
    "ResizeBilinear": Kernel("resize_bilinear", _FLOAT, FIRST, attrs=_CORNERS),
    "ResizeNearestNeighbor": Kernel("resize_nearest_neighbor", _FLOAT, FIRST, attrs=_CORNERS),
    "LRN": Kernel(
        "local_response_normalization", _FLOAT, attrs={"radius": "depth_radius", **_named("bias", "alpha", "beta")}
    ),
    "RFFT2D": Kernel("rfft2d", _FLOAT, FIRST, takes=_has_powers_of_two),
    "RandomUniform": Kernel("random_uniform", (), NONE, attrs=_SEEDS, outputs={"dtype": _FLOAT}),
    "RandomStandardNormal": Kernel("random_standard_normal", (), NONE, attrs=_SEEDS, outputs={"dtype": _FLOAT}),
    "ReadVariableOp": Kernel("read_variable", (), NONE),
    "AssignVariableOp": Kernel("assign_variable", _EVERY, SECOND),
    "HashTableV2": Kernel("hashtable", (), NONE, attrs=_named("table_id", "key_dtype", "value_dtype"), takes=_is_index),
    "LookupTableFindV2": Kernel("hashtable_find", (STRING,), SECOND, wide_indices=True),
    "LookupTableImportV2": Kernel("hashtable_import", (STRING,), SECOND, wide_indices=True),
    "LookupTableSizeV2": Kernel("hashtable_size", (), NONE),
}

LITERT = {
    f"tf.{name}": kernel
    for name, kernel in {
        **_ELEMENTWISE,
        **BROADCASTING,
        **{name: kernel._replace(moves=True) for name, kernel in _MOVING.items()},
        **_OTHERS,
    }.items()
}
