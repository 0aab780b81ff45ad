"""The few ops of MLIR's own `scf`, `cf`, `arith` and `tensor` dialects that TensorFlow's programs meet."""

from __future__ import annotations

from atoll.ir import Effect
from atoll.ir.spec import define

IF, WHILE, YIELD, CONDITION = "scf.if", "scf.while", "scf.yield", "scf.condition"
ARITHMETIC = tuple(f"arith.{name}" for name in ("addf", "subf", "mulf", "divf", "addi", "subi", "muli"))
CASTS = ("tensor.cast", "builtin.unrealized_conversion_cast")

for _name in (IF, WHILE, "tensor.extract", *CASTS, *ARITHMETIC):
    define(_name, Effect.NONE)
for _name in (YIELD, CONDITION, "cf.br"):
    define(_name, terminator=True)
define("cf.cond_br", terminator=True, properties=frozenset({"operandSegmentSizes"}))
