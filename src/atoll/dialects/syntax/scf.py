"""The ops of `scf`, `cf`, `arith` and `tensor`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from atoll.dialects import scf
from atoll.ir import Block, Op, Value
from atoll.ir.text import SUCCESSORS, Parser, Printer, syntax
from atoll.ir.types import bare

from .common import (
    add_empty_region,
    ensure_terminator,
    named,
    parse_elementwise,
    print_elementwise,
    region_ending_in,
    terminators,
)

_I1 = bare("i1")
_SEGMENTS = "operandSegmentSizes"


def _parse_if(p: Parser, op: Op) -> None:
    p.connect(op, [p.use()], [_I1], p.result_types() if p.accept("->") else [])
    region_ending_in(scf.YIELD, p, op)
    if p.accept_keyword("else"):
        region_ending_in(scf.YIELD, p, op)
    else:
        add_empty_region(op)
    op.attrs = p.attrs()


def _print_if(p: Printer, op: Op) -> str:
    results = f" -> ({p.types(op.results)})" if op.results else ""
    regions = (p.region(region, terminator=bool(op.results)) for region in op.regions if region.first)
    return f" {p.values(op.operands)}{results} {' else '.join(regions)}{p.attrs(op.attrs)}"


def _parse_while(p: Parser, op: Op) -> None:
    pairs = p.enclosed("(", p.assignment, ")") if p.sees("(") else []
    p.connect_by_signature(op, [init for _, init in pairs])
    p.region(op, [(name, init.type) for (name, _), init in zip(pairs, op.operands, strict=True)])
    p.keyword("do")
    ensure_terminator(p.region(op), scf.YIELD, op)
    op.attrs = p.attrs("attributes")


def _print_while(p: Printer, op: Op) -> str:
    before, after = op.regions
    pairs = ", ".join(f"{p.value(arg)} = {p.value(init)}" for arg, init in zip(before.args, op.operands, strict=False))
    regions = f"{p.region(before, args=False)} do {p.region(after)}"
    return f"{pairs and f' ({pairs})'} : {p.signature(op)} {regions}{p.attrs(op.attrs, keyword='attributes')}"


def _parse_condition(p: Parser, op: Op) -> None:
    condition = p.resolve(p.parenthesized_uses(), [_I1])
    op.attrs = p.attrs()
    op.set_operands(condition + p.typed_values())


def _print_condition(p: Printer, op: Op) -> str:
    return f"({p.values(op.operands[:1])}){p.attrs(op.attrs)}{p.typed_values(op.operands[1:])}"


def _parse_target(p: Parser) -> tuple[Block, list[Value]]:
    block, values = p.successor(), []
    if p.accept("("):
        values = p.typed_values()
        p.expect(")")
    return block, values


def _target_text(p: Printer, block: Block, values: Sequence[Value]) -> str:
    return p.label(block) + (f"({p.typed_values(values).lstrip()})" if values else "")


def _parse_branch(p: Parser, op: Op) -> None:
    block, values = _parse_target(p)
    op.set_operands(values)
    op.attrs = {SUCCESSORS: [block], **p.attrs()}


def _print_branch(p: Printer, op: Op) -> str:
    return f" {_target_text(p, op[SUCCESSORS][0], op.operands)}{p.attrs(op.attrs, omit=(SUCCESSORS,))}"


def _parse_conditional_branch(p: Parser, op: Op) -> None:
    condition = p.resolve([p.use()], [_I1])
    p.expect(",")
    if_true, true_values = _parse_target(p)
    p.expect(",")
    if_false, false_values = _parse_target(p)
    op.set_operands(condition + true_values + false_values)
    sizes = tuple(np.int32(len(values)) for values in (condition, true_values, false_values))
    op.attrs = {SUCCESSORS: [if_true, if_false], _SEGMENTS: sizes, **p.attrs()}


def _print_conditional_branch(p: Printer, op: Op) -> str:
    if_true, if_false = op[SUCCESSORS]
    condition, *values = op.operands
    count = len(if_true.args)
    targets = f"{_target_text(p, if_true, values[:count])}, {_target_text(p, if_false, values[count:])}"
    return f" {p.value(condition)}, {targets}{p.attrs(op.attrs, omit=(SUCCESSORS, _SEGMENTS))}"


def _parse_extract(p: Parser, op: Op) -> None:
    tensor, indices = p.use(), p.enclosed("[", p.use, "]")
    op.attrs = p.attrs()
    p.expect(":")
    type = p.type()
    p.connect(op, [tensor, *indices], [type, *[bare("index")] * len(indices)], [bare(type.dtype.name)])


def _print_extract(p: Printer, op: Op) -> str:
    tensor, indices = op.operands[:1], op.operands[1:]
    return f" {p.values(tensor)}[{p.values(indices)}]{p.attrs(op.attrs)} : {p.types(tensor)}"


def _parse_cast(p: Parser, op: Op) -> None:
    op.set_operands(p.typed_values())
    p.keyword("to")
    for type in p.types():
        op.add_result(type)
    op.attrs = p.attrs()


def _print_cast(p: Printer, op: Op) -> str:
    return f"{p.typed_values(op.operands)} to {p.types(op.results)}{p.attrs(op.attrs)}"


syntax(scf.IF, parse=_parse_if, print=_print_if)
syntax(scf.WHILE, parse=_parse_while, print=_print_while)
syntax(scf.CONDITION, parse=_parse_condition, print=_print_condition)
syntax("cf.br", parse=_parse_branch, print=_print_branch)
syntax("cf.cond_br", parse=_parse_conditional_branch, print=_print_conditional_branch)
syntax("tensor.extract", parse=_parse_extract, print=_print_extract, result_names=named("extracted"))
syntax("tensor.cast", parse=_parse_cast, print=_print_cast, result_names=named("cast"))
syntax("builtin.unrealized_conversion_cast", parse=_parse_cast, print=_print_cast)
syntax(*scf.ARITHMETIC, parse=parse_elementwise, print=print_elementwise)
terminators(scf.YIELD, attrs_first=True)
