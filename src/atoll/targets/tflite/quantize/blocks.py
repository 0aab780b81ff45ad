"""4-bit weights, in blocks that each have a scale.

Weights lie here as [depth, rows], so that NumPy's inner loops run along the many rows and not along a short block.
"""

from __future__ import annotations

import numpy as np

from atoll.ir import Array

SIZE = 32  # the smallest block that XNNPACK takes
_LOWEST, _HIGHEST = -8, 7
_SHRINKAGES = (1.0, 0.93, 0.86)  # of the scale that clips nothing
_FINEST = 2.0**-24  # of float16
_LEAST_DAMPING = 0.01


def scales_for(columns: Array) -> Array:
    """As [blocks, rows]."""
    return _best_scales(columns.reshape(-1, SIZE, columns.shape[1]))


def rounded(columns: Array, scales: Array) -> Array:
    """The integers, still as floats."""
    return _integers(columns.reshape(-1, SIZE, columns.shape[1]), scales.astype(np.float32, order="C")).reshape(
        columns.shape
    )


def compensated(columns: Array, feedback: Array) -> tuple[Array, Array]:
    """Integers and scales, where the weights of later inputs make up for the error of earlier ones.

    This is GPTQ (Frantar et al., 2022), in the form that needs no inverse (LDLQ; Chee et al., 2023).
    """
    integers, errors = np.empty_like(columns), np.empty_like(columns)
    scales = np.empty((len(columns) // SIZE, columns.shape[1]), np.float32)
    for block, start in enumerate(range(0, len(columns), SIZE)):
        targets = columns[start : start + SIZE] + feedback[start : start + SIZE, :start] @ errors[:start]
        scale = scales[block] = _best_scales(targets[None])[0]
        for index, target in enumerate(targets, start):
            target += feedback[index, start:index] @ errors[start:index]
            integers[index] = np.rint(target / scale).clip(_LOWEST, _HIGHEST)
            errors[index] = columns[index] - integers[index] * scale
    return integers, scales


def feedback_for(moments: Array, count: int) -> Array:
    """How much of each input's error goes to each later one, from the sum of `count` outer products of the inputs."""
    variances = np.diag(moments)
    damping = _LEAST_DAMPING + len(moments) / (2 * count)  # few rows show correlations that are not there
    damped = moments.astype(float) + np.diag(damping * (variances + np.median(variances)) + 1e-8 * variances.max())
    factor = np.linalg.cholesky(damped[::-1, ::-1])[::-1, ::-1]
    return np.ascontiguousarray((factor / np.diag(factor)).T, np.float32)


def _integers(blocks: Array, scales: Array) -> Array:
    integers: Array = blocks * (1 / scales)[:, None]
    return np.rint(integers, out=integers).clip(_LOWEST, _HIGHEST, out=integers)


def _best_scales(blocks: Array) -> Array:
    """Each trial rounds the block, and fits a scale to those integers by least squares."""
    widest = np.maximum(np.maximum(blocks.max(1) / _HIGHEST, blocks.min(1) / _LOWEST), _FINEST)
    best, most_explained = widest, np.zeros_like(widest)
    for shrinkage in _SHRINKAGES:
        integers = _integers(blocks, widest * shrinkage)
        product = np.einsum("bir,bir->br", integers, blocks)
        fitted = product / np.maximum(np.einsum("bir,bir->br", integers, integers), 1)
        explained = fitted * product
        best, most_explained = np.where(explained > most_explained, fitted, best), np.maximum(explained, most_explained)
    return _storable(best)


def _storable(scales: Array) -> Array:
    """The file holds a float16, which XNNPACK rounds to a bfloat16. These numbers are both."""
    short = ((scales.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)
    return np.maximum(short, _FINEST).astype(np.float16).astype(np.float32)
