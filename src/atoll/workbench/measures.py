"""How far a converted model's outputs are from the source's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from atoll.dialects import quant, tfl
from atoll.ir import Array, Op
from atoll.ir.types import F16

_SMALLEST_SCALE = 0.01  # runtimes approximate tanh and its kin to an absolute error, not a relative one


class Measure(NamedTuple):
    name: str
    errors: Callable[[Sequence[Array], Sequence[Array]], list[float]]  # of one output, for each call
    tolerance: float
    step: float = 0  # how coarsely the result rounds, where that is more than its outputs' types say
    margin: int = 10  # times what such rounding is seen to change, since a few runs only hint at it


def peak_error(got: Array, want: Array) -> float:
    """The largest difference, as a share of the largest number. Integers and strings are right or wrong."""
    if not _fits(got, want):
        return np.inf
    if want.dtype.kind not in "fc":
        return float(np.any(got != want))
    return float(_differences(got, want).max(initial=0) / max(_sizes(want).max(initial=0), _SMALLEST_SCALE))


def _peak_errors(got: Sequence[Array], want: Sequence[Array]) -> list[float]:
    return list(map(peak_error, got, want))


def _mean_errors(got: Sequence[Array], want: Sequence[Array]) -> list[float]:
    """One figure for all calls: the norm of the differences over that of the outputs, or the share that is wrong."""
    if not all(map(_fits, got, want)):
        return [0 if _fits(*pair) else np.inf for pair in zip(got, want, strict=True)]
    have, expected = (np.concatenate([array.ravel() for array in arrays]) for arrays in (got, want))
    if expected.dtype.kind not in "fc":
        return [np.count_nonzero(have != expected) / max(expected.size, 1)] * len(want)
    scale = max(float(np.linalg.norm(_sizes(expected))), _SMALLEST_SCALE)
    return [float(np.linalg.norm(_differences(have, expected))) / scale] * len(want)


def _fits(got: Array, want: Array) -> bool:
    return got.shape == want.shape and (got.dtype == want.dtype or {got.dtype.kind, want.dtype.kind} <= set("OSV"))


def _differences(got: Array, want: Array) -> Array:
    with np.errstate(all="ignore"):
        distances = np.nan_to_num(np.abs(got.astype(np.result_type(got, np.float64)) - want), nan=np.inf, posinf=np.inf)
    return np.where((got == want) | (np.isnan(got) & np.isnan(want)), 0, distances)


def _sizes(array: Array) -> Array:
    sizes: Array = np.abs(array[np.isfinite(array)]).astype(np.float64)
    return sizes


def quantization_of(module: Op) -> str | None:
    """How a converted model is quantised, as `convert` would be told."""
    makers = {op.name for op in module.walk() for result in op.results if quant.uniform(result.dtype)}
    if makers - {tfl.QCONST, "tfl.gather", "tfl.quantize"}:
        return "int8"
    if tfl.QCONST in makers:
        return "dynamic"
    return "float16" if any(op.operands[0].dtype is F16 for op in module.walk("tfl.dequantize")) else None


def measure_for(quantization: str | None, tolerance: float | None) -> Measure:
    """A user's own tolerance gets no allowance for quantising."""
    if quantization is None:
        return Measure("largest error", _peak_errors, 1e-4 if tolerance is None else tolerance)
    if tolerance is not None:
        return Measure("mean error", _mean_errors, tolerance)
    tolerance, step = (0.01, 2.0**-11) if quantization == "float16" else (0.1, 2.0**-8)
    return Measure("mean error", _mean_errors, tolerance, step, margin=2)
