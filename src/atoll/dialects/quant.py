"""Quantised element types, such as `!quant.uniform<i8:f32, 0.5:-3>`: a stored q stands for scale * (q - zero point)."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

import numpy as np

from atoll.ir import Array, DType
from atoll.ir.numbers import float_text
from atoll.ir.types import dtype_named

_UNIFORM = r"!quant\.uniform<([iu])(\d+)(<[-\d: ]+>)?:\w+(?::(\d+))?, *\{?([^{}]*)\}?>"
_BLOCKWISE = r"!quant\.uniform<(i\d+):f32:\{0:1, ?1:(\d+)\}, *\{(.*)\}>"


class Uniform(NamedTuple):
    """One scale and zero point, or one for each position along `axis`."""

    storage: DType
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None = None
    narrow: bool = False  # the lowest number is not used

    @property
    def dtype(self) -> DType:
        return dtype_named(self.text()) if self.axis is None else _ManyScales(self)

    def text(self) -> str:
        storage = self.storage.name.replace("ui", "u")
        if self.narrow:
            count = 2 ** int(storage[1:])
            storage += f"<1:{count - 1}>" if storage[0] == "u" else f"<{1 - count // 2}:{count // 2 - 1}>"
        pairs = zip(self.scales, self.zero_points, strict=True)
        text = ",".join(float_text(scale) + (f":{zero}" if zero else "") for scale, zero in pairs)
        parameters = f", {text}" if self.axis is None else f":{self.axis}, {{{text}}}"
        return f"!quant.uniform<{storage}:f32{parameters}>"

    def parameters(self, rank: int) -> tuple[Array, Array]:
        """Scales and zero points, shaped to broadcast against a tensor."""
        shape = () if self.axis is None else (-1, *[1] * (rank - 1 - self.axis))
        return np.array(self.scales, np.float32).reshape(shape), np.array(self.zero_points, np.float32).reshape(shape)

    def steps(self, real: Array, scales: Array, zero_points: Array) -> Array:
        """The nearest integers that can be stored, still as floats."""
        half = 2 ** (8 * self.storage.numpy.itemsize - 1)
        lowest = 0 if self.storage.kind == "uint" else -half
        nearest = np.asarray(real / scales)
        np.rint(nearest, out=nearest)
        nearest += zero_points
        return nearest.clip(lowest + self.narrow, lowest + 2 * half - 1, out=nearest)

    def encode(self, real: Array) -> Array:
        return np.asarray(self.steps(real, *self.parameters(real.ndim)), self.storage.numpy)

    def decode(self, stored: Array) -> Array:
        scales, zero_points = self.parameters(stored.ndim)
        return np.asarray((stored - zero_points) * scales, np.float32)


class Blockwise(NamedTuple):
    """The parameters of a matrix whose rows have a scale for each `size` elements. Its zero points are 0."""

    storage: DType
    scales: Array  # [rows, blocks]
    size: int

    @property
    def dtype(self) -> DType:
        return _ManyScales(self)

    def text(self) -> str:
        rows = ", ".join("{" + ", ".join(map(float_text, row)) + "}" for row in self.scales.tolist())
        return f"!quant.uniform<{self.storage.name}:f32:{{0:1, 1:{self.size}}}, {{{rows}}}>"

    def decode(self, stored: Array) -> Array:
        blocks = stored.reshape(*self.scales.shape, self.size) * self.scales.astype(np.float32)[..., None]
        return np.asarray(blocks, np.float32).reshape(stored.shape)


class _ManyScales(DType):
    """A type of weights. It may have millions of scales, so it is spelled only when it is printed, and not interned."""

    def __init__(self, parameters: Uniform | Blockwise) -> None:
        self.parameters, self.numpy, self.kind, self.subtypes = parameters, np.dtype(object), "opaque", ()

    def __getattr__(self, attribute: str) -> str:
        if attribute not in ("name", "label"):
            raise AttributeError(attribute)
        self.name = self.label = self.parameters.text()
        return self.name


def parameters(dtype: DType) -> Uniform | Blockwise | None:
    """Those of a quantised type."""
    return dtype.parameters if isinstance(dtype, _ManyScales) else _parsed(dtype)


def uniform(dtype: DType) -> Uniform | None:
    return found if isinstance(found := parameters(dtype), Uniform) else None


def blockwise(dtype: DType) -> Blockwise | None:
    return found if isinstance(found := parameters(dtype), Blockwise) else None


@functools.cache
def _parsed(dtype: DType) -> Uniform | Blockwise | None:
    if not dtype.name.startswith("!quant."):
        return None
    if match := re.fullmatch(_BLOCKWISE, dtype.name):
        rows = [[_number(scale.strip()) for scale in row.split(",")] for row in re.findall(r"\{(.*?)\}", match[3])]
        return Blockwise(dtype_named(match[1]), np.array(rows, np.float16), int(match[2]))
    if (match := re.fullmatch(_UNIFORM, dtype.name)) is None:
        return None
    sign, bits, limits, axis, text = match.groups()
    pairs = [pair.partition(":") for pair in text.split(",")]
    return Uniform(
        dtype_named(("ui" if sign == "u" else "i") + bits),
        tuple(_number(scale) for scale, _, _ in pairs),
        tuple(int(zero or 0) for _, _, zero in pairs),
        None if axis is None else int(axis),
        limits is not None,
    )


def _number(text: str) -> float:
    """MLIR spells a large whole number by its bits."""
    return float(np.uint64(int(text, 16)).view(np.float64)) if text.startswith("0x") else float(text)


def storage(dtype: DType) -> DType:
    """The plain type in which a tensor of this type is held."""
    if dtype.subtypes:
        return dtype.holding()
    found = parameters(dtype)
    return found.storage if found else dtype


def stored(array: Array, dtype: DType) -> Array:
    """What a tensor of this type holds for these numbers: floats are quantised, if the type is."""
    found = uniform(dtype)
    return found.encode(array) if found and array.dtype.kind == "f" else array
