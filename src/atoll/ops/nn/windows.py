"""The geometry of sliding windows, which convolutions, pools and patches share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from atoll.ir import Array, Dim, Op, Shape, Unsupported, Value, sizes

from .. import shapes
from ..builder import Builder
from ..shapes import Contradiction


class Window(NamedTuple):
    """How a window slides along one axis."""

    size: Dim
    stride: int = 1
    dilation: int = 1
    padding: str | tuple[int, int] = "VALID"

    @property
    def span(self) -> Dim:
        return (self.size - 1) * self.dilation + 1

    def places(self, dim: Dim) -> Dim:
        """The number of places that it takes on an axis of this size."""
        if self.padding == "SAME":
            return sizes.ceil_div(dim, self.stride)
        count = (dim + sum(self.pads(dim)) - self.span + self.stride) // self.stride
        return max(count, 0) if isinstance(count, int) else count

    def pads(self, dim: Dim) -> tuple[Dim, Dim]:
        """How far it reaches beyond each end of an axis of this size."""
        if not isinstance(self.padding, str):
            return self.padding
        if self.padding == "VALID":
            return 0, 0
        total = sizes.maximum((self.places(dim) - 1) * self.stride + self.span - dim, 0)
        return total // 2, total - total // 2

    def starts(self, b: Builder, dim: Dim) -> Value:
        """The first position of each place. It is negative in the padding."""
        return b.arange(self.places(dim)) * self.stride - self.pads(dim)[0]

    def positions(self, b: Builder, dim: Dim) -> Value:
        """A row for each place, with the positions that the window reads there."""
        return b.expand_dims(self.starts(b, dim), 1) + b.arange(self.size) * self.dilation


def is_channels_first(op: Op) -> bool:
    layout = op.attrs.get("data_format", "NHWC")
    if layout == "NCHW_VECT_C":
        raise Unsupported("its layout is NCHW_VECT_C", "export the model with the NHWC layout")
    return bool(layout.startswith(("NC", "CHANNELS_FIRST")))


def nhwc_order(op: Op, items: Sequence[Any]) -> tuple[Any, ...]:
    """What an op gives for each axis of its layout, with the channels last."""
    return (items[0], *items[2:], items[1]) if is_channels_first(op) else tuple(items)


def own_order(op: Op, items: Sequence[Any]) -> tuple[Any, ...]:
    """The inverse of `nhwc_order`."""
    return (items[0], items[-1], *items[1:-1]) if is_channels_first(op) else tuple(items)


def to_nhwc(b: Builder, op: Op, x: Value) -> Value:
    return b.move_axis(x, 1, -1) if is_channels_first(op) else x


def from_nhwc(b: Builder, op: Op, x: Value) -> Value:
    return b.move_axis(x, -1, 1) if is_channels_first(op) else x


def windows_of(op: Op, extents: Sequence[Dim], strides: Sequence[int] = ()) -> list[Window]:
    """An op's window along each axis of space, from the extents along those axes and the op's attributes."""
    strides = strides or op["strides"]
    if len(strides) != len(extents) + 2:
        raise Contradiction(f"it has {len(strides)} strides for a window of rank {len(extents)}")
    dilations = op.attrs.get("dilations") or op.attrs.get("rates") or [1] * len(strides)
    paddings = [op["padding"]] * len(strides)
    if op["padding"] == "EXPLICIT":
        paddings = list(zip(op["explicit_paddings"][::2], op["explicit_paddings"][1::2], strict=True))
    return list(map(Window, extents, *(nhwc_order(op, each)[1:-1] for each in (strides, dilations, paddings))))


def slid_shape(shape: Shape, windows: Sequence[Window]) -> Shape:
    """A channels-last shape, with the number of places along each axis of space."""
    shapes.same(len(shape), len(windows) + 2)
    return (shape[0], *map(Window.places, windows, shape[1:]), shape[-1])


def paddings_of(shape: Shape, windows: Sequence[Window]) -> list[tuple[Dim, Dim]]:
    return [(0, 0), *map(Window.pads, windows, shape[1:]), (0, 0)]


def slide(
    b: Builder, x: Value, windows: Sequence[Window], build: Callable[..., Value], fill: Any = 0, **attrs: Any
) -> Value:
    """Has `build(x, strides=, padding=)` make an op of the core, which knows only SAME and VALID."""
    margins, padding = paddings_of(x.shape, windows), "SAME"
    if margins != paddings_of(x.shape, [window._replace(padding=padding) for window in windows]):
        x, padding = b.pad(x, margins, fill), "VALID"
    return build(x, strides=[1, *(window.stride for window in windows), 1], padding=padding, **attrs)


def patches(b: Builder, x: Value, windows: Sequence[Window], fill: Any = 0) -> Value:
    """What the window holds at each place: [batch, *places, elements of the window, channels]."""
    channels = x.shape[-1]
    places = slid_shape(x.shape, windows)[:-1]
    x = b.pad(x, paddings_of(x.shape, windows), fill)
    for axis, window in reversed(list(enumerate(windows, 1))):
        starts = b.expand_dims(b.arange(places[axis]) * window.stride, 1)
        x = b.move_axis(b.GatherV2(x, starts + b.arange(window.size) * window.dilation, axis), axis + 1, -2)
        x = b.reshape(x, [*x.shape[:-2], x.shape[-2] * x.shape[-1]])
    return b.reshape(x, [*places, shapes.product(window.size for window in windows), channels])


def window_views(x: Array, windows: Sequence[Window], fill: Any = 0) -> list[Array]:
    """For each element of the window, what it reads at all places: [batch, *places, channels]."""
    padded = np.pad(x, np.array(paddings_of(x.shape, windows)), constant_values=fill)
    return [padded[index] for index in window_indices(x.shape, windows)]


def window_indices(shape: Shape, windows: Sequence[Window]) -> list[tuple[slice, ...]]:
    """For each element of the window, the index of what it reads in the padded input."""
    counts = slid_shape(shape, windows)[1:-1]

    def read(window: Window, count: Dim, offset: int) -> slice:
        start = offset * window.dilation
        return slice(start, start + count * window.stride, window.stride)

    offsets = np.ndindex(*(shapes.static(window.size) for window in windows))
    return [(slice(None), *map(read, windows, counts, offset)) for offset in offsets]
