"""Quantisation parameters: the scale and zero point for a range, the scales of weights, and quantised constants."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from atoll.dialects import tfl
from atoll.dialects.quant import Uniform
from atoll.ir import Array, Builder, DType, Value
from atoll.ir.deferred import Deferred
from atoll.ir.pages import release_pages
from atoll.ir.types import I8, I16

WEIGHT_LEVELS = 127  # on each side of zero
_FINEST = 1e-18  # the product of two scales is still a normal float32
SLAB = 1 << 17  # elements that are converted at a time
SLABS_HELD = 24  # in memory


class Range(NamedTuple):
    low: float
    high: float

    @classmethod
    def of(cls, array: Array) -> Range:
        return cls(float(array.min(initial=math.inf)), float(array.max(initial=-math.inf)))

    @classmethod
    def of_weights(cls, array: Array) -> Range:
        return hull(cls.of(array[index]) for index in slabs(array))

    @property
    def width(self) -> float:
        """With zero, which is always representable."""
        return max(self.high, 0) - min(self.low, 0)

    @property
    def peak(self) -> float:
        return max(self.high, -self.low, 0)

    def within(self, limits: Range) -> Range:
        return Range(*(min(max(end, limits.low), limits.high) for end in self))


EVERYTHING = Range(-math.inf, math.inf)


def hull(ranges: Iterable[Range]) -> Range:
    lows, highs = zip(*ranges, strict=True)
    return EVERYTHING if any(map(math.isnan, lows)) else Range(min(lows), max(highs))


def per_tensor(storage: DType, scale: float, zero_point: int = 0) -> Uniform:
    return Uniform(storage, (float(np.float32(max(scale, _FINEST))),), (zero_point,))


def covering(span: Range, storage: DType, symmetric: bool = False) -> Uniform:
    """The parameters with the finest scale that cover a range. LiteRT's 16-bit kernels take only symmetric ones."""
    if symmetric or storage is I16 or not span.width:
        return per_tensor(storage, (span.peak or 1) / np.iinfo(storage.numpy).max)
    scale = span.width / 255
    return per_tensor(storage, scale, round(-128 - min(span.low, 0) / scale))


def representable(uniform: Uniform) -> Range:
    """The numbers that these parameters represent to within a step."""
    limits, (scale,), (zero,) = np.iinfo(uniform.storage.numpy), uniform.scales, uniform.zero_points
    return Range((limits.min - 1 - zero) * scale, (limits.max + 1 - zero) * scale)


def weight_peaks(weights: Array, axis: int | None) -> Array:
    """The largest magnitude at each position along `axis`, or of all."""
    others = tuple(each for each in range(weights.ndim) if each != axis)
    peaks = np.zeros([1 if each in others else size for each, size in enumerate(weights.shape)], np.float32)
    for index in slabs(weights):
        known = _part(peaks, index)
        np.maximum(known, abs(weights[index]).max(others, keepdims=True, initial=0), out=known)
    return peaks.reshape(-1)


def weight_scales(weights: Array, axis: int | None, trained: bool = False) -> Array:
    """One for each position along `axis`, or one for all. They are finite only if the weights are."""
    peaks = weight_peaks(weights, axis)
    peaks = np.where(peaks == 0, peaks.max() or 1, peaks)
    levels = _trained_levels(np.moveaxis(weights, axis or 0, 0), peaks) if trained else WEIGHT_LEVELS
    scales: Array = np.maximum(peaks / levels, _FINEST).astype(np.float32)
    return scales


def _trained_levels(weights: Array, peaks: Array) -> Array:
    """Weights that were trained for quantisation are still multiples of a scale, whatever was folded into them."""
    rows, levels = weights.reshape(len(peaks), -1) / peaks[:, None], np.full(len(peaks), WEIGHT_LEVELS)
    pending = np.arange(len(peaks))
    for count in range(1, WEIGHT_LEVELS):
        likely = pending[_are_whole(rows[pending, :16] * count)]
        found = likely[_are_whole(rows[likely] * count)]
        levels[found], pending = count, np.setdiff1d(pending, found, assume_unique=True)
    return np.where(levels == 1, WEIGHT_LEVELS, levels)


def _are_whole(rows: Array) -> Array:
    return np.asarray((abs(rows - np.rint(rows)) < 1e-3).all(1))


def per_channel(storage: DType, scales: Array, axis: int | None) -> Uniform:
    return Uniform(
        storage, tuple(scales.tolist()), (0,) * len(scales), axis if len(scales) > 1 else None, storage is I8
    )


def slabs(array: Array) -> Iterator[tuple[slice, ...]]:
    """Indices that cut weights into parts which fit the cache, along the axis that is outermost in memory.

    The pages of a mapped file are let go as the parts pass.
    """
    if array.size <= SLAB:
        yield (slice(None),) * array.ndim
        return
    outer = max(range(array.ndim), key=lambda axis: abs(array.strides[axis]) * (array.shape[axis] > 1))
    length = array.shape[outer]
    rows = max(SLAB * length // array.size, 1)
    for count, start in enumerate(range(0, length, rows), 1):
        yield tuple(slice(start, start + rows) if axis == outer else slice(None) for axis in range(array.ndim))
        if count % SLABS_HELD == 0:
            release_pages(array)
    release_pages(array)


def _part(array: Array, index: tuple[slice, ...]) -> Array:
    """Of an array that broadcasts against the weights."""
    axes = zip(index[len(index) - array.ndim :], array.shape, strict=True)
    return array[tuple(part if size > 1 else slice(None) for part, size in axes)] if array.ndim else array


def in_slabs(array: Array, dtype: DType, convert: Callable[..., Array], *parameters: Array) -> Array:
    """`convert(array, *parameters)`, with no temporary as large as the weights. Large ones wait until they are read."""

    def converted(part: Array, parameters: Sequence[Array]) -> Array:
        result = np.empty_like(part, dtype.numpy)
        for index in slabs(part):
            with np.errstate(all="ignore"):
                result[index] = convert(part[index], *(_part(each, index) for each in parameters))
        return result

    def rows(span: slice) -> Array:
        index = (span, *[slice(None)] * (array.ndim - 1))
        return converted(array[span], [_part(each, index) for each in parameters])

    return converted(array, parameters) if array.size <= SLAB else cast(Array, Deferred(array, dtype.numpy, rows))


def encoded(array: Array, uniform: Uniform) -> Array:
    return in_slabs(array, uniform.storage, uniform.steps, *uniform.parameters(array.ndim))


def encoded_weights(weights: Array, uniform: Uniform) -> Array:
    """For scales that cover the weights, and zero points of 0. It spares the passes that shift and clip."""

    def nearest(part: Array, inverse_scales: Array) -> Array:
        steps: Array = part * inverse_scales
        return np.rint(steps, out=steps)

    return in_slabs(weights, uniform.storage, nearest, 1 / uniform.parameters(weights.ndim)[0])


def quantized_constant(b: Builder, array: Array, uniform: Uniform) -> Value:
    return tfl.stored_constant(b, encoded(array, uniform), uniform.dtype)
