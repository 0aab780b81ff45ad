"""Computes and copies only what is read."""

from __future__ import annotations

from atoll.dialects import control
from atoll.ir import Op, function_pass

from ..shapes.simplify import SIMPLIFYING, apply_to_fixed_point
from . import beams, caches, slices


@function_pass("tf-narrow-reads")
def narrow_reads(function: Op) -> None:
    """Moves slices and gathers up through ops that work row by row, and writes only the new rows of a cache."""
    reads, loops = function.walk("tf.Slice", "tf.GatherV2"), function.walk(control.WHILE)
    products = function.walk("tf.BatchMatMulV2")
    if any(map(slices.plan_for, reads)) or any(map(caches.has_cache, loops)) or any(map(beams.repeats_in, products)):
        apply_to_fixed_point(function, SIMPLIFYING + slices.RULES + caches.RULES + beams.RULES)
