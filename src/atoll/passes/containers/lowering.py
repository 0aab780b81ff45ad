"""Replaces the ops of lists whose layouts are chosen."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

from atoll.ir import Op, Type, Value
from atoll.ir.types import I32
from atoll.ops import Builder
from atoll.ops.containers.list_shapes import BLANKS, operand
from atoll.ops.containers.lists import ACCUMULATE, resizes

from .buffers import Buffer, Count, dim
from .families import Family, Parts
from .holders import Holders
from .layout import Layout


def lower_families(layouts: Mapping[Family, Layout], holders: Holders) -> None:
    layout_at = {op: layout for family, layout in layouts.items() for op in family.ops}
    # Symbolic sizes are computed first, while the values that they are named after still exist.
    shapes = {op: _blank_shape(op, layout) for op, layout in layout_at.items() if op.name in BLANKS}

    def lower(b: Builder, op: Op, parts: Parts) -> None:
        if op in shapes:
            parts[op.result] = Buffer.blank(b, layout_at[op], shapes[op]).parts
        else:
            _lower(b, op, parts, layout_at[op])

    holders.split({family: layout.types for family, layout in layouts.items()}, lower)


def _lower(b: Builder, op: Op, parts: Parts, layout: Layout) -> None:
    for names, shape in ((("index", "size"), []), (("indices", "lengths", "leading_dims"), [-1])):
        if (value := operand(op, *names)) is not None and value.type.shape is None:
            value.replace_with(b.Reshape(value, shape), where=lambda user: user is op)  # these have only one rank
    operands = [Buffer.from_parts(b, layout, parts[value]) if value in parts else value for value in op.operands]
    for result, new in zip(op.results, _on_buffers(b, op, layout, *operands), strict=True):
        if isinstance(new, Buffer):
            parts[result] = new.parts
        else:
            result.replace_with(_with_known_sizes(b, new, result.type))


def _blank_shape(op: Op, layout: Layout) -> list[Count]:
    with Builder(op) as b:
        has_rows = layout.is_counted or op.name == "tf.TensorListReserve"
        rows = layout.rows if layout.rows is not None else op.operands[1] if has_rows else 0
        sizes = [
            b.Maximum(_stated(b, op, axis), 0) if size is None else size if isinstance(size, int) else b.value(size)
            for axis, size in enumerate(layout.element, 1)
        ]
        # As operands they stay valid, should they come from list ops that are replaced in turn.
        return [size if isinstance(size, int) else b.Reshape(size, []) for size in (rows, *sizes)]


def _stated(b: Builder, op: Op, axis: int) -> Value:
    """The size that an op's element shape gives to an axis of the buffer, or -1."""
    shape = operand(op, "element_shape")
    assert shape is not None
    if shape.type.shape is None or shape.rank != 1:
        return b.const(-1)
    return b.cast(b.GatherV2(shape, axis - 1, 0), I32)


def _with_known_sizes(b: Builder, value: Value, known: Type) -> Value:
    """Keeps the fixed sizes that inference found for a read, where the buffer's are open."""
    if known.shape is not None and value.type.shape is not None and len(known.shape) == value.rank:
        for axis, size in enumerate(known.shape):
            if isinstance(size, int) and not isinstance(value.shape[axis], int):
                value = b.slice(value, axis, 0, size)
    return value


def _on_buffers(b: Builder, op: Op, layout: Layout, *operands: Buffer | Value) -> Sequence[Buffer | Value]:
    wanted: Callable[[int], Value] = functools.partial(_stated, b, op)
    accumulate, grows = ACCUMULATE in op.attrs, layout.grows and resizes(op)
    match op.name.removeprefix("tf.").removeprefix("TensorList"), operands:
        case "FromTensor", (Value() as tensor, _):
            return [Buffer.from_rows(b, layout, b.Identity(tensor))]
        case "Split", (Value() as tensor, _, Value() as lengths):
            return [Buffer.from_pieces(b, layout, tensor, lengths)]
        case "Length", (Buffer() as buffer,):
            return [buffer.length()]
        case "ElementShape", (Buffer() as buffer,):
            return [_element_shape(b, op.result, buffer)]
        case "GetItem", (Buffer() as buffer, Value() as index, _):
            return [buffer.read(index, wanted)]
        case "Gather", (Buffer() as buffer, Value() as indices, _):
            return [buffer.gather(indices, wanted)]
        case "Stack", (Buffer() as buffer, _):
            length = (op.result.type.shape or [None])[0]
            return [buffer.stack(wanted, length if isinstance(length, int) else None)]
        case "ConcatV2", (Buffer() as buffer, _, Value() as leading):
            return buffer.concat(wanted, None if leading.type.shape == (0,) else leading)
        case "SetItem", (Buffer() as buffer, Value() as index, Value() as new):
            return [(buffer.extend(index + 1) if grows else buffer).write(index, new, accumulate)]
        case "ScatterIntoExistingList", (Buffer() as buffer, Value() as rows, Value() as indices):
            needed = b.Maximum(b.Max(indices, 0), -1) + 1 if grows else None
            return [(buffer.extend(needed) if needed else buffer).scatter(indices, rows, accumulate)]
        case "PushBack", (Buffer() as buffer, Value() as new):
            return [buffer.push(new)]
        case "PopBack", (Buffer() as buffer, _):
            return buffer.pop(wanted)
        case "Resize", (Buffer() as buffer, Value() as size):
            return [buffer.extend(size).cut(size)]
        case "ZerosLike", (Buffer() as buffer,):
            return [buffer.zeros()]
    assert op.name == "tf.AddN"
    return [functools.reduce(Buffer.add, [term for term in operands if isinstance(term, Buffer)])]


def _element_shape(b: Builder, result: Value, buffer: Buffer) -> Value:
    """As declared where that is known, and else as the buffer has it."""
    if result.constant is not None:
        return b.const(result.constant)
    sizes = enumerate(buffer.layout.element, 1)
    return b.value([-1 if size is None else dim(b, buffer.data, axis) for axis, size in sizes], result.dtype)
