"""What LiteRT's kernels accept, for each `tf` op that one of them computes exactly.

Arithmetic kernels read 8-bit and 16-bit integers as quantised numbers, so those types are listed only where data moves.
"""

from __future__ import annotations

from atoll.ir import Op
from atoll.ir import types as t
from atoll.ir.types import BOOL, C64, F32, I32, I64, STRING
from atoll.legalize.capabilities import FIRST, NONE, SECOND, Kernel
from atoll.ops.shapes import integers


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

_ELEMENTWISE = {
    **dict.fromkeys(("Floor", "Ceil", "Round", "Sqrt", "Rsqrt", "Square", "Exp"), Kernel(_FLOAT)),
    **dict.fromkeys(("Log", "Sin", "Cos", "Tanh", "Relu", "Relu6", "Elu"), Kernel(_FLOAT)),
    **dict.fromkeys(("Sigmoid", "LeakyRelu", "_Gelu", "_HardSwish"), Kernel(_FLOAT)),
    "_PRelu": Kernel(_FLOAT, takes=lambda op: op.result.rank <= 4),
    "Abs": Kernel((F32, I32)),
    "Neg": Kernel(_NUMBERS),
    "Sign": Kernel((I32,)),  # for floats it turns NaN into 0
    "LogicalNot": Kernel((BOOL,)),
    "Cast": Kernel(_CASTABLE, takes=lambda op: op.result.dtype in _CASTABLE),
    "Bitcast": Kernel(_EVERY),
    "Real": Kernel((C64, t.C128)),
    "Imag": Kernel((C64, t.C128)),
    "Bucketize": Kernel((*_NUMBERS, t.F64)),
}
# The rank matters only where operands differ in shape.
BROADCASTING = {
    "AddV2": Kernel(_NUMBERS, max_rank=6),
    "Sub": Kernel(_NUMBERS, max_rank=5),
    "Mul": Kernel(_NUMBERS, max_rank=6),
    "RealDiv": Kernel((F32, I32), max_rank=5),
    "FloorDiv": Kernel((I32,), max_rank=4),  # floats it divides in float64, and so rounds otherwise
    "FloorMod": Kernel(_NUMBERS, max_rank=4),
    "Pow": Kernel((F32, I32), max_rank=4),
    "Atan2": Kernel((F32, t.F64), takes=_has_same_shapes),
    "Maximum": Kernel(_NUMBERS, max_rank=5),
    "Minimum": Kernel(_NUMBERS, max_rank=5),
    "SquaredDifference": Kernel(_FLOAT, max_rank=4),
    "Equal": Kernel((*_NUMBERS, BOOL, STRING), max_rank=4),
    "NotEqual": Kernel((*_NUMBERS, BOOL, STRING), max_rank=4),
    "Less": Kernel(_NUMBERS, max_rank=4),
    "LessEqual": Kernel(_NUMBERS, max_rank=4),
    "Greater": Kernel(_NUMBERS, max_rank=4),
    "GreaterEqual": Kernel(_NUMBERS, max_rank=4),
    "LogicalAnd": Kernel((BOOL,), max_rank=4),
    "LogicalOr": Kernel((BOOL,), max_rank=4),
    "BitwiseXor": Kernel(_WORDS, max_rank=4),
    "RightShift": Kernel(_WORDS, max_rank=4),
    "SelectV2": Kernel(_PLAIN, slice(1, 3), max_rank=5, moves=True),
}
_MOVING = {
    "Reshape": Kernel((*_EVERY, STRING), FIRST, takes=lambda op: op.operands[1].rank == 1),
    "Transpose": Kernel(_PLAIN, FIRST, max_rank=6),
    "BroadcastTo": Kernel(_PLAIN, FIRST, max_rank=8),
    "Tile": Kernel((*_NUMBERS, BOOL, t.U8, STRING), FIRST),
    "ConcatV2": Kernel(_PLAIN, slice(-1), takes=lambda op: op.operands[-1].constant is not None),
    "Pack": Kernel(_NUMBERS),
    "Unpack": Kernel((F32, I32, BOOL), takes=_is_never_empty),
    "Split": Kernel(_NUMBERS, SECOND),
    "PadV2": Kernel(_NUMBERS, slice(0, 3, 2), max_rank=5),
    "MirrorPad": Kernel(_NUMBERS, FIRST, max_rank=5),
    "ReverseV2": Kernel(_PLAIN, FIRST, max_rank=8, takes=_has_one_axis),
    "ReverseSequence": Kernel(_NUMBERS, FIRST, takes=_is_never_empty),
    "Slice": Kernel((*_PLAIN, STRING), FIRST, max_rank=5),
    "StridedSlice": Kernel((*_PLAIN, STRING), FIRST, max_rank=5),
    "GatherV2": Kernel((*_PLAIN, STRING), FIRST, takes=_gathers_from_a_list, wide_indices=True),
    "GatherNd": Kernel(_PLAIN, FIRST, takes=lambda op: op.operands[1].shape[-1] != 0, wide_indices=True),
    "XlaDynamicUpdateSlice": Kernel((*_NUMBERS, BOOL, t.I8), slice(2), max_rank=8),
    "OneHot": Kernel((*_NUMBERS, BOOL), slice(2, 4)),
    "SpaceToDepth": Kernel(_NUMBERS, takes=_is_channels_last),
    "DepthToSpace": Kernel(_NUMBERS, takes=_is_channels_last),
    "SpaceToBatchND": Kernel(_NUMBERS, FIRST, max_rank=4, takes=_is_over_all_of_space),
    "BatchToSpaceND": Kernel(_NUMBERS, FIRST, max_rank=4, takes=_is_over_all_of_space),
}
_OTHERS = {
    "Shape": Kernel((), NONE, outputs={"out_type": _INDEX}),
    "Range": Kernel(_INDEX),  # floats it adds up step by step, and so drifts
    "Where": Kernel((BOOL,)),
    "Sum": Kernel(_NUMBERS, FIRST),
    "Mean": Kernel(_FLOAT, FIRST),
    **dict.fromkeys(("Prod", "Max", "Min"), Kernel(_NUMBERS, FIRST)),
    **dict.fromkeys(("Any", "All"), Kernel((BOOL,), FIRST)),
    "ArgMax": Kernel((F32, I32), FIRST, outputs={"output_type": _INDEX}),
    "ArgMin": Kernel((F32, I32), FIRST, outputs={"output_type": _INDEX}),
    "Softmax": Kernel(_FLOAT),
    "LogSoftmax": Kernel(_FLOAT),
    "Cumsum": Kernel(_NUMBERS, FIRST),
    "TopKV2": Kernel(_NUMBERS, FIRST, outputs={"index_type": (I32,)}),
    # With floats it takes all NaNs for one.
    "Unique": Kernel(_INDEX, outputs={"out_idx": _INDEX}),
    "ScatterNd": Kernel(_NUMBERS, SECOND),
    **{f"UnsortedSegment{name}": Kernel((F32, I32), FIRST) for name in ("Sum", "Prod", "Max", "Min")},
    "BatchMatMulV2": Kernel(_FLOAT, max_rank=5),
    "_HybridDense": Kernel(_FLOAT, takes=lambda op: op.operands[1].made_by("tf.Const") is not None),
    "Conv2D": Kernel(_FLOAT, takes=_is_channels_last),
    "DepthwiseConv2dNative": Kernel(_FLOAT, takes=_is_channels_last),
    "Conv3D": Kernel(_FLOAT, takes=_is_ungrouped),
    "Conv2DBackpropInput": Kernel(_FLOAT, slice(1, 3), takes=_is_plain_transposed_conv),
    "MaxPool": Kernel(_FLOAT, takes=_is_channels_last),
    "AvgPool": Kernel(_FLOAT, takes=_is_channels_last),
    "ResizeBilinear": Kernel(_FLOAT, FIRST),
    "ResizeNearestNeighbor": Kernel(_FLOAT, FIRST),
    "LRN": Kernel(_FLOAT),
    "RFFT2D": Kernel(_FLOAT, FIRST, takes=_has_powers_of_two),
    "RandomUniform": Kernel((), NONE, outputs={"dtype": _FLOAT}),
    "RandomStandardNormal": Kernel((), NONE, outputs={"dtype": _FLOAT}),
    "ReadVariableOp": Kernel((), NONE),
    "AssignVariableOp": Kernel(_EVERY, SECOND),
    "HashTableV2": Kernel((), NONE, takes=_is_index),
    "LookupTableFindV2": Kernel((STRING,), SECOND, wide_indices=True),
    "LookupTableImportV2": Kernel((STRING,), SECOND, wide_indices=True),
    "LookupTableSizeV2": Kernel((), NONE),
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
