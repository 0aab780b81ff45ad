"""The builtins that the GPU accelerator takes, and in what forms. It leaves any other to the CPU."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from atoll.dialects import quant, tfl
from atoll.formats.tflite.undelegated import UNDELEGATED
from atoll.formats.tflite.versions import version
from atoll.ir import DType, Op, Undecided, Value
from atoll.ir import types as t
from atoll.ops import shapes

from ..quirks.gpu_arithmetic import as_stored
from ..quirks.lifting import GPU_RANK

_REAL = frozenset((t.F32, t.F16, t.I8, t.U8))  # integers of 8 bits are quantised numbers
_NUMBERS = _REAL | {t.I16, t.I32}
TYPES = _NUMBERS | {t.BOOL, t.U16, t.U32}
_TRUTHS = frozenset((t.BOOL,))


class Support(NamedTuple):
    dtypes: frozenset[DType] = _REAL  # of the tensors that are no constants
    max_version: int = 99
    computed: slice = slice(1)  # the operands that need not be constants
    declines: Callable[[Op], str | None] = lambda op: None


def _binary(op: Op) -> str | None:
    x, y = op.operands
    if constant := next((value for value in op.operands if tfl.is_constant(value)), None):
        return "a boolean constant" if constant.dtype is t.BOOL and shapes.size(constant) == 1 else None
    if x is y and op.name not in ("tfl.add", "tfl.mul"):
        return "the same operand twice"
    return "a computed scalar" if x.rank != y.rank and 0 in (x.rank, y.rank) else None


def _select(op: Op) -> str | None:
    is_whole = all(value.shape in (op.result.shape, (), (1,)) for value in op.operands[1:])
    return None if is_whole else "a choice that has to be broadcast"


def _product(op: Op) -> str | None:
    x, y = op.operands
    if tfl.is_constant(x):
        return "a constant on the left"
    if tfl.is_constant(y) and y.rank == 2:
        return None
    return None if shapes.product(x.shape[:-2]) == shapes.product(y.shape[:-2]) else "a batch that has to be broadcast"


def _pad(op: Op) -> str | None:
    if op.name == "tfl.mirror_pad" and op["mode"] != "REFLECT":
        return "symmetric padding"
    return "a rank below 3" if op.result.rank < 3 else None


def _strided_slice(op: Op) -> str | None:
    if op["ellipsis_mask"] or op["new_axis_mask"] or op["shrink_axis_mask"]:
        return "an index, an ellipsis or a new axis"
    return None if has_plain_ranges(op) else "a negative step, or an end beyond the axis"


def has_plain_ranges(strided_slice: Op) -> bool:
    x, _, ends, steps = strided_slice.operands
    pairs = enumerate(zip(shapes.integers(ends), x.shape, strict=False))
    given = [(end, dim) for axis, (end, dim) in pairs if not strided_slice["end_mask"] >> axis & 1]
    return min(shapes.integers(steps)) > 0 and all(end <= dim for end, dim in given if isinstance(dim, int))


def _gather(op: Op) -> str | None:
    indices = op.operands[1]
    return None if indices.rank == 1 and indices.dtype is t.I32 else "indices that are no vector of int32"


def _one_hot(op: Op) -> str | None:
    is_last = op["axis"] in (-1, *op.operands[0].shape[-1:])
    return None if is_last and op.result.dtype is t.F32 else "another axis or type"


def _prelu(op: Op) -> str | None:
    x, slopes = op.operands
    image = as_stored(x.shape)[1:]
    is_taken = shapes.pad_rank(slopes.shape, GPU_RANK)[1:] in ((1, 1, image[-1]), image) and slopes.rank != 2
    return None if is_taken and slopes.rank else "slopes of this shape"


def _each(support: Support, names: str) -> dict[str, Support]:
    return {f"tfl.{name}": support for name in names.split()}


_TWO, _EVERY = slice(2), slice(None)
SUPPORT = {
    **_each(Support(max_version=2), "ceil elu exp floor log logistic round rsqrt sqrt square tanh"),
    **_each(Support(max_version=2), "relu relu6 relu_0_to_1 relu_n1_to_1 leaky_relu"),
    **_each(Support(max_version=2), "average_pool_2d max_pool_2d space_to_depth"),
    **_each(Support(max_version=3), "gelu resize_bilinear resize_nearest_neighbor dequantize"),
    **_each(Support(), "hard_swish depth_to_space mean softmax quantize"),
    **_each(Support(_NUMBERS, 2), "cos sin neg sign"),
    **_each(Support(_NUMBERS), "abs sum reduce_max reduce_min reduce_prod tile"),
    **_each(Support(_NUMBERS, 8, _TWO, _binary), "add mul maximum minimum floor_div"),
    **_each(Support(_NUMBERS, 2, _TWO, _binary), "sub div floor_mod atan2 right_shift"),
    **_each(Support(_REAL, 2, _TWO, _binary), "pow squared_difference"),
    **_each(Support(TYPES, 2, _TWO, _binary), "equal not_equal less less_equal greater greater_equal"),
    **_each(Support(_TRUTHS, 2, _TWO, _binary), "logical_and logical_or"),
    **_each(Support(_TRUTHS), "logical_not reduce_any reduce_all"),
    **_each(Support(TYPES), "cast bitcast reshape reverse_v2 slice transpose"),
    **_each(Support(TYPES, computed=_EVERY), "concatenation pack"),
    **_each(Support(TYPES, 1, _EVERY, _select), "select select_v2"),
    **_each(Support(TYPES, declines=_pad), "pad padv2"),
    **_each(Support(max_version=6, computed=_TWO), "conv_2d depthwise_conv_2d"),
    **_each(Support(), "unpack split_v"),
    "tfl.arg_max": Support(_REAL | {t.I32}),
    "tfl.batch_matmul": Support(computed=_TWO, declines=_product),
    "tfl.cumsum": Support(frozenset((t.F32, t.F16))),
    "tfl.dynamic_update_slice": Support(
        TYPES, computed=_EVERY, declines=lambda op: "a constant start" if tfl.is_constant(op.operands[2]) else None
    ),
    "tfl.embedding_lookup": Support(_REAL | {t.I32}),
    "tfl.fully_connected": Support(computed=_TWO),
    "tfl.gather": Support(TYPES, computed=_TWO, declines=_gather),
    "tfl.mirror_pad": Support(declines=_pad),
    "tfl.one_hot": Support(_REAL | {t.I32}, declines=_one_hot),
    "tfl.prelu": Support(declines=_prelu),
    "tfl.split": Support(computed=slice(1, 2)),
    "tfl.strided_slice": Support(TYPES, 2, declines=_strided_slice),
    "tfl.topk_v2": Support(_REAL | {t.I32}, 1),
    "tfl.transpose_conv": Support(max_version=3, computed=slice(1, 3)),
}


def obstacle(op: Op) -> str | None:
    """Why the accelerator leaves a builtin to the CPU."""
    if any(map(tfl.is_constant, op.results)):
        return None  # float16 weights
    if op.owner is not None and UNDELEGATED in op.owner.attrs:
        return "its subgraph is kept from accelerators"
    if (support := SUPPORT.get(op.name)) is None:
        return "it has no such op"
    given = [x for x in op.operands if x.type != tfl.NONE]
    computed = [x for x in given if not tfl.is_constant(x)]
    try:
        return (
            _of_tensors(op, support, given, computed)
            or _of_constants(op, support, computed)
            or (f"version {version(op)}" if version(op) > support.max_version else None)
            or support.declines(op)
        )
    except Undecided:
        return "a rank that the file does not give"


def _of_tensors(op: Op, support: Support, given: list[Value], computed: list[Value]) -> str | None:
    if (rank := max(value.rank for value in (*given, *op.results))) > GPU_RANK:
        return f"rank {rank}"
    dtypes = [quant.storage(value.dtype) for value in (*computed, *op.results)]
    return next((dtype.label for dtype in dtypes if dtype not in support.dtypes), None)


def _of_constants(op: Op, support: Support, computed: list[Value]) -> str | None:
    if not computed and op.name not in ("tfl.dequantize", "tfl.concatenation", "tfl.pack"):
        return "constant operands alone"
    return "a computed parameter" if set(computed) - set(op.operands[support.computed]) else None
