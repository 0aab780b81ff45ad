"""Ops that read images at computed places: crops of boxes, and projective transforms."""

from __future__ import annotations

from collections.abc import Callable

from atoll.ir import Dim, Op, Unsupported, Value
from atoll.ir.types import F32, I32

from .. import shapes
from ..builder import Builder, Operand
from ..math.indices import clip
from ..table import expands
from .resampling import round_half_away


def _reader(b: Builder, images: Value, image: Value) -> Callable[[Value, Value], Value]:
    """A function of whole rows and columns that gives the pixels there, in the images that `image` names."""
    batch, height, width, channels = images.shape
    pixels = b.reshape(images, [batch * height * width, channels])

    def read(y: Value, x: Value) -> Value:
        row, column = clip(b, b.cast(y, I32), 0, height - 1), clip(b, b.cast(x, I32), 0, width - 1)
        return b.GatherV2(pixels, (image[:, None, None] * height + row) * width + column, 0)

    return read


def _interpolate(b: Builder, read: Callable[[Value, Value], Value], y: Value, x: Value) -> Value:
    top, left = b.Floor(y), b.Floor(x)

    def blend(first: Value, second: Value, share: Value) -> Value:
        first = b.cast(first, F32)
        return first + (b.cast(second, F32) - first) * b.expand_dims(share, 3)

    upper, lower = (blend(read(row, left), read(row, left + 1), x - left) for row in (top, top + 1))
    return blend(upper, lower, y - top)


def _or_fill(b: Builder, images: Value, y: Value, x: Value, pixels: Value, fill: Operand) -> Value:
    inside = (y >= 0) & (y <= images.shape[1] - 1) & ((x >= 0) & (x <= images.shape[2] - 1))
    return b.where(b.expand_dims(inside, 3), pixels, fill)


def _places(b: Builder, start: Value, end: Value, count: Dim, dim: Dim) -> Value:
    """[boxes, count]: even steps from each start to its end, in pixels. A single one lies in the middle."""
    start, end, last = b.expand_dims(start, 1), b.expand_dims(end, 1), b.value(dim - 1, F32)
    if count == 1:
        return 0.5 * (start + end) * last
    steps = start * last + b.cast(b.arange(count), F32) * ((end - start) * last / (count - 1))
    return steps if isinstance(count, int) else b.where(b.value(count) > 1, steps, 0.5 * (start + end) * last)


@expands("CropAndResize")
def _crop_and_resize(b: Builder, images: Value, boxes: Value, image: Value, size: Value, *, op: Op) -> Value:
    (top, left, bottom, right), (height, width) = b.op("Unpack", boxes, num=4, axis=1), shapes.contents(size)
    y = b.expand_dims(_places(b, top, bottom, height, images.shape[1]), 2)
    x = b.expand_dims(_places(b, left, right, width, images.shape[2]), 1)
    read = _reader(b, b.cast(images, F32), image)
    is_nearest = op["method"] == "nearest"
    pixels = read(round_half_away(b, y), round_half_away(b, x)) if is_nearest else _interpolate(b, read, y, x)
    return _or_fill(b, images, y, x, pixels, op["extrapolation_value"])


def _fold_back(b: Builder, x: Value, dim: Dim, mode: str) -> Value:
    """Brings a coordinate from outside the image into it."""
    length = b.value(dim, F32)
    if mode == "CONSTANT":
        return x
    if mode == "REFLECT":
        turn = b.Abs(x) - 2 * length * b.Floor(b.Abs(x) / (2 * length))
        x = b.where(turn < length, b.where(x < 0, turn - 1, turn), 2 * length - turn - b.cast(x >= 0, F32))
    elif mode == "WRAP":  # TensorFlow counts turns of one length less than it then takes away
        turns = b.Floor(b.Abs(x) / b.Maximum(length - 1, 1))
        x = b.where(x < 0, x + length * (turns + 1), b.where(x > length - 1, x - length * turns, x))
    elif mode != "NEAREST":
        raise Unsupported(f"it has the unknown fill mode '{mode}'")
    return clip(b, x, 0, length - 1)


@expands("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def _project(b: Builder, images: Value, transforms: Value, size: Value, *fills: Value, op: Op) -> Value:
    fill = b.value(fills[0] if fills else 0, images.dtype)
    rows, columns = (b.cast(b.arange(count), F32) for count in shapes.contents(size))
    matrix = b.op("Unpack", b.reshape(transforms, [transforms.shape[0], 1, 1, 8]), num=8, axis=3)
    x, y, depth = (p * columns + q * rows[:, None] + r for p, q, r in (matrix[:3], matrix[3:6], (*matrix[6:], 1)))
    y, x = (_fold_back(b, each / depth, images.shape[axis], op["fill_mode"]) for axis, each in ((1, y), (2, x)))
    read = _reader(b, images, b.arange(images.shape[0]))

    def read_or_fill(y: Value, x: Value) -> Value:
        return _or_fill(b, images, y, x, read(y, x), fill)

    if op["interpolation"] == "NEAREST":
        pixels = read_or_fill(round_half_away(b, y), round_half_away(b, x))
    else:
        pixels = b.cast(_interpolate(b, read_or_fill, y, x), images.dtype)
    return b.where(b.expand_dims(b.Equal(depth, 0), 3), fill, pixels)
