"""What LiteRT's GPU accelerator gets wrong only in quantised ops, which it computes in float."""

from __future__ import annotations

from atoll.dialects import quant, tfl
from atoll.ir import Op, Value
from atoll.ops import Builder, shapes

from ..select import with_unit_axes
from . import Quirk
from .gpu_arithmetic import BINARY


def _is_quantized(value: Value) -> bool:
    return quant.uniform(value.dtype) is not None and quant.storage(value.dtype).numpy.itemsize == 1


def _broadcasts_rank(op: Op) -> bool:
    x, y = op.operands
    return _is_quantized(x) and not any(map(tfl.is_constant, op.operands)) and 0 != x.rank != y.rank != 0


def _with_equal_ranks(b: Builder, op: Op) -> list[Value]:
    op.set_operands([with_unit_axes(b, x, shapes.pad_rank(x.shape, op.result.rank)) for x in op.operands])
    return op.results


ROWS = [
    Quirk(
        "quantised operands of two ranks", BINARY, "it gives other numbers",
        _broadcasts_rank, _with_equal_ranks,
    ),
]  # fmt: skip
