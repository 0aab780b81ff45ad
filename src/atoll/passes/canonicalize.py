"""The simplifications that keep a program in its own ops."""

from __future__ import annotations

from atoll.dialects import control, func
from atoll.ir import Op, Rules, function_pass, module_pass, rewrite
from atoll.ops import Builder

from .control_flow import simplify as control_flow
from .control_flow.inline import inline
from .control_flow.to_functional import regions_to_functional
from .control_flow.to_regions import functional_to_regions
from .executor import canonicalize as executor
from .shapes import algebra
from .shapes.fold import FOLDING
from .shapes.simplify import MAX_SWEEPS

DIALECT_RULES = Rules()  # a dialect that an ordinary conversion does not load adds its rules here


@function_pass("canonicalize")
def canonicalize(function: Op) -> None:
    """Folds constants, and drops what changes nothing or is not needed."""
    rules = FOLDING + algebra.RULES + control_flow.RULES + executor.RULES + DIALECT_RULES
    rewrite(function, rules, Builder(), MAX_SWEEPS)


@module_pass("tfl-optimize-functional-ops")
def fold_functional_ops(module: Op) -> None:
    """Replaces a tf.If or tf.Case whose selector is constant by its branch, and drops one that is not needed."""
    functional_to_regions(module)
    inline(module)
    for op in module.walk(*control.BRANCHES):
        if op["is_stateless"] and not any(result.uses for result in op.results):
            op.erase()
    for function in func.functions(module):
        rewrite(function, control_flow.RULES + Rules([("tf.Cast", algebra.cast_to_same_type)]), Builder())
    regions_to_functional(module)
