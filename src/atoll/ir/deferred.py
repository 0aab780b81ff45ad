"""Arrays that are computed only when they are read, so that quantised weights stream to the file."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .types import Array


class Deferred:
    """Stands for `rows(slice(None))`, which has the shape of `source`.

    A writer takes a few `rows` at a time. To all other code it is an array, which is computed once and then kept.
    """

    def __init__(self, source: Array, dtype: np.dtype[Any], rows: Callable[[slice], Array]) -> None:
        self.source, self.dtype, self.rows = source, dtype, rows
        self.shape, self.ndim, self.size = source.shape, source.ndim, math.prod(source.shape)
        self.nbytes = self.size * dtype.itemsize

    @functools.cached_property
    def whole(self) -> Array:
        return self.rows(slice(None))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.whole.astype(dtype or self.dtype, copy=bool(copy))

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: Any) -> Any:
        return self.whole[index]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.whole, name)
