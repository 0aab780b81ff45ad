"""What LiteRT's GPU accelerator gets wrong only in quantised ops, which it computes in float."""

from __future__ import annotations

from atoll.dialects import quant, tfl
from atoll.ir import Op, Value
from atoll.ops import Builder, shapes

from ..select import with_unit_axes
from . import Quirk
from .gpu_arithmetic import BINARY
from .lifting import in_declined_version


def _is_quantized(value: Value) -> bool:
    return quant.uniform(value.dtype) is not None and quant.storage(value.dtype).numpy.itemsize == 1


def _broadcasts_rank(op: Op) -> bool:
    x, y = op.operands
    return _is_quantized(x) and not any(map(tfl.is_constant, op.operands)) and 0 != x.rank != y.rank != 0


def _with_equal_ranks(b: Builder, op: Op) -> list[Value]:
    op.set_operands([with_unit_axes(b, x, shapes.pad_rank(x.shape, op.result.rank)) for x in op.operands])
    return op.results


def _is_taken_for_dense(op: Op) -> bool:
    x, weights = op.operands[:2]
    if quant.uniform(weights.dtype) is None or weights.shape[1:3] != (1, 1):
        return False
    return bool(x.shape[-1] != weights.shape[-1] or max(op["stride_h"], op["stride_w"]) > 1)


ROWS = [
    Quirk(
        "quantised 1x1 filter", ("tfl.conv_2d",), "its strides and groups are lost",
        _is_taken_for_dense, in_declined_version,
    ),
    Quirk(
        "quantised operands of two ranks", BINARY, "it gives other numbers",
        _broadcasts_rank, _with_equal_ranks,
    ),
]  # fmt: skip
