"""How weights get to a file: piece by piece, so that they never count as memory all at once."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from atoll.ir import Array
from atoll.ir.deferred import Deferred
from atoll.ir.pages import release_pages

_CHUNK = 1 << 20  # bytes that are brought into order at a time
_COMPUTED = 3 << 20  # bytes of deferred weights at a time: most matrices in one go
_TILE = 32  # columns of a transposed matrix that are read together, so that their rows stay in the cache


class Weights:
    """A large array, which may be a view of a mapped file with its axes in any order."""

    def __init__(self, array: Array | Deferred) -> None:
        self.array = array

    @functools.cached_property
    def digest(self) -> bytes:
        import hashlib  # which is slow to load, and seldom needed

        digest = hashlib.sha256()
        for chunk in self.chunks():
            digest.update(chunk)
        return digest.digest()

    def chunks(self) -> Iterator[memoryview]:
        array = self.array
        for part in _computed(array) if isinstance(array, Deferred) else _split(array):
            yield _in_order(part).reshape(-1).view(np.uint8).data
            if part.flags.c_contiguous:
                release_pages(part)
        release_pages(array.source if isinstance(array, Deferred) else array)

    @property
    def sample(self) -> bytes:
        """A few elements, in which equal weights agree."""
        if isinstance(array := self.array, Deferred):  # a row of a transposed matrix lies on all its pages
            array = array.source if array.source.flags.f_contiguous else array.rows(slice(1))
        elements = array.flat[:: array.size // 4 + 1].tobytes()
        release_pages(array)
        return elements


def _computed(array: Deferred) -> Iterator[Array]:
    rows = max(_COMPUTED * len(array) // array.nbytes, 1)
    for start in range(0, len(array), rows):
        yield from _split(array.rows(slice(start, start + rows)))


def _split(array: Array) -> Iterator[Array]:
    if array.nbytes <= _CHUNK:
        yield array
    elif len(array) == 1:
        yield from _split(array[0])
    else:
        rows = max(_CHUNK // array[0].nbytes, 1 if array.flags.c_contiguous else 16)  # or a cache line serves one row
        for start in range(0, len(array), rows):
            part = array[start : start + rows]
            yield from _split(part) if rows == 1 else (part,)


def _in_order(array: Array) -> Array:
    array = array.reshape(len(array), -1)  # a filter with its output channels moved to the front is a matrix too
    if array.strides[1] <= array.strides[0]:
        return np.ascontiguousarray(array)
    ordered = np.empty(array.shape, array.dtype)
    for start in range(0, array.shape[1], _TILE):
        ordered[:, start : start + _TILE] = array[:, start : start + _TILE]
    return ordered
