"""The weights of dense layers and embeddings, quantised a slab of rows at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np

from atoll.dialects.quant import Blockwise
from atoll.ir import Array
from atoll.ir.deferred import Deferred
from atoll.ir.pages import release_pages
from atoll.ir.types import I8, dtype_named

from . import blocks
from .parameters import SLAB, SLABS_HELD, WEIGHT_LEVELS, in_slabs, weight_scales

I4 = dtype_named("i4")
_RUN, _MANY_RUNS = 32, 32  # rows that are looked at in every matrix, and such runs in one that may get balanced
_NEARLY_CONSTANT = 8  # a column that varies so many times less than most do
_MOST_GAIN = 64
_COMPENSATED_ROWS = 4096  # at a time: each input takes a few calls of NumPy


class Balance(NamedTuple):
    """x W' = (x / gains) ((W - offsets) gains)' + x offsets', with an offset and a gain for each input.

    A layer may learn to take a huge input by weights that are nearly the same in every row, as the head of GPT-2 does.
    That input would set the scale of all the others, and multiply the rounding error of its weights.
    """

    offsets: Array
    gains: Array

    def applied(self, rows: Array) -> Array:
        centred: Array = rows - self.offsets
        centred *= self.gains
        return centred


def balance_for(matrix: Array) -> Balance | None:
    """Only a matrix with a column that is nearly constant, and not near zero, needs one. Few rows tell most apart."""
    if len(matrix) < 4 * _RUN or not _balance_of(_some_rows(matrix, 1)):
        return None
    return _balance_of(_some_rows(matrix, _MANY_RUNS))


def standardizing(matrix: Array) -> Balance:
    """Gives all columns about the same spread, around zero."""
    rows = _some_rows(matrix, _MANY_RUNS)
    spreads = rows.std(0)
    usual = np.median(spreads) or 1
    return Balance(rows.mean(0), usual / spreads.clip(usual / _MOST_GAIN))


def _balance_of(rows: Array) -> Balance | None:
    means, spreads = rows.mean(0), rows.std(0)
    usual = np.sort(spreads)[len(spreads) // 2]
    if not ((spreads < usual / _NEARLY_CONSTANT) & (abs(means) > usual / 2)).any():
        return None
    return Balance(means, usual / spreads.clip(usual / _MOST_GAIN, usual))


def _some_rows(matrix: Array, runs: int) -> Array:
    """They come in evenly spaced runs, so that few pages are read."""
    step = max(len(matrix) // runs, _RUN)
    starts = range((step - _RUN) // 2, len(matrix), step)
    return np.concatenate([_copied(matrix[start : start + _RUN], matrix) for start in starts])


def _copied(rows: Array, matrix: Array) -> Array:
    """The system may map megabytes for each page that is touched."""
    copy = rows.copy()
    if matrix.flags.c_contiguous:
        release_pages(matrix)
    return copy


def in_8_bits(matrix: Array, balance: Balance, levels: int = WEIGHT_LEVELS) -> tuple[Array, Array]:
    """The integers, and a scale for each row. They are not deferred, which would take balancing them twice."""
    stored, scales = np.empty(matrix.shape, np.int8), np.empty(len(matrix), np.float32)
    for index, rows in _slabs(matrix, balance, SLAB // matrix.shape[1]):
        scales[index] = weight_scales(rows, 0) * (WEIGHT_LEVELS / levels)
        rows *= 1 / scales[index, None]
        stored[index] = np.rint(rows, out=rows)
    return stored, scales


def in_nibbles(matrix: Array, balance: Balance) -> tuple[list[Array], Array]:
    """8-bit weights as `high + low / 16`, two matrices of 4 bits. Then a scale for each row of both."""
    integers, scales = in_8_bits(matrix, balance, levels=16 * 7 + 7)
    high, low = in_slabs(integers, I8, lambda q: (q + 8) >> 4), in_slabs(integers, I8, lambda q: ((q + 8) & 15) - 8)
    return [high, low], 16 * scales


def in_4_bits(matrix: Array, balance: Balance | None, feedback: Array | None) -> tuple[Array, Blockwise]:
    """The rounding error is compensated if there is `feedback`. Without it, the integers are deferred."""
    count, depth = matrix.shape
    scales, length = np.empty((count, depth // blocks.SIZE), np.float16), max(SLAB // depth, 128)

    def rounded(span: slice) -> Array:
        stored = np.empty(matrix[span].shape, np.int8)
        for index, columns in _transposed_slabs(matrix[span], balance, length):
            stored[index] = blocks.rounded(columns, scales[span][index].T).astype(np.int8).T
        return stored

    if feedback is None:
        for index, columns in _transposed_slabs(matrix, balance, length):
            scales[index] = blocks.scales_for(columns).T
        return cast(Array, Deferred(matrix, I8.numpy, rounded)), Blockwise(I4, scales, blocks.SIZE)
    stored = np.empty(matrix.shape, np.int8)
    for index, columns in _transposed_slabs(matrix, balance, _COMPENSATED_ROWS):
        integers, own = blocks.compensated(columns, feedback)
        stored[index], scales[index] = integers.astype(np.int8).T, own.T
    return stored, Blockwise(I4, scales, blocks.SIZE)


def _transposed_slabs(matrix: Array, balance: Balance | None, length: int) -> Iterator[tuple[slice, Array]]:
    return ((index, np.ascontiguousarray(rows.T)) for index, rows in _slabs(matrix, balance, length))


def loss_in_4_bits(matrix: Array, balance: Balance | None) -> float:
    """The RMS rounding error of some rows, against their mean magnitude."""
    rows = balance.applied(_some_rows(matrix, 1)) if balance else _some_rows(matrix, 1)
    release_pages(matrix)
    stored, parameters = in_4_bits(rows, None, None)
    return float(np.sqrt(np.square(parameters.decode(stored) - rows).mean()) / (abs(rows).mean() or 1))


def _slabs(matrix: Array, balance: Balance | None, length: int) -> Iterator[tuple[slice, Array]]:
    for count, start in enumerate(range(0, len(matrix), length := max(length, 1)), 1):
        rows = matrix[index := slice(start, start + length)]
        yield index, balance.applied(rows) if balance else rows
        if count % SLABS_HELD == 0 and matrix.flags.c_contiguous:  # or the next rows lie on the same pages
            release_pages(matrix)
    release_pages(matrix)
