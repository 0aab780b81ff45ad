"""The ops of `tf_executor`. A short form gives one type, from which those of all operands and results follow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from atoll.dialects.tf_executor import CONTROL, FETCH, TOKEN, YIELD
from atoll.ir import Op, Type
from atoll.ir.text import Parser, Printer, syntax
from atoll.ir.text.syntax import TYPES
from atoll.ir.types import BOOL, I32

from .common import Node, named, region_ending_in, terminators

_PREDICATE, _INDEX = Type(BOOL, ()), Type(I32, ())
_MOST_OUTPUTS = 2**20
_Types = Callable[[Type, Op], Sequence[Type]]


def _parse_graph(p: Parser, op: Op) -> None:
    start, body = p.at, region_ending_in(FETCH, p, op)
    if body.followers or body.terminator.name != FETCH:
        raise p.error("expected a single block that ends in a tf_executor.fetch", start)
    for value in body.yielded:
        if value.type != CONTROL:
            op.add_result(value.type)
    op.attrs = p.attrs()


def _print_graph(p: Printer, op: Op) -> str:
    return f" {p.region(op.body)}{p.attrs(op.attrs)}"


@dataclass(frozen=True)
class _ShortForm:
    """The types of an op's data operands and of its results, given the one that is written."""

    operands: _Types
    results: _Types

    def parse_types(self, p: Parser, op: Op, names: list[str]) -> None:
        p.expect(":")
        start = p.at
        if p.sees("("):
            signature = p.signature()
            inputs, results = signature.inputs, signature.results
        else:
            type = p.type()
            inputs, results = tuple(self.operands(type, op)), tuple(self.results(type, op))
        if len(names) < len(inputs) or p.sees(","):
            raise p.error(f"expected one type, and at least {len(inputs)} operands", start)
        p.connect(op, names, inputs + (CONTROL,) * (len(names) - len(inputs)), results)
        op.attrs |= p.attrs()

    def types_text(self, p: Printer, op: Op, omit: Sequence[str] = ()) -> str:
        inputs = [value.type.plain for value in op.operands if value.type != CONTROL]
        results = [value.type.plain for value in op.results]
        type = results[0] if results else inputs[-1]
        is_short = inputs == self.operands(type, op) and results == self.results(type, op)
        return f" : {repr(type) if is_short else p.signature(op)}{p.attrs(op.attrs, omit)}"

    def parse(self, p: Parser, op: Op) -> None:
        self.parse_types(p, op, p.uses())

    def print(self, p: Printer, op: Op) -> str:
        return f"{' ' * bool(op.operands)}{p.values(op.operands)}{self.types_text(p, op)}"


_ISLAND = Node("wraps", YIELD, CONTROL)
_FORWARD = _ShortForm(lambda t, _: [t], lambda t, _: [t, CONTROL])
_SWITCH = _ShortForm(lambda t, _: [t, _PREDICATE], lambda t, _: [t, t, CONTROL])
_SWITCH_N = _ShortForm(lambda t, _: [t, _INDEX], lambda t, op: [t] * op["num_outs"] + [CONTROL])
_MERGE = _ShortForm(lambda t, _: [t, t], lambda t, _: [t, _INDEX, CONTROL])
_SOURCE = _ShortForm(lambda t, _: [], lambda t, _: [t, TOKEN, CONTROL])
_SINK = _ShortForm(lambda t, _: [TOKEN, t], lambda t, _: [])


def _parse_switch_n(p: Parser, op: Op) -> None:
    names = p.uses()
    p.keyword("of")
    start, op.attrs["num_outs"] = p.at, p.integer()
    if not 0 < op["num_outs"] <= _MOST_OUTPUTS:
        raise p.error(f"expected between 1 and {_MOST_OUTPUTS} outputs", start)
    _SWITCH_N.parse_types(p, op, names + (p.parenthesized_uses() if p.sees("(") else []))


def _print_switch_n(p: Printer, op: Op) -> str:
    controls = f" ({p.values(op.operands[2:])})" if op.operands[2:] else ""
    return f" {p.values(op.operands[:2])} of {op['num_outs']}{controls}{_SWITCH_N.types_text(p, op, ['num_outs'])}"


def _parse_enter(p: Parser, op: Op) -> None:
    names = p.uses()
    p.keyword("frame")
    op.attrs["frame_name"] = p.string()
    if p.accept_keyword("parallel_iterations"):
        op.attrs["parallel_iterations"] = p.integer()
    if p.accept_keyword("constant"):
        op.attrs["is_constant"] = True
    _FORWARD.parse_types(p, op, names)


def _print_enter(p: Printer, op: Op) -> str:
    text = f" {p.values(op.operands)} frame {p.attribute(op['frame_name'])}"
    if op["parallel_iterations"] != op.spec.defaults["parallel_iterations"]:
        text += f" parallel_iterations {op['parallel_iterations']}"
    if op["is_constant"]:
        text += " constant "
    return text + _FORWARD.types_text(p, op, tuple(op.spec.properties))


def _parse_sink(p: Parser, op: Op) -> None:
    p.expect("[")
    token = p.use()
    p.expect("]")
    _SINK.parse_types(p, op, [token, *p.uses()])


def _print_sink(p: Printer, op: Op) -> str:
    return f"[{p.values(op.operands[:1])}] {p.values(op.operands[1:])}{_SINK.types_text(p, op)}"


def _parse_trigger(p: Parser, op: Op) -> None:
    controls = p.uses()
    p.connect(op, controls, [CONTROL] * len(controls), [CONTROL])
    op.attrs = p.attrs()


def _print_trigger(p: Printer, op: Op) -> str:
    return f" {p.values(op.operands)}{p.attrs(op.attrs)}"


def _known_type(text: str) -> str:
    if text not in (CONTROL.dtype.name, TOKEN.dtype.name):
        raise ValueError(f"unknown type '{text}'")
    return text


_OUTPUT, _OUTPUTS = named("output", "control"), named("*outputs", "control")
for _name, _parse, _print, _results in (
    ("graph", _parse_graph, _print_graph, None),
    ("island", _ISLAND.parse, _ISLAND.print, _OUTPUTS),
    ("Switch", _SWITCH.parse, _SWITCH.print, named("falseOutput", "trueOutput", "control")),
    ("_SwitchN", _parse_switch_n, _print_switch_n, _OUTPUTS),
    ("Merge", _MERGE.parse, _MERGE.print, named("output", "value_index", "control")),
    ("Enter", _parse_enter, _print_enter, _OUTPUT),
    ("Exit", _FORWARD.parse, _FORWARD.print, _OUTPUT),
    ("LoopCond", _FORWARD.parse, _FORWARD.print, _OUTPUT),
    ("NextIteration.Source", _SOURCE.parse, _SOURCE.print, named("output", "token", "control")),
    ("NextIteration.Sink", _parse_sink, _print_sink, None),
    ("ControlTrigger", _parse_trigger, _print_trigger, None),
):
    syntax(f"tf_executor.{_name}", parse=_parse, print=_print, result_names=_results)
TYPES["!tf_executor"] = _known_type
terminators(FETCH, YIELD)
