"""Control flow that names functions becomes control flow with regions that call them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from atoll.dialects import control, func
from atoll.ir import Block, Builder, Op, Symbol, Value, module_pass
from atoll.ir.types import BOOL, Type

IFS, CASES, WHILES = (("tf." + kind, "tf.Stateless" + kind) for kind in ("If", "Case", "While"))
GENERATOR, GENERATOR_ROLES = "tf.GeneratorDataset", ("init", "next", "finalize")
_PREDICATE = Type(BOOL, ())
_SHARED = ("device", "is_stateless", "parallel_iterations", "shape_invariant")
_SHARED_BY_GENERATORS = ("metadata", "operandSegmentSizes", "output_shapes", "output_types")


@module_pass("tf-functional-control-flow-to-regions")
def functional_to_regions(module: Op, *, allow_passthrough_args: bool = False) -> None:
    """Turns tf.If, tf.Case and tf.While into their region forms.

    With `allow_passthrough_args`, the condition of a loop yields its arguments after its predicate.
    """
    symbols = func.SymbolTable(module)
    for op in module.walk(*IFS, *CASES, *WHILES, GENERATOR):
        attrs = shared_attrs(op)
        if op.name != GENERATOR:
            attrs.setdefault("is_stateless", "Stateless" in op.name)
        if op.name in WHILES:
            name, operands, regions = control.WHILE, op.operands, _loop_regions(op, symbols, allow_passthrough_args)
            attrs["parallel_iterations"] = op["parallel_iterations"]
        elif op.name in CASES:
            name, operands = control.CASE, op.operands[:1]
            regions = [_calling(op, symbols, branch, op.operands[1:]) for branch in op["branches"]]
        elif op.name in IFS:
            name, operands = control.IF, [as_predicate(Builder(op), op.operands[0])]
            regions = [_calling(op, symbols, op[f"{role}_branch"], op.operands[1:]) for role in ("then", "else")]
            attrs |= {f"_{role}_func_name": op[f"{role}_branch"].name for role in ("then", "else")}
        else:
            name, operands = f"{GENERATOR}Region", op.operands
            regions = [_calling(op, symbols, op[f"{role}_func"]) for role in GENERATOR_ROLES]
        op.replace_with(Builder(op).create(name, operands, [r.type for r in op.results], attrs, regions).results)


def shared_attrs(op: Op) -> dict[str, Any]:
    """The attributes that mean the same in both forms."""
    shared = _SHARED + _SHARED_BY_GENERATORS if op.name.startswith(GENERATOR) else _SHARED
    return {key: value for key, value in op.attrs.items() if key.startswith("_") or key in shared}


def _loop_regions(loop: Op, symbols: func.SymbolTable, passes_args_on: bool) -> list[Block]:
    cond, body = (_calling(loop, symbols, loop[role]) for role in ("cond", "body"))
    predicate = as_predicate(Builder(cond.terminator), cond.yielded[0])
    cond.terminator.set_operands([predicate, *cond.args] if passes_args_on else [predicate])
    return [cond, body]


def _calling(op: Op, symbols: func.SymbolTable, callee: Symbol, args: Sequence[Value] | None = None) -> Block:
    """A region that yields what a function gives for `args`, or else for arguments of the region's own."""
    if callee.name not in symbols:
        raise op.error(f"names @{callee.name}, which is no function of this module")
    type = func.function_type(symbols[callee.name])
    region = Block(type.inputs if args is None else ())
    b = Builder(region, op.loc)
    operands = region.args if args is None else [func.retyped(b, *pair) for pair in zip(args, type.inputs, strict=True)]
    b.create(control.YIELD, b.create("func.call", operands, type.results, {"callee": Symbol(callee.name)}).results)
    return region


def as_predicate(b: Builder, value: Value) -> Value:
    return value if value.type == _PREDICATE else b.create("tf.ToBool", [value], [_PREDICATE]).result
