"""How far a converted model's outputs are from the source's."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from atoll.dialects import quant, tfl
from atoll.frontends.tflite.screened import fallbacks
from atoll.ir import Array, Op
from atoll.ir.types import F16

FLOAT_TOLERANCE = 1e-4
_RESOLUTION = 1e-6  # of an output's size: no column has to be more exact than this
_BAND = 16  # columns within this factor of each other are measured together
_PADDING_SHARE = 0.1
_SAMPLED = 4096


class Measure(NamedTuple):
    is_mean: bool  # the root mean square over all calls, or else the largest in each
    tolerance: float
    limit: float  # to which the tolerance may grow for an output that rounding is seen to move
    step: float = 0  # how coarsely the result rounds, where that is more than its outputs' types say
    margin: int = 10  # times what such rounding is seen to change, since a few runs only hint at it

    @property
    def name(self) -> str:
        return "mean error" if self.is_mean else "largest error"


def measure_for(quantization: str | None, tolerance: float | None) -> Measure:
    """A user's own tolerance never grows."""
    if quantization is None:
        measure = Measure(is_mean=False, tolerance=FLOAT_TOLERANCE, limit=0.01)
    elif quantization == "float16":
        measure = Measure(is_mean=True, tolerance=0.01, limit=0.01, step=2.0**-11, margin=2)
    elif quantization == "int4":
        measure = Measure(is_mean=True, tolerance=0.2, limit=0.2, step=2.0**-8, margin=2)
    else:
        measure = Measure(is_mean=True, tolerance=0.1, limit=0.1, step=2.0**-8, margin=2)
    return measure if tolerance is None else measure._replace(tolerance=tolerance, limit=tolerance)


def quantization_of(module: Op) -> str | None:
    """How a converted model is quantised, as `convert` would be told."""
    if any(quant.blockwise(op.result.dtype) for op in module.walk(tfl.QCONST)):
        return "int4"
    if fallbacks(module):  # its integers only bound the logits
        return None
    makers = {op.name for op in module.walk() for result in op.results if quant.uniform(result.dtype)}
    if makers - {tfl.QCONST, "tfl.gather", "tfl.quantize"}:
        return "int8"
    if tfl.QCONST in makers:
        return "dynamic"
    return "float16" if any(op.operands[0].dtype is F16 for op in module.walk("tfl.dequantize")) else None


class Yardstick:
    """The source's answers for one output in some calls, in parts that are each measured against their own size.

    The parts of floats are all but the padding, the padding, and each band of smaller columns. Integers and strings
    are one part, whose error is the share that is wrong.
    """

    def __init__(self, answers: Sequence[Array], measure: Measure) -> None:
        self.answers, self.measure, self.want = answers, measure, _flat(answers)
        self.is_exact = self.want.dtype.kind not in "fc"
        self.padding = _padding(self.want)
        if self.is_exact:
            self.parts, self.sizes = [np.ones(self.want.shape, bool)], np.ones(1)
            return
        sizes = np.nan_to_num(np.abs(self.want.astype(np.result_type(self.want, np.float32))), nan=0, posinf=0)
        self.parts = [~self.padding, self.padding, *_small_columns(answers, np.where(self.padding, 0, sizes))]
        whole, *others = (self._norm(sizes[part]) for part in self.parts)
        least = whole * min(1, _RESOLUTION / max(measure.tolerance, _RESOLUTION))
        self.sizes = np.array([whole or others[0], *(max(size or whole, least) for size in others)])

    def distances(self, results: Sequence[Array]) -> Array:
        """For each part. They are infinite where a shape or a type differs."""
        if not all(map(fits, results, self.answers)):
            return np.full(len(self.parts), np.inf)
        apart = differences(_flat(results), self.want)
        if self.is_exact and self.measure.is_mean:
            return np.array([apart.sum() / max(np.count_nonzero(~self.padding | (apart > 0)), 1)])
        return np.array([self._norm(apart[part]) for part in self.parts])

    def errors(self, distances: Array, noise: Array) -> Array:
        """A small part counts as large enough for its `noise` to be tolerated, but as no larger than the whole."""
        with np.errstate(all="ignore"):
            tolerant = np.fmin(self.measure.margin * noise / self.measure.tolerance, self.sizes[0])
            shares = distances / np.fmax(self.sizes, np.where(noise > 0, tolerant, 0))
        return np.where(distances == 0, 0, shares)

    def worst_place(self, results: Sequence[Array], part: int) -> tuple[int, tuple[int, ...]]:
        """Which answer, and where in it: the largest difference in a part, or the first of equal ones."""
        position = int(np.argmax(np.where(self.parts[part], differences(_flat(results), self.want), -1)))
        for number, answer in enumerate(self.answers):
            if position < answer.size:
                return number, tuple(map(int, np.unravel_index(position, answer.shape)))
            position -= answer.size
        raise ValueError("the answers are empty")

    def _norm(self, sizes: Array) -> float:
        return root_mean_square(sizes) if self.measure.is_mean else float(sizes.max(initial=0))


def fits(got: Array, want: Array) -> bool:
    return got.shape == want.shape and (got.dtype == want.dtype or {got.dtype.kind, want.dtype.kind} <= set("OSV"))


def differences(got: Array, want: Array) -> Array:
    """Element by element. Unequal integers and strings are 1 apart, and NaN is equal to NaN."""
    if want.dtype.kind not in "fc":
        return np.asarray(got != want, np.float64)
    with np.errstate(all="ignore"):
        distances = np.nan_to_num(np.abs(got.astype(np.result_type(got, np.float64)) - want), nan=np.inf, posinf=np.inf)
    return np.where((got == want) | (np.isnan(got) & np.isnan(want)), 0, distances)


def root_mean_square(numbers: Array) -> float:
    with np.errstate(over="ignore"):
        return float(np.sqrt(np.square(numbers, dtype=np.float64).mean())) if numbers.size else 0


def spread(answers: Sequence[Array]) -> float:
    """How far the answer to one call is from that to the next, where their shapes overlap."""
    apart = [np.zeros(0)]
    for a, b in itertools.pairwise(answers):
        if a.ndim != b.ndim or bool(a.size) != bool(b.size):
            return np.inf
        overlap = tuple(map(slice, np.minimum(a.shape, b.shape)))
        apart.append(differences(np.ravel(a[overlap]), np.ravel(b[overlap])))
    return root_mean_square(np.concatenate(apart))


def miss(results: Sequence[Array], answers: Sequence[Array]) -> float:
    """As `spread`, between each result and its answer."""
    return root_mean_square(differences(_flat(results), _flat(answers)))


def _flat(arrays: Sequence[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays])


def _padding(elements: Array) -> Array:
    """Where the commonest value stands, if it is common and there are others too."""
    sample = np.random.default_rng(0).choice(elements, _SAMPLED) if elements.size > _SAMPLED else elements
    values, counts = np.unique(sample, return_counts=True)
    if len(values) < 2 or counts.max() < max(2, _PADDING_SHARE * sample.size):
        return np.zeros(elements.shape, bool)
    return np.asarray(elements == values[counts.argmax()])


def _small_columns(answers: Sequence[Array], sizes: Array) -> Iterator[Array]:
    """Columns lie along the last axis, and in rank 3 also along the middle one, as some detectors have them."""
    ends = np.cumsum([answer.size for answer in answers])
    tables = [part.reshape(answer.shape) for part, answer in zip(np.split(sizes, ends[:-1]), answers, strict=True)]
    for axis in {0: (), 3: (1, 2)}.get(rank := answers[0].ndim, (rank - 1,)):
        if any(table.ndim != rank or table.shape[axis] != tables[0].shape[axis] for table in tables):
            continue
        others = tuple(other for other in range(rank) if other != axis)
        peaks = np.max([table.max(others, keepdims=True, initial=0) for table in tables], 0)
        with np.errstate(all="ignore"):
            bands = np.where(peaks > 0, np.minimum(np.log(peaks.max(initial=0) / peaks) // np.log(_BAND), 5), 0)
        for band in np.unique(bands[bands > 0]):
            yield _flat([np.broadcast_to(bands == band, table.shape) for table in tables]) & (sizes > 0)
