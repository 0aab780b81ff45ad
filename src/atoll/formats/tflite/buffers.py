"""The contents of constants: their bytes, which of them are equal, and how they get to the file."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterator
from typing import BinaryIO, cast

import numpy as np

from atoll.ir import Array, DType
from atoll.ir.attributes import fingerprint
from atoll.ir.deferred import Deferred
from atoll.ir.types import BF16, STRING, from_bytes

from ..weights import Weights
from .packer import ALIGNMENT, Packer

PACKED_BITS = {"i4": 4, "ui4": 4, "i2": 2}  # several of these share a byte, the first in its lowest bits
_PACKED_AT_ONCE = 1 << 16  # bytes
_SMALL = 4096  # bytes up to which a buffer lies among the tables


def stored(array: Array, dtype: DType) -> Array:
    """An array whose elements, in order, are the bytes of a tensor."""
    if dtype is STRING:
        ends = itertools.accumulate(map(len, array.flat), initial=4 * (array.size + 2))
        return np.frombuffer(np.array([array.size, *ends], "<i4").tobytes() + b"".join(array.flat), np.uint8)
    if dtype is BF16:
        return (array.view(np.uint32) >> 16).astype(np.uint16)
    if bits := PACKED_BITS.get(dtype.name):
        return (
            _packed_later(array, bits)
            if isinstance(array, Deferred)
            else _packed(np.asarray(array, np.int8).reshape(-1), bits)
        )
    return array


def _packed_later(array: Deferred, bits: int) -> Array:
    """Its rows fill whole bytes."""

    def rows(span: slice) -> Array:
        numbers = array.rows(span)
        return _packed(numbers.reshape(-1), bits).reshape(len(numbers), -1)

    return cast(Array, Deferred(array.source[:, :: 8 // bits], np.dtype(np.uint8), rows))


def _packed(numbers: Array, bits: int) -> Array:
    """The numbers of each byte are read as one word, and shifted together."""
    count = 8 // bits
    words = (np.pad(numbers, (0, -len(numbers) % count)) if len(numbers) % count else numbers).view(f"<u{count}")
    packed = np.zeros(len(words), np.uint8)
    for start in range(0, len(words), _PACKED_AT_ONCE):
        part = slice(start, start + _PACKED_AT_ONCE)
        for place in range(count):
            packed[part] |= (words[part] >> (8 - bits) * place).astype(np.uint8) & (2**bits - 1 << bits * place)
    return packed


def loaded(data: Array, dtype: DType, shape: tuple[int, ...]) -> Array:
    """The inverse of `stored`. Bytes that do not fit the shape raise a `ValueError`."""
    count = math.prod(shape)
    if dtype is STRING:
        ends = data[4 : 4 * (count + 2)].view("<i4").tolist()
        return np.array([data[start:end].tobytes() for start, end in itertools.pairwise(ends)], object).reshape(shape)
    if dtype is BF16:
        return from_bytes(data, dtype).reshape(shape)
    if bits := PACKED_BITS.get(dtype.name):
        highest = np.stack([data << shift for shift in range(8 - bits, -1, -bits)], 1).reshape(-1)[:count]
        return (highest.view(np.uint8 if dtype.name[0] == "u" else np.int8) >> 8 - bits).reshape(shape)
    if dtype.numpy.hasobject and dtype.kind != "opaque":
        raise ValueError(f"a tensor of type {dtype.label} has no source")
    return data.view(np.uint8 if dtype.kind == "opaque" else dtype.numpy).reshape(shape)


class Buffers:
    """The distinct buffers of a model. The first is empty, and stands for none."""

    def __init__(self) -> None:
        self._all: list[bytes | Weights | None] = [None]
        self._known: dict[Hashable, int] = {}
        self._alike: dict[Hashable, dict[int, Weights]] = {}

    def index(self, array: Array) -> int:
        is_small = array.nbytes <= _SMALL
        key = array.tobytes() if is_small else fingerprint(array if isinstance(array, Deferred) else array.squeeze())
        if (index := self._known.get(key)) is None:
            index = self._known[key] = self._add(array.tobytes()) if is_small else self._add_large(Weights(array))
        return index

    @property
    def trailing_bytes(self) -> int:
        return max((start + weights.array.nbytes for start, weights in self._trailing()), default=0)

    def pack(self, packer: Packer, tables_size: int | None) -> int:
        """The vector of buffers. Given the flatbuffer's size, it finds weights by their place in the file."""
        starts, tables = (start for start, _ in self._trailing()), []
        for buffer in self._all:
            if buffer is None:
                fields = {}
            elif isinstance(buffer, bytes):
                fields = {"data": packer.vector(buffer, len(buffer), ALIGNMENT)}
            elif tables_size is None:
                fields = {"data": 4 - next(starts)}
            else:
                fields = {"offset": tables_size + next(starts), "size": buffer.array.nbytes}
            tables.append(packer.table("Buffer", fields))
        return packer.tables(tables)

    def stream(self, file: BinaryIO) -> None:
        """Writes the weights, each as a vector of bytes, right after the flatbuffer."""
        written = 0
        for start, weights in self._trailing():
            length = weights.array.nbytes % 2**32  # it is read only where the whole file is under 2 GB
            file.write(bytes(start - 4 - written) + length.to_bytes(4, "little"))
            for chunk in weights.chunks():
                file.write(chunk)
            written = start + weights.array.nbytes
        file.write(bytes(ALIGNMENT))  # XNNPACK reads a little past the end of a tensor

    def _trailing(self) -> Iterator[tuple[int, Weights]]:
        """The weights, and how far after the flatbuffer each starts."""
        end = 0
        for buffer in self._all:
            if isinstance(buffer, Weights):
                start = end + 4 + -(end + 4) % ALIGNMENT
                yield start, buffer
                end = start + buffer.array.nbytes

    def _add(self, buffer: bytes | Weights) -> int:
        self._all.append(buffer)
        return len(self._all) - 1

    def _add_large(self, weights: Weights) -> int:
        """Only arrays that agree in a few elements are read in full to compare them."""
        alike = self._alike.setdefault((weights.array.nbytes, weights.sample), {})
        index = next((index for index, other in alike.items() if other.digest == weights.digest), None)
        if index is None:
            alike[index := self._add(weights)] = weights
        return index
