"""Turns TensorLists into plain tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence

from atoll.dialects import func
from atoll.ir import Op, Type, Unsupported, Value, module_pass
from atoll.ir.types import I32
from atoll.ops import Builder, decompose
from atoll.ops.containers.list_shapes import BLANKS, CREATORS, LIST_OPS, operand
from atoll.ops.containers.lists import ACCUMULATE, resizes
from atoll.ops.inference import infer_block

from .buffers import Buffer, Count, dim
from .families import ON_LISTS, Families, Family, Parts, privatize_callees
from .holders import Holders
from .kinds import sort_by_kind
from .layout import Layout, choose_layout, written_shapes
from .preparation import deduce_rank, forward_fixed_item, separate_blanks, shorten_whole_accesses, size_by_trips

_OLD_FORMS = ("tf.TensorListScatter", "tf.TensorListScatterV2", "tf.TensorListConcat")


@module_pass("tf-tensor-list-ops-decomposition")
def decompose_lists(module: Op, *, open_sizes: bool = False) -> None:
    """Turns each TensorList into a buffer with a row for each element.

    Lengths and element shapes have to be static. With `open-sizes` they may be open, lists may grow, and elements
    may differ in size. A list that leaves the program, or that an unknown op uses, stays as it is.
    """
    found = list(module.walk(*CREATORS, *_OLD_FORMS))
    expand([op for op in found if op.name in _OLD_FORMS])
    if found:
        lower_lists(module, open_sizes)


def expand(ops: Sequence[Op]) -> None:
    for op in ops:
        with Builder(op) as b:
            try:
                op.replace_with(decompose(b, op) or ())
            except Unsupported as reason:
                raise op.error(f"cannot be decomposed: {reason.cause}") from reason


def lower_lists(module: Op, open_sizes: bool, spared: Collection[Op] = ()) -> None:
    """Lowers all lists but those that the `spared` ops make.

    It takes a round for each level of lists in lists, and another where shapes become known only by lowering.
    """
    if open_sizes:
        separate_blanks([op for op in module.walk(*BLANKS) if op not in spared])
    while _lower_some(module, open_sizes, spared):
        pass


def _lower_some(module: Op, open_sizes: bool, spared: Collection[Op]) -> bool:
    """Returns whether another round may get further."""
    for function in func.functions(module):
        infer_block(function.body)
    families = Families(module)
    holders = Holders(families)
    pending = [family for family in families.all() if any(op not in spared for op in family.named(*CREATORS))]
    if privatize_callees(families, pending, "tensorlist_decomposed") or sort_by_kind(pending, holders):
        return True
    for rewrite in (shorten_whole_accesses, forward_fixed_item) if open_sizes else ():
        if [family for family in pending if rewrite(family)]:
            return True
    for family in pending if open_sizes else ():
        size_by_trips(family)
    layouts = _choose_layouts([family for family in pending if not family.held], holders, open_sizes)
    if not layouts:
        return open_sizes and any(map(deduce_rank, pending))
    # Lowering one list may tell the shape of another's elements, so those of which least is known come last.
    first = [f for f in layouts if f in holders] or [f for f in layouts if None not in written_shapes(f)] or layouts
    layouts = {family: layouts[family] for family in first}
    layout_at = {op: layout for family, layout in layouts.items() for op in family.ops}
    # Symbolic sizes are computed now, while the values that they are named after still exist.
    shapes = {op: _blank_shape(op, layout) for op, layout in layout_at.items() if op.name in BLANKS}

    def lower(b: Builder, op: Op, parts: Parts) -> None:
        if op in shapes:
            parts[op.result] = Buffer.blank(b, layout_at[op], shapes[op]).parts
        else:
            _lower(b, op, parts, layout_at[op])

    holders.split({family: layout.types for family, layout in layouts.items()}, lower)
    return len(layouts) < len(pending)


def _choose_layouts(families: Sequence[Family], holders: Holders, open_sizes: bool) -> dict[Family, Layout]:
    layouts = {}
    for family in families:
        try:
            holders.require_known_uses(family)
            layout = choose_layout(family, open_sizes)
            if len(layout.types) > 1 and any(holder.named(*ON_LISTS) for holder in holders.get(family, ())):
                raise Unsupported("lists of lists are added up, as in a second derivative through nested loops")
            layouts[family] = layout
        except Unsupported as reason:
            for op in family.named(*LIST_OPS) if open_sizes else ():
                op.attrs["_refused"] = [reason.cause, reason.fix]
    return layouts


def _lower(b: Builder, op: Op, parts: Parts, layout: Layout) -> None:
    for names, shape in ((("index", "size"), []), (("indices", "lengths", "leading_dims"), [-1])):
        if (value := operand(op, *names)) is not None and value.type.shape is None:
            op.set_operand(op.operands.index(value), b.Reshape(value, shape))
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
            length = op.result.type.plain.shape[0] if op.result.type.shape else None  # type: ignore[index]
            return [buffer.stack(wanted, length)]  # type: ignore[arg-type]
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
    return [functools.reduce(Buffer.add, [term for term in operands if isinstance(term, Buffer)])]


def _element_shape(b: Builder, result: Value, buffer: Buffer) -> Value:
    if result.constant is not None:
        return b.const(result.constant)
    sizes = enumerate(buffer.layout.element, 1)
    return b.value([-1 if size is None else dim(b, buffer.data, axis) for axis, size in sizes], result.dtype)
