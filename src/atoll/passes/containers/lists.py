"""Turns TensorLists into plain tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence

from atoll.dialects import func
from atoll.dialects.resources import LOCAL_VARIABLE
from atoll.ir import Op, Type, Unsupported, Value, module_pass
from atoll.ir.types import I32, RESOURCE, VARIANT
from atoll.ops import Builder, decompose
from atoll.ops.containers.list_shapes import BLANKS, CREATORS, LIST_OPS, operand
from atoll.ops.containers.lists import ACCUMULATE, resizes
from atoll.ops.inference import infer_block

from .buffers import Buffer, Count, dim
from .families import ON_LISTS, VARIABLE_OPS, Families, Family, Parts, item, privatize_callees, split
from .layout import Layout, choose_layout
from .preparation import separate_blanks, shorten_whole_accesses, size_by_trips

_OLD_FORMS = ("tf.TensorListScatter", "tf.TensorListScatterV2", "tf.TensorListConcat")
_HOLDER_OPS = (
    *VARIABLE_OPS, *BLANKS, *ON_LISTS, "tf.TensorListSetItem", "tf.TensorListGetItem", "tf.TensorListPushBack",
    "tf.TensorListPopBack", "tf.TensorListLength", "tf.TensorListResize", "tf.TensorListElementShape",
)  # fmt: skip


@module_pass("tf-tensor-list-ops-decomposition")
def decompose_lists(module: Op, *, open_sizes: bool = False) -> None:
    """Turns each TensorList into a buffer with a row for each element.

    Lengths and element shapes have to be static. With `open-sizes` they may be open, lists may grow, and elements
    may differ in size; a list that still cannot be stored is left in place.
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
    while True:
        for function in func.functions(module):
            infer_block(function.body)
        shorten_whole_accesses(module)
        families = Families(module)
        pending = [f for f in families.all() if any(op not in spared for op in f.named(*CREATORS))]
        if privatize_callees(families, pending, "tensorlist_decomposed"):
            continue
        for family in pending if open_sizes else ():
            size_by_trips(family)
        holders = _holders(families)
        layouts = _choose_layouts([family for family in pending if not family.held], holders, open_sizes)
        # The shapes of other lists may depend on what comes out of lists of lists.
        layouts = {family: layout for family, layout in layouts.items() if family in holders} or layouts
        if layouts:
            _Lowering(families, layouts, holders).run(module)
        if not layouts or (len(layouts) == len(pending) and not any(f.held for f in pending)):
            return


def _holders(families: Families) -> dict[Family, list[Family]]:
    """For each family, the variables and lists that hold it, directly or not."""
    holders: dict[Family, list[Family]] = {}
    for family in families.all():
        inner = families.held_by(family)
        while inner is not None and family not in holders.setdefault(inner, []):
            holders[inner].append(family)
            inner = families.held_by(inner)
    return holders


def _choose_layouts(
    families: Sequence[Family], holders: dict[Family, list[Family]], open_sizes: bool
) -> dict[Family, Layout]:
    layouts = {}
    for family in families:
        try:
            _require_only(family, (*LIST_OPS, *ON_LISTS, *VARIABLE_OPS))
            layout = choose_layout(family, open_sizes)
            if layout.dtype.kind in ("variant", "resource") and any(map(item, family.ops)):
                raise Unsupported("the list holds handles", "keep only tensors in it")
            for holder in holders.get(family, ()):
                _require_only(holder, _HOLDER_OPS)
                if holder.named(*ON_LISTS) and len(layout.types) > 1:
                    raise Unsupported("lists of lists are added up, as in a second derivative through nested loops")
            layouts[family] = layout
        except Unsupported as reason:
            for op in family.named(*LIST_OPS) if open_sizes else ():
                op.attrs["_refused"] = [reason.cause, reason.fix]
    return layouts


def _require_only(family: Family, names: Collection[str]) -> None:
    if family.is_exposed:
        raise Unsupported("the list is an input, an output or a variable of the model", "stack it into a tensor")
    for op in family.ops:
        if op.name not in names:
            raise Unsupported(f"the list is used by {op.name.removeprefix('tf.')}")


class _Lowering:
    """One round: replaces the lists of some families, and gives whatever holds them a copy for each part."""

    def __init__(self, families: Families, layouts: dict[Family, Layout], holders: dict[Family, list[Family]]) -> None:
        self.layouts = {value: layout for family, layout in layouts.items() for value in family.values}
        self.types = {value: layout.types for value, layout in self.layouts.items()}
        self.contents: dict[Value, list[Type]] = {}  # the parts of what a holder holds directly
        for family, layout in layouts.items():
            for holder in holders.get(family, ()):
                inner = layout.types if families.held_by(holder) is family else [Type(VARIANT, ())] * len(layout.types)
                is_variable = bool(holder.named(LOCAL_VARIABLE))
                types = [Type(RESOURCE.holding(each) if is_variable else VARIANT, ()) for each in inner]
                self.types.update(dict.fromkeys(holder.values, types))
                self.contents.update(dict.fromkeys(holder.values, inner))
        # Symbolic sizes are computed now, while the values that they are named after still exist.
        self.blank_shapes = {op: _blank_shape(op, layouts[f]) for f in layouts for op in f.named(*BLANKS)}

    def run(self, module: Op) -> None:
        split(module, self.types, self._lower)

    def _lower(self, op: Op, parts: Parts) -> None:
        with Builder(op) as b:
            if holder := next((value for value in (*op.operands, *op.results) if value in self.contents), None):
                self._replicate(b, op, parts, self.contents[holder])
                return
            layout = self.layouts[op.results[0] if op.name in CREATORS else op.operands[0]]
            if op.name in BLANKS:
                results: Sequence[Buffer | Value] = [Buffer.blank(b, layout, self.blank_shapes[op])]
            else:
                operands = [Buffer.from_parts(b, layout, parts[v]) if v in parts else v for v in op.operands]
                results = _lower_op(b, op, layout, *operands)
            for result, new in zip(op.results, results, strict=True):
                if isinstance(new, Buffer):
                    parts[result] = new.parts
                else:
                    result.replace_with(_with_known_sizes(b, new, result.type))

    def _replicate(self, b: Builder, op: Op, parts: Parts, contents: Sequence[Type]) -> None:
        """A variable or list of tuples is a tuple of variables or lists."""
        copies = []
        for index, content in enumerate(contents):
            operands = [parts[value][index] if value in parts else value for value in op.operands]
            if (shape := operand(op, "element_shape")) is not None:
                operands = [b.const(-1) if value is shape else value for value in operands]
            types = [self.types[result][index] if result in self.types else result.type for result in op.results]
            attrs = op.attrs | ({"element_dtype": content.dtype} if op.name in BLANKS else {})
            copies.append(b.create(op.name, operands, types, attrs).results)
        for result, new in zip(op.results, zip(*copies, strict=True), strict=True):
            if result in self.types:
                parts[result] = new
            else:
                result.replace_with(b.const(-1, result.dtype) if op.name == "tf.TensorListElementShape" else new[0])


def _blank_shape(op: Op, layout: Layout) -> list[Count]:
    with Builder(op) as b:
        has_rows = layout.is_counted or op.name == "tf.TensorListReserve"
        rows = layout.rows if layout.rows is not None else b.Identity(op.operands[1]) if has_rows else 0
        sizes = [
            b.Maximum(_stated(b, op, axis), 0) if size is None else size if isinstance(size, int) else b.value(size)
            for axis, size in enumerate(layout.element, 1)
        ]
        # Identities follow their operands when those are replaced in turn.
        return [rows, *(size if isinstance(size, int) else b.Identity(size) for size in sizes)]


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


def _lower_op(b: Builder, op: Op, layout: Layout, *operands: Buffer | Value) -> Sequence[Buffer | Value]:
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
