"""Computes and copies only what is read."""

from __future__ import annotations

from collections.abc import Callable

from atoll.dialects import control
from atoll.ir import Op, function_pass

from ..shapes.simplify import SIMPLIFYING, apply_to_fixed_point
from . import beams, caches, slices


@function_pass("tf-narrow-reads")
def narrow_reads(function: Op) -> None:
    """Moves slices and gathers up through ops that work row by row, and writes only the new rows of a cache."""
    telltales: list[tuple[Callable[[Op], object], tuple[str, ...]]] = [
        (slices.plan_for, ("tf.Slice", "tf.GatherV2")),
        (caches.has_cache, (control.WHILE,)),
        (lambda op: caches.has_cache_on_the_left(op) or beams.repeats_in(op), ("tf.BatchMatMulV2",)),
    ]
    if any(any(map(shows, function.walk(*names))) for shows, names in telltales):
        apply_to_fixed_point(function, SIMPLIFYING + slices.RULES + caches.RULES + beams.RULES)
