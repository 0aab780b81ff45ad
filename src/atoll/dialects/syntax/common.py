"""Forms that several dialects share."""

from __future__ import annotations

from collections.abc import Callable

from atoll.ir import Block, Op
from atoll.ir.text import Parser, Printer, syntax
from atoll.ir.text.syntax import ResultNames


def terminators(*names: str, attrs_first: bool = False) -> None:
    """Gives ops the form `name %a, %b : A, B {attributes}`."""

    def print_terminator(p: Printer, op: Op) -> str:
        operands, attrs = p.typed_values(op.operands), p.attrs(op.attrs)
        return attrs + operands if attrs_first else operands + attrs

    syntax(*names, parse=_parse_terminator, print=print_terminator)


def _parse_terminator(p: Parser, op: Op) -> None:
    op.attrs = p.attrs()
    op.set_operands(p.typed_values())
    op.attrs |= p.attrs()


def region_ending_in(terminator: str, p: Parser, op: Op) -> Block:
    """Reads a region that may leave out a terminator without operands."""
    return ensure_terminator(p.region(op), terminator, op)


def ensure_terminator(block: Block, terminator: str, owner: Op) -> Block:
    if block.last is None or not block.last.spec.terminator:
        block.insert(Op(terminator, loc=owner.loc))
    return block


def named(*names: str) -> Callable[[Op], ResultNames]:
    """Names an op's results. A name that begins with `*` stands for all that the others leave."""
    return lambda op: [(n[1:], len(op.results) - len(names) + 1) if n[0] == "*" else (n, 1) for n in names]


def parse_wrapped(p: Parser, op: Op, terminator: str) -> None:
    """Reads one op as the whole region of `op`. They share its location."""
    inner = p.nested(p.unnamed_op)
    op.regions, op.loc = [Block()], inner.loc
    op.body.owner = op
    op.body.insert(inner)
    op.body.insert(Op(terminator, inner.results, loc=inner.loc))


def wrapped_text(p: Printer, op: Op) -> str | None:
    """The one op of a region that yields just its results, where nothing is lost by showing it alone."""
    inner, end = op.body.first, op.body.last
    if op.attrs or inner is None or end is None or inner.next is not end or end.operands != inner.results:
        return None
    return p.generic(inner) if op.loc == inner.loc == end.loc else None


def has_one_type(op: Op) -> bool:
    return len({value.type.plain for value in (*op.operands, *op.results)}) == 1


def parse_types(p: Parser, op: Op, names: list[str]) -> None:
    """Reads `: A` for operands and a result of one type, or else `: (A, B) -> C`."""
    p.expect(":")
    if p.sees("("):
        signature = p.signature()
        p.connect(op, names, signature.inputs, signature.results)
    else:
        type = p.type()
        p.connect(op, names, [type] * len(names), [type])


def types_text(p: Printer, op: Op) -> str:
    return f" : {p.types(op.results) if has_one_type(op) else p.signature(op)}"


def parse_elementwise(p: Parser, op: Op) -> None:
    """`%a, %b {attributes} : A`"""
    names = p.uses()
    op.attrs = p.attrs()
    parse_types(p, op, names)


def print_elementwise(p: Printer, op: Op) -> str:
    return f" {p.values(op.operands)}{p.attrs(op.attrs)}{types_text(p, op)}"
