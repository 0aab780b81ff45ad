"""Inference and simplification, to a fixed point."""

from __future__ import annotations

from atoll.ir import Op, Rules, function_pass
from atoll.ir.rewrite import Sweep
from atoll.ops import Builder
from atoll.ops.inference import infer, infer_leniently
from atoll.ops.shapes import Contradiction

from ..control_flow import simplify as control_flow
from ..control_flow.remove_unused_results import remove_unused_results
from ..cse import merge_duplicates
from . import algebra
from .fold import EXPANDING, FOLDING

MAX_SWEEPS = 20
SIMPLIFYING = FOLDING + EXPANDING + algebra.RULES + control_flow.RULES


class _CheckingBuilder(Builder):
    """Refuses an op that is sure to run, and whose operands do not fit."""

    def refresh(self, op: Op) -> None:
        try:
            infer(op)
        except Contradiction as error:
            if op.owner is not None and op.owner.name == "func.func":
                given = ", ".join(str(list(v.type.shape)) for v in op.operands if v.type.shape is not None)
                raise op.error(f"cannot take the shapes {given}: {error}. {error.fix}") from None
            infer_leniently(op)


@function_pass("tf-simplify")
def simplify(function: Op) -> None:
    """Infers shapes, folds constants, expands ops to the core, and drops what changes nothing or is not needed."""
    apply_to_fixed_point(function, SIMPLIFYING)


def apply_to_fixed_point(function: Op, rules: Rules, sweeps: int = MAX_SWEEPS) -> None:
    for _ in range(sweeps):
        remove_unused_results(function)
        changed = Sweep(rules, _CheckingBuilder()).run(function).changed
        if not (merge_duplicates(function.body, {}) or changed):
            break
