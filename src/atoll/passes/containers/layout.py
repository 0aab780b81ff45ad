"""Chooses how the lists of a family are stored."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from atoll.ir import Dim, DType, Op, PartialShape, Size, Type, Unsupported, Value, dominates, sizes
from atoll.ir.types import F32, I32
from atoll.ops.containers import list_shapes
from atoll.ops.containers.list_shapes import BLANKS, CREATORS, READS, WRITES, certain, stated_shape, written_shape
from atoll.ops.containers.lists import resizes

from .families import Family

MAX_SPARE_BYTES = 1 << 24  # a larger limit on a list's length is likely a mere guard, so the list grows instead
FILLED = "_filled"  # an attribute of an empty list that is sure to reach its limit
_PUSH_AND_POP = ("tf.TensorListPushBack", "tf.TensorListPopBack")


@dataclass(frozen=True)
class Layout:
    """A list is a buffer with a row for each element.

    A counted list has spare rows, and a size beside it. Any other has as many rows as elements. Along a loose axis
    elements may differ in size: the buffer has room for the largest, and a vector beside it has each one's size.
    """

    dtype: DType
    element: PartialShape  # None marks a loose axis
    rows: int | None
    is_counted: bool
    grows: bool  # the buffer gains or loses rows
    is_static: bool  # no tensor may have an open dimension

    @property
    def loose_axes(self) -> list[int]:
        """Counted as axes of the buffer."""
        return [axis for axis, dim in enumerate(self.element, 1) if dim is None]

    @property
    def types(self) -> list[Type]:
        buffer = Type(self.dtype, (self.rows, *self.element)).plain
        return [buffer, *[Type(I32, (self.rows,))] * len(self.loose_axes), *[Type(I32, (1,))] * self.is_counted]


def choose_layout(family: Family, open_sizes: bool) -> Layout:
    """Raises `Unsupported` where no layout will do; without `open_sizes`, an error where no static one will."""
    creators = family.named(*CREATORS)
    element = _element_shape(family)
    if not open_sizes and not Type(F32, element).is_static:
        raise creators[0].error("needs an element shape that is fully known")
    if element is None:
        if family.named(*READS) or written_shapes(family):
            raise Unsupported(
                "the rank of the list's elements is unknown, or differs among them",
                "Give the TensorArray an element_shape, and the inputs their shapes with --input-shape.",
            )
        element = ()
    dtype, resizers = _dtype(family), [op for op in family.ops if _changes_length(op, open_sizes)]
    limits = [limit_of(creator) for creator in creators]
    is_counted = (
        None not in limits
        and all(op.name in _PUSH_AND_POP for op in resizers)
        and (len(set(limits)) == 1 or not family.named("tf.AddN"))
        and not (open_sizes and any(_is_wasteful(creator, Type(dtype, element)) for creator in creators))
    )
    lengths = limits if is_counted else [list_shapes.first_length(creator) for creator in creators]
    grows = bool(resizers) and not is_counted
    if not open_sizes:
        _require_static(creators, resizers if grows else [])
    rows = lengths[0] if len(set(lengths)) == 1 and isinstance(lengths[0], int) and not grows else None
    return Layout(dtype, element, rows, is_counted, grows, not open_sizes)


def _require_static(creators: Sequence[Op], resizers: Sequence[Op]) -> None:
    for creator in creators:
        length = limit_of(creator) if creator.name == "tf.EmptyTensorList" else list_shapes.first_length(creator)
        if not isinstance(length, int):
            raise creator.error("needs a constant bound on the number of elements")
    for op in resizers:
        raise op.error("changes the length of a list whose size is fixed")


def _changes_length(op: Op, open_sizes: bool) -> bool:
    if op.name == "tf.TensorListScatterIntoExistingList" and not open_sizes:
        return False  # XLA's lists do not grow by a scatter
    return op.name in (*_PUSH_AND_POP, "tf.TensorListResize") or resizes(op)


def limit_of(creator: Op) -> Dim | None:
    """The most elements that an empty list may come to hold."""
    limit = list_shapes.number(creator.operands[1]) if creator.name == "tf.EmptyTensorList" else None
    return limit if limit is not None and sizes.is_nonnegative(limit) else None


def _is_wasteful(creator: Op, element: Type) -> bool:
    limit, fixed = limit_of(creator), [dim for dim in element.shape or () if isinstance(dim, int)]
    spare_rows = limit - 1 if isinstance(limit, int) and FILLED not in creator.attrs else 0
    return spare_rows * math.prod(fixed) * element.dtype.numpy.itemsize > MAX_SPARE_BYTES


def _dtype(family: Family) -> DType:
    used = list(dict.fromkeys(filter(None, map(list_shapes.item_dtype, family.ops))))
    if len(used) > 1:
        raise Unsupported("the list's elements differ in type")
    if used and used[0].kind in ("variant", "resource"):
        raise Unsupported("the list holds handles", "Keep only tensors in it.")
    typed = [subtype.dtype for value in family.values for subtype in value.dtype.subtypes]
    return next((dtype for dtype in (*used, *typed) if dtype.kind not in ("variant", "resource")), F32)


def written_shapes(family: Family) -> list[PartialShape | None]:
    return [written_shape(op) for op in family.named(*WRITES, *CREATORS) if op.name not in BLANKS]


def _element_shape(family: Family) -> PartialShape | None:
    """The size that all elements have along each axis, if it can be computed wherever a blank list is made."""
    written = written_shapes(family)
    stated = [stated_shape(op) for op in family.named(*BLANKS, *READS)]
    ranked = [shape for shape in (*written, *stated) if shape is not None]
    if len({len(shape) for shape in ranked}) != 1:
        return None
    if None in written:
        ranked.append((None,) * len(ranked[0]))
    declared = [certain(stated_shape(op)) or (None,) * len(ranked[0]) for op in family.named(*CREATORS)]
    blanks = family.named(*BLANKS)
    element = []
    for axis, dims in enumerate(zip(*ranked, strict=True)):
        # TensorFlow holds each element to the declared size. Otherwise all that is written or asked for has to agree.
        promised = {shape[axis] if len(shape) == len(ranked[0]) else None for shape in declared}
        element.append(_only(promised, blanks, otherwise=_only(set(dims) - {-1}, blanks)))
    return tuple(element)


def _only(dims: set[Dim | None], places: Sequence[Op], otherwise: Dim | None = None) -> Dim | None:
    """The one size in a set, if it can be computed at each place."""
    dim = next(iter(dims)) if len(dims) == 1 else None
    is_computable = dim is not None and all(dominates(value, place) for value in origins(dim) for place in places)
    return dim if is_computable else otherwise


def origins(dim: Dim) -> list[Value]:
    """The values that a size is computed from."""
    return [atom.args[0] for atom in dim.symbols()] if isinstance(dim, Size) else []
