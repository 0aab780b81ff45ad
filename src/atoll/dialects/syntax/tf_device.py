"""`tf_device.replicate` and `tf_device.return`."""

from __future__ import annotations

import numpy as np

from atoll.dialects import tf_device
from atoll.ir import Op, Type
from atoll.ir.text import Parser, Printer, syntax

from .common import ensure_terminator, terminators


def _parse_replicate(p: Parser, op: Op) -> None:
    """`([%a, %b] as %each: A, %c as %packed: B) {n = 2 : i32} { ... }`"""
    replicated: list[tuple[list[str], tuple[str, Type]]] = []
    packed: list[tuple[list[str], tuple[str, Type]]] = []

    def read_input() -> None:
        kind, names = (replicated, p.enclosed("[", p.use, "]")) if p.sees("[") else (packed, [p.use()])
        p.keyword("as")
        kind.append((names, p.argument()))

    start = p.at
    if p.sees("("):
        p.enclosed("(", read_input, ")")
    op.attrs = p.attrs()
    count = op.attrs.get("n")
    if not isinstance(count, int | np.integer) or not 2 <= count <= 2**16:
        raise p.error("expected an attribute 'n', the number of replicas, of at least 2", start)
    if any(len(names) != count for names, _ in replicated):
        raise p.error(f"expected {count} operands for each replicated input", start)
    inputs = replicated + packed
    body = ensure_terminator(p.region(op, [arg for _, arg in inputs]), tf_device.RETURN, op)
    if body.followers or body.terminator.name != tf_device.RETURN:
        raise p.error(f"expected one block that ends in {tf_device.RETURN}", start)
    types = [type for names, (_, type) in inputs for _ in names]
    results = [value.type for value in body.yielded for _ in range(count)]
    p.connect(op, [name for names, _ in inputs for name in names], types, results)
    op.attrs[tf_device.SEGMENTS] = (np.int32(len(replicated) * count), np.int32(len(packed)))


def _print_replicate(p: Printer, op: Op) -> str | None:
    groups = tf_device.inputs(op)
    if any(v.type.plain != arg.type.plain for group, arg in zip(groups, op.body.args, strict=False) for v in group):
        return None
    inputs = [f"[{p.values(group)}]" if len(group) > 1 else p.values(group) for group in groups]
    pairs = ", ".join(f"{each} as {p.argument(arg)}" for each, arg in zip(inputs, op.body.args, strict=False))
    return f"{pairs and f'({pairs})'}{p.attrs(op.attrs, omit=(tf_device.SEGMENTS,))} {p.region(op.body, args=False)}"


syntax(tf_device.REPLICATE, parse=_parse_replicate, print=_print_replicate)
terminators(tf_device.RETURN, attrs_first=True)
