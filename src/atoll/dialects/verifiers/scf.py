"""The ops of `scf`, `cf`, `arith` and `tensor`."""

from __future__ import annotations

from atoll.dialects import scf
from atoll.ir import Op
from atoll.ir.spec import verifies
from atoll.ir.text import SUCCESSORS
from atoll.ir.types import bare

from .common import agree, counts, ending, parent, require, types_of

_CONDITION = [bare("i1")]


@verifies(scf.IF)
def _if(op: Op) -> None:
    counts(op, operands=1, regions=2)
    agree(op, {"operands": types_of(op.operands), "conditions": _CONDITION})
    for region in op.regions if op.results or op.body.first else op.regions[:1]:
        end = ending(op, region, scf.YIELD, args=0)
        agree(op, {"results": types_of(op.results), "yielded values": types_of(end.operands)})


@verifies(scf.WHILE)
def _while(op: Op) -> None:
    counts(op, regions=2)
    before, after = op.regions
    passed = types_of(ending(op, before, scf.CONDITION).operands)
    agree(op, {"values for its condition": passed, "results and condition": _CONDITION + types_of(op.results)})
    agree(op, {"results": types_of(op.results), "arguments of the second region": types_of(after.args)})
    agree(op, {"operands": types_of(op.operands), "arguments of the first region": types_of(before.args)})
    agree(op, {"operands": types_of(op.operands), "yielded values": types_of(ending(op, after, scf.YIELD).operands)})


@verifies(scf.YIELD, scf.CONDITION)
def _terminator(op: Op) -> None:
    counts(op, results=0)
    parent(op, scf.IF, scf.WHILE)


@verifies("cf.br", "cf.cond_br")
def _branch(op: Op) -> None:
    counts(op, results=0)
    successors, taken = op.attrs.get(SUCCESSORS, []), _CONDITION * (op.name == "cf.cond_br")
    require(op, len(successors) == len(taken) + 1, f"must have {len(taken) + 1} successors")
    require(op, op.owner and not set(successors) & set(op.owner.regions), "cannot go to the first block of a region")
    taken += [type for block in successors for type in types_of(block.args)]
    agree(op, {"operands": types_of(op.operands), "values to pass": taken})


@verifies(*scf.ARITHMETIC)
def _arithmetic(op: Op) -> None:
    counts(op, operands=2, results=1)
    agree(op, {"operands": types_of(op.operands), "result, twice": types_of(op.results) * 2})


@verifies("tensor.cast")
def _cast(op: Op) -> None:
    counts(op, operands=1, results=1)


@verifies("tensor.extract")
def _extract(op: Op) -> None:
    counts(op, results=1)
    shape = op.operands[0].type.shape if op.operands else None
    require(op, shape is not None and len(op.operands) == 1 + len(shape), "needs a tensor and an index for each axis")
