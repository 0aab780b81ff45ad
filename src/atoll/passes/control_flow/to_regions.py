"""Control flow that names functions becomes control flow with regions that call them."""

from __future__ import annotations

from collections.abc import Sequence

from atoll.dialects import control, func
from atoll.ir import Block, Builder, Op, Symbol, Type, Value, module_pass
from atoll.ir.types import BOOL

IFS, CASES, WHILES = (("tf." + kind, "tf.Stateless" + kind) for kind in ("If", "Case", "While"))
_PREDICATE = Type(BOOL, ())


@module_pass("tf-functional-control-flow-to-regions")
def functional_to_regions(module: Op) -> None:
    """Turns tf.If, tf.Case and tf.While into their region forms."""
    symbols = func.SymbolTable(module)
    for op in module.walk(*IFS, *CASES, *WHILES):
        b, types = Builder(op), [result.type for result in op.results]
        attrs = {
            key: value for key, value in op.attrs.items() if key.startswith("_") or key in ("device", "shape_invariant")
        }
        attrs["is_stateless"] = op.attrs.get("is_stateless", "Stateless" in op.name)
        if op.name in WHILES:
            regions = [Block(operand.type for operand in op.operands) for _ in range(2)]
            for region, role in zip(regions, ("cond", "body"), strict=True):
                results = _call(b.move(region), symbols, op[role], region.args)
                b.create(control.YIELD, [_as_predicate(b, results[0])] if role == "cond" else results)
            attrs["parallel_iterations"] = op["parallel_iterations"]
            new = b.move(op).create(control.WHILE, op.operands, types, attrs, regions)
        else:
            selector, *args = op.operands
            branches = op["branches"] if op.name in CASES else [op["then_branch"], op["else_branch"]]
            if op.name in IFS:
                selector = _as_predicate(b, selector)
                attrs |= {"_then_func_name": branches[0].name, "_else_func_name": branches[1].name}
            regions = [Block() for _ in branches]
            for region, branch in zip(regions, branches, strict=True):
                b.create(control.YIELD, _call(b.move(region), symbols, branch, args))
            new = b.move(op).create(control.IF if op.name in IFS else control.CASE, [selector], types, attrs, regions)
        op.replace_with(new.results)


def _call(b: Builder, symbols: func.SymbolTable, callee: Symbol, args: Sequence[Value]) -> list[Value]:
    signature = func.function_type(symbols[callee.name])
    operands = [func.retyped(b, arg, type) for arg, type in zip(args, signature.inputs, strict=True)]
    return b.create("func.call", operands, signature.results, {"callee": Symbol(callee.name)}).results


def _as_predicate(b: Builder, value: Value) -> Value:
    return value if value.type == _PREDICATE else b.create("tf.ToBool", [value], [_PREDICATE]).result
