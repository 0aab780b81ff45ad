"""A list as plain tensors, and each thing that can be done to it.

Open sizes are always read off tensors here, never taken from symbolic sizes: those may be named after the very list
ops that are being replaced.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from atoll.dialects.resources import READ
from atoll.ir import DType, Value
from atoll.ir.types import I32, I64
from atoll.ops import Builder

from .layout import Layout

Count: TypeAlias = int | Value
Wanted: TypeAlias = Callable[[int], Value]  # by axis of the buffer, the size that a reader asks for, or -1
UNSET = -1  # the size of an element that was never written


def dim(b: Builder, x: Value, axis: int) -> Count:
    known = None if x.type.shape is None else x.type.shape[axis]
    return known if isinstance(known, int) else b.GatherV2(b.Shape(x), axis, 0)


def zero(b: Builder, dtype: DType) -> Value:
    return b.const(b"") if dtype.kind == "string" else b.cast(b.const(0), dtype)


@dataclass(frozen=True)
class Buffer:
    b: Builder
    layout: Layout
    data: Value
    extents: Sequence[Value]  # for each loose axis, the size of each element
    size: Value | None = None  # of a counted list, as a vector of one number

    @classmethod
    def from_parts(cls, b: Builder, layout: Layout, parts: Sequence[Value]) -> Buffer:
        end = 1 + len(layout.loose_axes)
        return cls(b, layout, parts[0], parts[1:end], *parts[end:])

    @classmethod
    def blank(cls, b: Builder, layout: Layout, shape: Sequence[Count]) -> Buffer:
        data = b.full(shape, zero(b, layout.dtype))
        extents = [b.full(shape[:1], UNSET) for _ in layout.loose_axes]
        return cls(b, layout, data, extents, b.const([0]) if layout.is_counted else None)

    @classmethod
    def from_rows(cls, b: Builder, layout: Layout, rows: Value) -> Buffer:
        rows = _ranked(b, rows, 1 + len(layout.element))
        return cls(b, layout, rows, [b.full([dim(b, rows, 0)], dim(b, rows, axis)) for axis in layout.loose_axes])

    @classmethod
    def from_pieces(cls, b: Builder, layout: Layout, whole: Value, lengths: Value) -> Buffer:
        """The list that concatenates to `whole`."""
        whole = _ranked(b, whole, len(layout.element))
        rest = [dim(b, whole, axis) for axis in range(1, len(layout.element))]
        if 1 not in layout.loose_axes:
            count, length = dim(b, lengths, 0), layout.element[0]
            each = length if isinstance(length, int) else dim(b, whole, 0) // b.Maximum(count, 1)
            return cls.from_rows(b, layout, b.Reshape(whole, [count, each, *rest]))
        lengths = b.cast(lengths, I32)
        offsets = b.arange(b.Maximum(b.Max(lengths, 0), 0))
        starts, limits = (b.ExpandDims(x, 1) for x in (b.Cumsum(lengths, 0, exclusive=True), lengths))
        padded = b.pad(whole, [[1, 0], *[[0, 0]] * len(rest)], zero(b, layout.dtype))
        pieces = cls.from_rows(b, layout, b.GatherV2(padded, b.where(offsets < limits, starts + offsets + 1, 0), 0))
        return replace(pieces, extents=[lengths, *pieces.extents[1:]])

    @property
    def parts(self) -> list[Value]:
        return [*self._columns, *filter(None, [self.size])]

    def length(self) -> Value:
        return self.b.Reshape(self.size, []) if self.size else self.b.value(dim(self.b, self.data, 0))

    def read(self, index: Value, wanted: Wanted) -> Value:
        b = self.b
        if self.extents:
            return b.Squeeze(self.gather(b.reshape(index, [1]), wanted), squeeze_dims=[0])
        if self.layout.is_static:
            return b.Reshape(self._row(index), self.layout.element)
        return b.GatherV2(self.data, b.reshape(index, []), 0)

    def gather(self, indices: Value, wanted: Wanted) -> Value:
        chosen = self._map(lambda column: self.b.GatherV2(column, indices, 0))
        return chosen._cropped(lambda axis: _first_size(self.b, wanted(axis), self._largest(axis))).data

    def stack(self, wanted: Wanted, length: int | None) -> Value:
        return self._trimmed(length)._cropped(wanted).data

    def concat(self, wanted: Wanted, leading: Value | None) -> tuple[Value, Value]:
        """The elements joined along their first axis, and their lengths. `leading` has those of unset elements."""
        b, pieces = self.b, self._trimmed(None)._cropped(wanted, first_axis=2)
        count, each, *rest = (dim(b, pieces.data, axis) for axis in range(self._rank))
        if 1 not in self.layout.loose_axes:
            whole = b.Reshape(pieces.data, [count * each, *rest])
            return whole, b.full([count], each, I64)
        unset = b.full([count], _first_size(b, wanted(1), pieces._largest(1), each))
        if leading is not None:
            unset = b.slice(b.concat([b.cast(leading, I32), unset], 0), 0, 0, count)
        lengths = _first_size(b, pieces.extents[0], unset)
        data = pieces._widened(pieces.data, {1: b.Maximum(b.Max(lengths, 0), 0)})
        used = b.arange(dim(b, data, 1)) < b.ExpandDims(lengths, 1)
        return b.GatherNd(data, b.Where(used)), b.cast(lengths, I64)

    def write(self, index: Value, item: Value, accumulate: bool = False) -> Buffer:
        b, position = self.b, self.b.reshape(index, [1])
        old = self._row(position) if accumulate and not self.extents else None
        ours, new = self._aligned(self._single(item))
        if accumulate:
            new = replace(new, data=new.data + (old or ours._row(position)))
        return ours._map(lambda column, row: b.XlaDynamicUpdateSlice(column, row, self._start(column, position)), new)

    def scatter(self, indices: Value, rows: Value, accumulate: bool) -> Buffer:
        b = self.b
        places = b.Reshape(indices, [dim(b, indices, 0), 1])
        ours, new = self._aligned(Buffer.from_rows(b, self.layout, rows))

        def update(column: Value, updates: Value) -> Value:
            name = "TensorScatterAdd" if accumulate and column is ours.data else "TensorScatterUpdate"
            return b.op(name, column, places, updates, bad_indices_policy="")[0]

        return ours._map(update, new)

    def push(self, item: Value) -> Buffer:
        if self.size:
            return replace(self.write(self.size, item), size=self.size + [1])  # noqa: RUF005
        ours, new = self._aligned(self._single(item))
        return ours._map(lambda *columns: self.b.concat(columns, 0), new)

    def pop(self, wanted: Wanted) -> tuple[Buffer, Value]:
        if self.size:
            # As in TensorFlow's own lowering, the shorter list gets a copy. A read of a variable is one already.
            copy = self.data if self.data.made_by(READ) else self.b.Identity(self.data)
            rest = replace(self, data=copy, size=(last := self.size - [1]))
            return rest, rest.read(last, wanted)
        last = self.length() - 1
        return self.cut(last), self.read(last, wanted)

    def extend(self, length: Value) -> Buffer:
        """Adds unset elements until there are `length` at least."""
        return self._map(lambda column: self._widened(column, {0: length}, None if column is self.data else UNSET))

    def cut(self, length: Count) -> Buffer:
        return self._map(lambda column: self.b.slice(column, 0, 0, length))

    def zeros(self) -> Buffer:
        return replace(self, data=self.b.ZerosLike(self.data))

    def add(self, other: Buffer) -> Buffer:
        b, ours = self.b, self
        if self.layout.grows:
            ours, other = self.extend(other.length()), other.extend(self.length())
        ours, other = ours._aligned(other)
        extents = list(map(b.Maximum, ours.extents, other.extents))
        size = ours.size and b.Maximum(ours.size, other.size)
        return Buffer(b, self.layout, ours.data + other.data, extents, size)

    @property
    def _rank(self) -> int:
        return 1 + len(self.layout.element)

    @property
    def _columns(self) -> list[Value]:
        """The tensors that have a row for each element."""
        return [self.data, *self.extents]

    def _map(self, function: Callable[..., Value], *others: Buffer) -> Buffer:
        data, *extents = map(function, self._columns, *(other._columns for other in others))
        return replace(self, data=data, extents=extents)

    def _single(self, item: Value) -> Buffer:
        b, element = self.b, self.layout.element
        if all(isinstance(size, int) for size in element):
            return Buffer.from_rows(b, self.layout, b.Reshape(item, [1, *element]))
        return Buffer.from_rows(b, self.layout, b.ExpandDims(_ranked(b, item, len(element)), 0))

    def _start(self, column: Value, position: Value) -> Value:
        return self.b.concat([position, [0] * (column.rank - 1)], 0) if column.rank > 1 else position

    def _row(self, index: Value) -> Value:
        """The row at an index, with its first axis. XLA's slices need fixed sizes, and a gather needs none."""
        b, position = self.b, self.b.reshape(index, [1])
        if self.layout.is_static:
            return b.Slice(self.data, self._start(self.data, position), [1, *self.layout.element])
        return b.GatherV2(self.data, position, 0)

    def _trimmed(self, length: int | None) -> Buffer:
        """Without its spare rows."""
        return self.cut(self.length() if length is None else length) if self.size else self

    def _widened(self, x: Value, sizes: dict[int, Count], fill: int | None = None) -> Value:
        """`x`, padded until it has these sizes at least; by default with zeros."""
        b = self.b
        paddings: list[list[Count]] = [[0, 0] for _ in range(x.rank)]
        for axis, size in sizes.items():
            paddings[axis][1] = b.Maximum(size, dim(b, x, axis)) - dim(b, x, axis)
        return b.pad(x, paddings, zero(b, x.dtype) if fill is None else fill) if sizes else x

    def _aligned(self, other: Buffer) -> tuple[Buffer, Buffer]:
        """Both lists, with rows of one shape."""

        def like(a: Buffer, b: Buffer) -> Buffer:
            sizes = {axis: dim(self.b, b.data, axis) for axis in self.layout.loose_axes}
            return replace(a, data=self._widened(a.data, sizes))

        return like(self, other), like(other, self)

    def _cropped(self, wanted: Wanted, first_axis: int = 1) -> Buffer:
        """With rows as large as the elements, which have to be alike from `first_axis` on."""
        b, data = self.b, self.data
        for axis in self.layout.loose_axes:
            if axis >= first_axis:
                size = _first_size(b, self._largest(axis), wanted(axis), dim(b, data, axis))
                data = b.slice(self._widened(data, {axis: size}), axis, 0, size)
        return replace(self, data=data)

    def _largest(self, axis: int) -> Value:
        """Of the elements' sizes along a loose axis. It is negative where none is set."""
        return self.b.Max(self.extents[self.layout.loose_axes.index(axis)], 0)


def _ranked(b: Builder, x: Value, rank: int) -> Value:
    return x if x.type.shape is not None else b.Reshape(x, b.Reshape(b.Shape(x), [rank]))


def _first_size(b: Builder, size: Count, *others: Count) -> Value:
    """The first that is not negative, or else the last."""
    size = b.value(size)
    return b.where(size >= 0, size, _first_size(b, *others)) if others else size
