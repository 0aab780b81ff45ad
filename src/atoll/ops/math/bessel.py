"""The modified Bessel functions of the first kind, which Kaiser windows use."""

from __future__ import annotations

import math

import numpy as np

from atoll.ir import Array, Value

from ..builder import Builder
from .formulas import RealFunction, approximate, formula, widened

_SPLIT = 8  # below it the polynomials are in x, and above it in 1 / x


def _mean_on_circle(x: float, order: int) -> float:
    """exp(-x) * I(x) / x**order by Poisson's integral, which equal steps get exactly as it is periodic."""
    angles: Array = (np.arange(2048) + 0.5) * (math.pi / 2048)
    return float(np.mean(np.exp(-2 * x * np.sin(angles / 2) ** 2) * np.sin(angles) ** (2 * order)))


def _parts(order: int) -> tuple[RealFunction, RealFunction]:
    return (
        lambda x: _mean_on_circle(x, order) * (1 + x) ** order,
        lambda inverse: _mean_on_circle(1 / inverse, order) / inverse ** (order + 0.5),
    )


_PARTS = [_parts(0), _parts(1)]


def _scaled(b: Builder, x: Value, order: int) -> Value:
    size, (near, far) = b.Abs(x), _PARTS[order]
    small = approximate(b, near, size, 0, _SPLIT)
    large = approximate(b, far, 1 / size, 0, 1 / _SPLIT) / b.Sqrt(size)
    if order:
        small, large = small * x / (1 + size), large * b.Sign(x)
    return b.where(size < _SPLIT, small, large)


formula("BesselI0e")(widened(lambda b, x: _scaled(b, x, 0)))
formula("BesselI1e")(widened(lambda b, x: _scaled(b, x, 1)))
formula("BesselI0")(widened(lambda b, x: _scaled(b, x, 0) * b.Exp(b.Abs(x))))
formula("BesselI1")(widened(lambda b, x: _scaled(b, x, 1) * b.Exp(b.Abs(x))))
