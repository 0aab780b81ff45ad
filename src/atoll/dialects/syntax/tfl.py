"""The binary ops of `tfl`, and `control_node`."""

from __future__ import annotations

from atoll.dialects import tfl
from atoll.ir import Op
from atoll.ir.text import Parser, Printer, syntax
from atoll.ir.types import bare

from .common import Node, has_one_type, named, parse_elementwise, print_elementwise

_NODE = Node("controls", tfl.YIELD, bare("!tfl.control"))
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


def _print_binary(p: Printer, op: Op) -> str | None:
    return print_elementwise(p, op) if has_one_type(op) or op.regions else p.generic(op).removeprefix(f'"{op.name}"')


syntax(*(f"tfl.{name}" for name in _BINARY), parse=_parse_binary, print=_print_binary)
syntax("tfl.control_node", parse=_NODE.parse, print=_NODE.print, result_names=named("*outputs", "control"))
syntax("tfl.topk_v2", result_names=named("values", "indices"))
syntax("tfl.unique", result_names=named("output", "idx"))
