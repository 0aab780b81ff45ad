"""The plainer custom forms of `stablehlo`, and of `mhlo`, which has the same. Other ops need the generic form."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from atoll.dialects import stablehlo
from atoll.ir import Op
from atoll.ir.text import Parser, Printer, syntax

from .common import is_plain, parse_elementwise, print_elementwise, terminators
from .func import parse_constant, print_constant

_ELEMENTWISE = (
    "abs", "add", "and", "atan2", "cbrt", "ceil", "clamp", "convert", "cosine", "divide", "exponential",
    "exponential_minus_one", "floor", "imag", "log", "log_plus_one", "logistic", "maximum", "minimum", "multiply",
    "negate", "not", "or", "popcnt", "power", "real", "remainder", "round_nearest_afz", "round_nearest_even", "rsqrt",
    "shift_left", "shift_right_arithmetic", "shift_right_logical", "sign", "sine", "sqrt", "subtract", "tan", "tanh",
    "xor",
)  # fmt: skip


@dataclass(frozen=True)
class _Labelled:
    """`%a, %b, label = value, ... : (A, B) -> C`, where each label stands for an attribute."""

    attributes: dict[str, str]  # by label

    def parse(self, p: Parser, op: Op) -> None:
        names = p.uses()
        for label, name in self.attributes.items():
            p.expect(",")
            p.keyword(label)
            p.expect("=")
            op.attrs[name] = _parse_integers(p) if p.sees("[") else p.integer()
        op.attrs |= p.attrs()
        p.connect_by_signature(op, names)

    def print(self, p: Printer, op: Op) -> str | None:
        values = {label: op.attrs.get(name) for label, name in self.attributes.items()}
        if not is_plain(op) or not all(isinstance(value, int | tuple) for value in values.values()):
            return None
        labels = "".join(f", {key} = {list(v) if isinstance(v, tuple) else v}" for key, v in values.items())
        return f" {p.values(op.operands)}{labels}{p.attrs(op.attrs, self.attributes.values())} : {p.signature(op)}"


def _parse_integers(p: Parser) -> tuple[int, ...]:
    return tuple(p.enclosed("[", p.integer, "]"))


def _parse_compare(p: Parser, op: Op) -> None:
    op.attrs["comparison_direction"] = stablehlo.enum("comparison_direction", p.identifier("a comparison"))
    p.expect(",")
    names = p.uses()
    if p.accept(","):
        op.attrs["compare_type"] = stablehlo.enum("comparison_type", p.identifier("a type of comparison"))
    op.attrs |= p.attrs()
    p.connect_by_signature(op, names)


def _parse_dot_general(p: Parser, op: Op) -> None:
    names, axes = p.uses(), dict[str, Any]()
    while p.accept(","):
        start, label = p.at, p.identifier()
        p.expect("=")
        if label == "precision":
            op.attrs["precision_config"] = p.enclosed("[", lambda: stablehlo.enum("precision", p.identifier()), "]")
        elif label in ("batching_dims", "contracting_dims"):
            name = label.replace("dims", "dimensions")
            axes[f"lhs_{name}"] = _parse_integers(p)
            p.keyword("x")
            axes[f"rhs_{name}"] = _parse_integers(p)
        else:
            raise p.error("expected 'batching_dims', 'contracting_dims' or 'precision'", start)
    op.attrs |= {"dot_dimension_numbers": stablehlo.dimension_numbers("dot", **axes), **p.attrs()}
    p.connect_by_signature(op, names)


def _parse_custom_call(p: Parser, op: Op) -> None:
    target, names = p.symbol(), p.parenthesized_uses()
    op.attrs = {"call_target_name": target, **p.attrs()}
    p.connect_by_signature(op, names)


def _constant_name(op: Op) -> list[tuple[str, int]]:
    return [("c" if op.results[0].dtype.kind in ("int", "uint", "bool") else "cst", 1)]


for _dialect in ("stablehlo", "mhlo"):
    syntax(*(f"{_dialect}.{name}" for name in _ELEMENTWISE), parse=parse_elementwise, print=print_elementwise)
    terminators(f"{_dialect}.return")
syntax("mhlo.constant", parse=parse_constant, print=print_constant)
syntax("stablehlo.constant", parse=parse_constant, print=print_constant, result_names=_constant_name)
syntax("stablehlo.compare", parse=_parse_compare)
syntax("stablehlo.dot_general", parse=_parse_dot_general)
syntax("stablehlo.custom_call", parse=_parse_custom_call)
for _name, _form in {
    "reshape": _Labelled({}),
    "dynamic_reshape": _Labelled({}),
    "bitcast_convert": _Labelled({}),
    "transpose": _Labelled({"dims": "permutation"}),
    "broadcast_in_dim": _Labelled({"dims": "broadcast_dimensions"}),
    "dynamic_broadcast_in_dim": _Labelled({"dims": "broadcast_dimensions"}),
    "dynamic_slice": _Labelled({"sizes": "slice_sizes"}),
    "concatenate": _Labelled({"dim": "dimension"}),
    "get_dimension_size": _Labelled({"dim": "dimension"}),
    "pad": _Labelled({"low": "edge_padding_low", "high": "edge_padding_high", "interior": "interior_padding"}),
}.items():
    syntax(f"stablehlo.{_name}", parse=_form.parse, print=_form.print)
