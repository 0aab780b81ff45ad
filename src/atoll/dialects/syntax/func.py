"""Modules, functions, calls and `arith.constant`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from atoll.dialects import func
from atoll.ir import FunctionType, Op, Symbol, Type, Verbatim
from atoll.ir.text import Parser, Printer, parse_type, syntax
from atoll.ir.text.syntax import ResultNames
from atoll.ir.types import bare, type_of

from .common import add_empty_region, terminators

_VISIBILITIES = ("private", "public", "nested")


def _parse_module(p: Parser, op: Op) -> None:
    name = {"sym_name": p.symbol()} if p.sees("@") else {}
    op.attrs = name | p.attrs("attributes")
    p.region(op)


def _print_module(p: Printer, op: Op) -> str:
    name = f" {p.attribute(Symbol(op['sym_name']))}" if "sym_name" in op.attrs else ""
    return f"{name}{p.attrs(op.attrs, ('sym_name',), 'attributes')} {p.region(op.body, args=False)}"


def _parse_function(p: Parser, op: Op) -> None:
    def argument() -> tuple[str, Type, dict[str, Any]]:
        name, type = p.argument() if p.sees("%") else ("", p.type())
        attrs = p.attrs()
        p.location()
        return name, type, attrs

    if visibility := next(filter(p.accept_keyword, _VISIBILITIES), None):
        op.attrs["sym_visibility"] = visibility
    op.attrs["sym_name"] = p.symbol()
    args = p.enclosed("(", argument, ")")
    results: list[tuple[Type, dict[str, Any]]] = []
    if p.accept("->"):
        results = p.enclosed("(", lambda: (p.type(), p.attrs()), ")") if p.sees("(") else [(p.type(), {})]
    op.attrs |= p.attrs("attributes")
    op.attrs["function_type"] = FunctionType(tuple(arg[1] for arg in args), tuple(type for type, _ in results))
    for key, dictionaries in (("arg_attrs", [arg[2] for arg in args]), ("res_attrs", [each for _, each in results])):
        if any(dictionaries):
            op.attrs[key] = dictionaries
    if p.sees("{"):
        p.region(op, [(name, type) for name, type, _ in args if name])
    else:
        add_empty_region(op)


def _forget_implied_type(op: Op) -> None:
    """A type that the body contradicts stays, for the verifier to find."""
    has_body = op.regions and all(block.last for block in (op.body, *op.body.followers))
    if has_body and func.function_type(op) == op.attrs.get("function_type"):
        del op.attrs["function_type"]


def _function_attrs(op: Op) -> dict[str, Any]:
    attrs = {key: value for key, value in op.attrs.items() if key not in ("arg_attrs", "res_attrs") or any(value)}
    return attrs if "function_type" in attrs else attrs | {"function_type": func.function_type(op)}


def _print_function(p: Printer, op: Op) -> str:
    def with_attrs(texts: Sequence[str], key: str) -> str:
        dictionaries = dict(enumerate(attrs.get(key, ())))
        return ", ".join(text + p.attrs(dictionaries.get(index, {})) for index, text in enumerate(texts))

    attrs = _function_attrs(op)
    type: FunctionType = attrs["function_type"]
    has_body = op.body.first is not None
    args = with_attrs(list(map(p.argument, op.body.args) if has_body else map(repr, type.inputs)), "arg_attrs")
    text = f" {op['sym_visibility']}" if "sym_visibility" in attrs else ""
    text += f" {p.attribute(Symbol(op['sym_name']))}({args})"
    if results := with_attrs(list(map(repr, type.results)), "res_attrs"):
        is_plain = len(type.results) == 1 and "res_attrs" not in attrs and results[0] != "("
        text += f" -> {results}" if is_plain else f" -> ({results})"
    text += p.attrs(attrs, op.spec.properties, "attributes")
    return f"{text} {p.region(op.body, args=False)}" if has_body else text


def _parse_call(p: Parser, op: Op) -> None:
    callee, names = Symbol(p.symbol()), p.parenthesized_uses()
    op.attrs = {"callee": callee, **p.attrs()}
    p.connect_by_signature(op, names)


def _print_call(p: Printer, op: Op) -> str:
    attrs = p.attrs(op.attrs, omit=("callee",))
    return f" {p.attribute(op['callee'])}({p.values(op.operands)}){attrs} : {p.signature(op)}"


def parse_constant(p: Parser, op: Op) -> None:
    """`{attributes} value : type`"""
    op.attrs = p.attrs()
    start, value = p.at, p.attribute()
    if (type := _type_of_attribute(value)) is None:
        raise p.error("expected a number or elements, with a type", start)
    op.attrs["value"] = value
    op.add_result(type)


def _type_of_attribute(value: object) -> Type | None:
    match value:
        case np.ndarray():
            return type_of(value)
        case Verbatim(text) if " : " in text:
            return parse_type(text.rpartition(" : ")[2])
        case int() | float() | np.number():
            return bare("f32" if type(value) is float else type_of(np.asarray(value)).dtype.name)
    return None


def print_constant(p: Printer, op: Op) -> str | None:
    if [_type_of_attribute(op.attrs.get("value"))] != [result.type.plain for result in op.results]:
        return None
    return f"{p.attrs(op.attrs, omit=('value',))} {p.attribute(op['value'])}"


def _constant_name(op: Op) -> ResultNames:
    match op.attrs.get("value"):
        case bool(truth):
            return [(str(truth).lower(), 1)]
        case (int() | np.integer()) as number:
            return [(f"c{number}_{op.results[0].type!r}", 1)]
        case Verbatim(text) if text.endswith(" : index"):
            return [(f"c{text.removesuffix(' : index')}", 1)]
    return [("cst", 1)]


syntax("builtin.module", parse=_parse_module, print=_print_module, default_dialect="builtin")
syntax(
    "func.func",
    parse=_parse_function,
    print=_print_function,
    default_dialect="func",
    shown_attrs=_function_attrs,
    after_parse=_forget_implied_type,
)
syntax("func.call", parse=_parse_call, print=_print_call)
syntax("arith.constant", parse=parse_constant, print=print_constant, result_names=_constant_name)
terminators("func.return", attrs_first=True)
