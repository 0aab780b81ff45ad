"""What LiteRT's GPU accelerator gets wrong in reductions."""

from __future__ import annotations

from atoll.dialects import tfl
from atoll.ir import Dim, Op, Type, Value
from atoll.ops import Builder, shapes

from ..select import indices
from . import Quirk
from .gpu_arithmetic import LANES
from .gpu_fusions import before_reshapes
from .lifting import data_behind_barrier

_EXTREMES = ("tfl.reduce_max", "tfl.reduce_min")
REDUCTIONS = (*_EXTREMES, "tfl.sum", "tfl.mean", "tfl.reduce_prod", "tfl.reduce_any", "tfl.reduce_all")
_TOO_DEEP, _WORKGROUP = 128, 256  # threads along the third axis of a workgroup, and in all


def _is_of_a_sum(op: Op) -> bool:
    """Of two tensors of one shape, which the accelerator then adds as it reduces."""
    total = before_reshapes(op.operands[0])
    add = total.made_by("tfl.add")
    if add is None or len(total.uses) > 1 or add[tfl.ACTIVATION] != "NONE" or any(map(tfl.is_constant, add.operands)):
        return False
    pairs = zip(*(shapes.pad_rank(x.shape, total.rank) for x in add.operands), strict=True)
    return all(first == second or not shapes.is_fixed([first, second]) for first, second in pairs)


def _deep_axis(op: Op) -> int | None:
    """The threads go to the batch, width, height and channels in turn, as far as those are reduced."""
    x, given = op.operands
    if given.constant is None or given.constant.size < 3:
        return None
    reduced = shapes.axes_of(given, x.rank)
    in_turn = [axis for axis in (0, *range(x.rank - 2, 0, -1), x.rank - 1) if axis in reduced]
    if len(set(in_turn)) < 3:
        return None
    first, second, third = (x.shape[axis] for axis in in_turn[:3])
    if isinstance(third, int) and -(-third // (LANES if in_turn[2] == x.rank - 1 else 1)) < _TOO_DEEP:
        return None
    return in_turn[2] if _least_threads(first) * _least_threads(second) * _TOO_DEEP <= _WORKGROUP else None


def _least_threads(dim: Dim) -> int:
    return 1 << (max(dim, 1).bit_length() - 1) if isinstance(dim, int) else 1


def _deep_axis_first(b: Builder, op: Op) -> list[Value]:
    x, axis = op.operands[0], _deep_axis(op)
    assert axis is not None
    type = Type(x.dtype, shapes.with_dim(x.shape, axis, 1))
    op.set_operand(0, b.create(op.name, [x, indices(b, [axis])], [type], op.attrs | {"keep_dims": True}).result)
    return op.results


ROWS = [
    Quirk(
        "extreme of a sum", _EXTREMES, "the first element is taken without its summand",
        _is_of_a_sum, data_behind_barrier,
    ),
    Quirk(
        "long third axis", REDUCTIONS, "its workgroup is too deep to run",
        lambda op: _deep_axis(op) is not None, _deep_axis_first,
    ),
]  # fmt: skip
