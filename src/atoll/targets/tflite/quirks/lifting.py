"""A builtin on more axes, all of size 1. That changes where a GPU puts each axis, and costs a CPU next to nothing."""

from __future__ import annotations

from collections.abc import Callable

from atoll.dialects import control, tfl
from atoll.formats.tflite.versions import LEAST_VERSION
from atoll.ir import Builder, Op, Rules, Type, Value
from atoll.ir.types import I32
from atoll.ops import shapes

from ..select import RESHAPES, as_constant_shape, indices, transposed, with_unit_axes

RULES = Rules()
GPU_RANK = 4
# Versions that every CPU runtime from 2.14 on has, and that the accelerator declines.
DECLINED = {"tfl.topk_v2": 2, "tfl.transpose_conv": 4, "tfl.conv_2d": 7, "tfl.depthwise_conv_2d": 7}
BARRIER = "_barrier"
Lift = Callable[[Builder, Op, int], list[Value]]  # gives the op's operands with so many more axes in front


def on_four_axes(b: Builder, op: Op) -> list[Value]:
    """The one rank at which the accelerator agrees with itself about the layout."""
    return _lifted(b, op, GPU_RANK)


def on_the_cpu(b: Builder, op: Op) -> list[Value]:
    """By a rank that the accelerator declines, and that XNNPACK still takes."""
    return _lifted(b, op, GPU_RANK + 1)


def in_declined_version(b: Builder, op: Op) -> list[Value]:
    op.attrs[LEAST_VERSION] = DECLINED[op.name]
    return op.results


def highest_rank(op: Op) -> int:
    return max(op.operands[0].rank, op.results[0].rank)


def _lifted(b: Builder, op: Op, rank: int) -> list[Value]:
    added = rank - highest_rank(op)
    copy = b.create(op.name, op.operands, [Type(y.dtype, (1,) * added + y.shape) for y in op.results], op.attrs.copy())
    with b.at(copy):
        copy.set_operands(_LIFTS.get(op.name, _elementwise)(b, copy, added))
    return [with_unit_axes(b, new, old.shape) for new, old in zip(copy.results, op.results, strict=True)]


def _leading(b: Builder, x: Value, added: int) -> Value:
    return with_unit_axes(b, x, (1,) * added + x.shape)


def _elementwise(b: Builder, op: Op, added: int) -> list[Value]:
    rank = op.result.rank
    return [x if x.rank == 0 and tfl.is_constant(x) else _leading(b, x, rank - x.rank) for x in op.operands]


def _select(b: Builder, op: Op, added: int) -> list[Value]:
    return [_leading(b, x, op.result.rank - x.rank) if x.rank else x for x in op.operands]


def _along_axis(b: Builder, op: Op, added: int) -> list[Value]:
    x, *others, axis = op.operands
    return [_leading(b, x, added), *others, indices(b, shapes.axis_of(axis, x.rank) + added)]


def _split(b: Builder, op: Op, added: int) -> list[Value]:
    axis, x = op.operands
    return [indices(b, shapes.axis_of(axis, x.rank) + added), _leading(b, x, added)]


def _pad(b: Builder, op: Op, added: int) -> list[Value]:
    x, paddings, *fill = op.operands
    return [_leading(b, x, added), indices(b, [[0, 0]] * added + shapes.constant(paddings).tolist()), *fill]


def _gather(b: Builder, op: Op, added: int) -> list[Value]:
    x, positions = op.operands
    batch_axes = op["batch_dims"] + (positions.rank if op["batch_dims"] < 0 else 0)
    op.attrs |= {"axis": op["axis"] % x.rank + added, "batch_dims": batch_axes + added}
    return [_leading(b, x, added), _leading(b, positions, added)]


def _one_hot(b: Builder, op: Op, added: int) -> list[Value]:
    if op["axis"] >= 0:
        op.attrs["axis"] = op["axis"] + added
    return [_leading(b, op.operands[0], added), *op.operands[1:]]


def _update(b: Builder, op: Op, added: int) -> list[Value]:
    x, update, start = op.operands
    type = Type(I32, (x.rank + added,))
    if pack := start.made_by("tfl.pack"):
        start = tfl.build(b, "pack", [indices(b, 0)] * added + pack.operands, type, values_count=x.rank + added)
    else:
        start = tfl.build(b, "concatenation", [indices(b, [0] * added), start], type, axis=0)
    return [_leading(b, x, added), _leading(b, update, added), start]


_LIFTS: dict[str, Lift] = {
    **dict.fromkeys(("tfl.cumsum", "tfl.arg_max", "tfl.split_v"), _along_axis),
    **dict.fromkeys(("tfl.pad", "tfl.padv2", "tfl.mirror_pad"), _pad),
    "tfl.select_v2": _select,
    "tfl.split": _split,
    "tfl.gather": _gather,
    "tfl.one_hot": _one_hot,
    "tfl.dynamic_update_slice": _update,
}


def behind_barrier(b: Builder, x: Value) -> Value:
    """`x` by way of a transposed line. The accelerator fuses nothing across that, and clears its unused lanes."""
    dims, size = as_constant_shape(x.type), shapes.size(x)
    if dims is None or size == 1:  # by way of the CPU, then
        detour = with_unit_axes(b, x, shapes.pad_rank(x.shape, GPU_RANK + 1))
        assert detour.op is not None
        detour.op.attrs[BARRIER] = True
        return with_unit_axes(b, detour, x.shape)
    column = tfl.build(b, "reshape", [x, indices(b, [-1, 1])], Type(x.dtype, (size, 1)))
    return tfl.build(b, "reshape", [transposed(b, column, [1, 0]), indices(b, dims)], x.type)


def data_behind_barrier(b: Builder, op: Op) -> list[Value]:
    op.set_operand(0, behind_barrier(b, op.operands[0]))
    return op.results


def result_behind_barrier(b: Builder, op: Op) -> Value:
    return behind_barrier(b, b.create(op.name, op.operands, [op.result.type], op.attrs).result)


@RULES.on(*RESHAPES)
def reshape_of_reshape(b: Builder, op: Op) -> Value | None:
    """What one lifted op gives, the next may take as it is."""
    inner = op.operands[0].made_by(*RESHAPES)
    if inner is None or BARRIER in op.attrs or BARRIER in inner.attrs:
        return None
    source = inner.operands[0]
    if source.type.shape is not None and source.shape == op.result.shape:
        return source
    if op.name == "tfl.reshape" and op.operands[1].constant is not None:
        return tfl.build(b, "reshape", [source, op.operands[1]], op.result.type)
    return None


@RULES.on(tfl.WHILE)
def carried_with_unit_axes(b: Builder, loop: Op) -> list[Value] | None:
    """A loop carries its buffer as the lifted update takes it, which saves two copies an iteration."""
    for index, slot in enumerate(control.carried(loop)):
        update = _source(slot.next).made_by("tfl.dynamic_update_slice")
        if update is None or slot.in_cond.uses or _source(update.operands[0]) is not slot.in_body:
            continue
        lifted = update.operands[0]
        added = lifted.rank - slot.in_body.rank
        if added > 0 and lifted.shape == (1,) * added + slot.in_body.shape and _has_one_user(slot.in_body, lifted):
            loop.set_operand(index, _leading(b, slot.init, added))
            loop.body.terminator.set_operand(index, update.result)
            lifted.replace_with(slot.in_body)
            slot.in_cond.type = slot.in_body.type = lifted.type
            _give_result_axes(b, loop, slot.result, added)
            return loop.results
    return None


def _source(value: Value) -> Value:
    while reshape := value.made_by(*RESHAPES):
        value = reshape.operands[0]
    return value


def _has_one_user(first: Value, last: Value) -> bool:
    """Whether a chain of ops from `first` to `last` has no branch."""
    while first is not last and (user := first.sole_user):
        first = user.result
    return first is last


def _give_result_axes(b: Builder, loop: Op, result: Value, added: int) -> None:
    assert loop.next is not None
    users, shape = set(result.uses), result.shape
    result.type = Type(result.dtype, (1,) * added + shape)
    with b.at(loop.next):
        result.replace_with(with_unit_axes(b, result, shape), where=users.__contains__)
