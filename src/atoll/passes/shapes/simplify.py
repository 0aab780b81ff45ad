"""Inference and simplification, to a fixed point."""

from __future__ import annotations

import operator

from atoll.dialects import control
from atoll.ir import Block, Op, Rules, function_pass
from atoll.ir.rewrite import Sweep
from atoll.ops import Builder
from atoll.ops.builder import TrustingBuilder
from atoll.ops.inference import infer, infer_leniently
from atoll.ops.shapes import Contradiction

from ..control_flow import simplify as control_flow
from ..control_flow.remove_unused_results import remove_unused_results
from ..cse import merge_duplicates
from . import algebra
from .fold import EXPANDING, FOLDING

MAX_SWEEPS = 20
SIMPLIFYING = FOLDING + EXPANDING + algebra.RULES + control_flow.RULES
_SIMPLIFYING = frozenset(SIMPLIFYING.entries)


class _CheckingBuilder(Builder):
    """Refuses an op that is sure to run, and whose operands do not fit."""

    def refresh(self, op: Op) -> None:
        if op.name == control.WHILE and all(map(_is_known, control.carried(op))):
            return  # and the sweep infers its regions next
        try:
            infer(op)
        except Contradiction as error:
            if op.owner is not None and op.owner.name == "func.func":
                given = ", ".join(str(list(v.type.shape)) for v in op.operands if v.type.shape is not None)
                raise op.error(f"cannot take the shapes {given}: {error}. {error.fix}") from None
            infer_leniently(op)


def _is_known(slot: control.Carried) -> bool:
    """Whether inference can say no more of a value that a loop carries."""
    aliases, type = (slot.in_cond, slot.in_body, slot.result), slot.init.type
    is_plain = type.is_static and type.dtype.kind not in ("variant", "resource") and not slot.is_invariant
    return is_plain and all(x.type == type and x.constant is None and x.fact is None for x in aliases)


@function_pass("tf-simplify")
def simplify(function: Op) -> None:
    """Infers shapes, folds constants, expands ops to the core, and drops what changes nothing or is not needed."""
    apply_to_fixed_point(function, SIMPLIFYING)


def apply_to_fixed_point(function: Op, rules: Rules, sweeps: int = MAX_SWEEPS) -> None:
    """A function that is as simplifying left it needs no inference, and no rule of those, until another rule fires."""
    others = Rules(entry for entry in rules.entries if entry not in _SIMPLIFYING)
    if _is_settled(function) and not (others.entries and _Probe(others, TrustingBuilder()).run(function).changed):
        return
    for _ in range(sweeps):
        remove_unused_results(function)
        changed = Sweep(rules, _CheckingBuilder()).run(function).changed
        if not (merge_duplicates(function.body, {}) or changed):
            function.body.settled_as = _contents(function) if _SIMPLIFYING.issubset(rules.entries) else ()
            break


class _Probe(Sweep):
    """Ends at the first change."""

    def apply(self, op: Op, block: Block) -> Op | None:
        return None if self.changed else super().apply(op, block)


def _is_settled(function: Op) -> bool:
    before = function.body.settled_as
    return bool(before) and len(now := _contents(function)) == len(before) and all(map(operator.is_, now, before))


def _contents(function: Op) -> list[object]:
    contents: list[object] = []
    for op in (function, *function.walk()):
        contents += (op, op.name, *op.operands, *op.attrs.values())
        for values in (op.results, *[region.args for region in op.regions]) if op.regions else (op.results,):
            for value in values:
                contents += (value.type, value.constant)
    return contents
