"""If, Case and While of `tf` and `tfl`, whether they name functions or have regions."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from atoll.dialects import control, func, tfl
from atoll.ir import Block, FunctionType, Op, Symbol, Type
from atoll.ir.spec import verifies
from atoll.ir.types import BOOL, I32

from .common import agree, attribute, castable, counts, ending, list_attribute, parent, require, same_element, types_of
from .func import callee_type

_PREDICATE, _INDEX = Type(BOOL, ()), Type(I32, ())


def _verify_branches(op: Op, branches: Sequence[FunctionType]) -> None:
    require(op, op.operands and branches, "needs an operand that chooses, and at least one branch")
    selector, *operands = types_of(op.operands)
    require(op, "Case" not in op.name or castable(selector, _INDEX), f"must choose by {_INDEX!r}, not {selector!r}")
    for index, branch in enumerate(branches):
        agree(op, {"operands": operands, f"arguments of branch #{index}": branch.inputs}, castable)
        agree(op, {"results": types_of(op.results), f"results of branch #{index}": branch.results}, castable)
    for (index, a), (other, b) in itertools.pairwise(enumerate(branches)):
        agree(op, {f"arguments of branch #{index}": a.inputs, f"arguments of branch #{other}": b.inputs}, castable)


def _verify_loop(op: Op, cond: FunctionType, body: FunctionType) -> None:
    operands, results = types_of(op.operands), types_of(op.results)
    # With `shape_invariant`, the shapes of the operands say nothing of the later steps.
    agree(op, {"operands": operands, "results": results}, same_element if "shape_invariant" in op.attrs else castable)
    agree(op, {"operands": operands, "arguments of the condition": cond.inputs}, castable)
    agree(op, {"operands": operands, "arguments of the body": body.inputs}, castable)
    agree(op, {"arguments of the condition": cond.inputs, "arguments of the body": body.inputs}, castable)
    agree(op, {"results": results, "results of the body": body.results}, castable)


def _named_types(op: Op, symbols: func.SymbolTable, *roles: str) -> list[FunctionType]:
    counts(op)
    return [callee_type(op, attribute(op, role, Symbol, "a symbol"), symbols) for role in roles]


def _if(op: Op, symbols: func.SymbolTable) -> None:
    _verify_branches(op, _named_types(op, symbols, "then_branch", "else_branch"))


def _case(op: Op, symbols: func.SymbolTable) -> None:
    counts(op)
    _verify_branches(op, [callee_type(op, name, symbols) for name in list_attribute(op, "branches", Symbol, "symbols")])


def _while(op: Op, symbols: func.SymbolTable) -> None:
    cond, body = _named_types(op, symbols, "cond", "body")
    require(op, len(cond.results) == 1, "needs a condition with exactly one result")
    _verify_loop(op, cond, body)


SYMBOL_USERS = {
    f"tf.{prefix}{kind}": verify
    for kind, verify in (("If", _if), ("Case", _case), ("While", _while))
    for prefix in ("", "Stateless")
}


def _region_type(op: Op, region: Block, args: int | None = None) -> FunctionType:
    end = ending(op, region, tfl.YIELD if op.name.startswith("tfl.") else control.YIELD, args)
    return FunctionType(tuple(types_of(region.args)), tuple(types_of(end.operands)))


@verifies(control.IF, control.CASE)
def _branch_regions(op: Op) -> None:
    counts(op, operands=1, regions=2 if op.name == control.IF else None)
    require(op, op.name != control.IF or castable(op.operands[0].type, _PREDICATE), f"must choose by {_PREDICATE!r}")
    _verify_branches(op, [_region_type(op, region, args=0) for region in op.regions])


@verifies(tfl.IF)
def _tfl_if(op: Op) -> None:
    """Its else region may be empty. Once the regions are outlined, it also takes what they pass to their functions."""
    counts(op, regions=2)
    require(op, op.operands, "needs an operand that chooses")
    for region in op.regions if op.results or op.regions[1].first else op.regions[:1]:
        agree(op, {"results": types_of(op.results), "yielded values": _region_type(op, region).results}, castable)


@verifies(control.WHILE)
def _while_region(op: Op) -> None:
    counts(op, regions=2)
    cond, body = (_region_type(op, region) for region in op.regions)
    _verify_loop(op, cond, body)
    require(op, cond.results and castable(cond.results[0], _PREDICATE), f"needs a condition that yields {_PREDICATE!r}")
    passed_on = op.regions[0].yielded[1:]
    require(op, passed_on in ([], op.regions[0].args), "has a condition that may pass on only its own arguments, all")


@verifies(tfl.WHILE)
def _tfl_while(op: Op) -> None:
    counts(op, regions=2)
    cond, body = (_region_type(op, region) for region in op.regions)
    agree(op, {"operands": types_of(op.operands), "results": types_of(op.results)}, same_element)
    agree(op, {"arguments of the condition": cond.inputs, "arguments of the body": body.inputs}, castable)
    agree(op, {"operands": types_of(op.operands), "arguments of the body": body.inputs}, same_element)
    agree(op, {"results": types_of(op.results), "results of the body": body.results}, same_element)
    require(op, len(cond.results) == 1, "needs a condition with exactly one result")


@verifies(control.YIELD)
def _yield(op: Op) -> None:
    counts(op, results=0)
    parent(op, *control.BRANCHES, control.WHILE, "tf.GeneratorDatasetRegion")
