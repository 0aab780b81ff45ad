"""The binary ops of `tfl`, and `control_node`."""

from __future__ import annotations

from atoll.dialects import tfl
from atoll.ir import Op
from atoll.ir.text import Parser, Printer, syntax
from atoll.ir.types import bare

from .common import (
    has_one_type,
    named,
    parse_elementwise,
    parse_wrapped,
    print_elementwise,
    region_ending_in,
    wrapped_text,
)

_CONTROL = bare("!tfl.control")
_BINARY = (
    "add", "sub", "mul", "div", "floor_div", "floor_mod", "pow", "squared_difference", "logical_and", "logical_or",
    "less", "less_equal", "greater", "greater_equal", "not_equal",
)  # fmt: skip


def _parse_binary(p: Parser, op: Op) -> None:
    if not p.sees("("):
        parse_elementwise(p, op)
        return
    names = p.parenthesized_uses()
    op.attrs = p.properties() | p.attrs()
    p.connect_by_signature(op, names)


def _print_binary(p: Printer, op: Op) -> str:
    return print_elementwise(p, op) if has_one_type(op) else p.generic(op).removeprefix(f'"{op.name}"')


def _parse_control_node(p: Parser, op: Op) -> None:
    controls = p.parenthesized_uses() if p.sees("(") else []
    if p.accept_keyword("controls"):
        parse_wrapped(p, op, tfl.YIELD)
    else:
        region_ending_in(tfl.YIELD, p, op)
    p.connect(op, controls, [_CONTROL] * len(controls), [*(value.type for value in op.body.yielded), _CONTROL])
    op.attrs = p.attrs()


def _print_control_node(p: Printer, op: Op) -> str:
    controls = f"({p.values(op.operands)})" if op.operands else ""
    wrapped = wrapped_text(p, op)
    return f"{controls} controls {wrapped}" if wrapped else f"{controls} {p.region(op.body)}{p.attrs(op.attrs)}"


syntax(*(f"tfl.{name}" for name in _BINARY), parse=_parse_binary, print=_print_binary)
syntax(
    "tfl.control_node", parse=_parse_control_node, print=_print_control_node, result_names=named("*outputs", "control")
)
syntax("tfl.topk_v2", result_names=named("values", "indices"))
syntax("tfl.unique", result_names=named("output", "idx"))
