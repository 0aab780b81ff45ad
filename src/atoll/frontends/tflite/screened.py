"""In atoll's own files, an IF may spare a decoder the whole product with its head. The second branch always holds."""

from __future__ import annotations

from atoll.dialects import func, tfl
from atoll.ir import Op

SCREENING = "token screening"  # the name of such an IF, and so of its subgraphs. TensorFlow's names have no spaces


def fallbacks(module: Op) -> dict[Op, Op]:
    """Each such IF, with the function that takes the whole product."""
    symbols = func.SymbolTable(module)
    calls = {op: tfl.called(op)[1] for op in module.walk(tfl.IF)}
    return {op: symbols.callee(call) for op, call in calls.items() if f"{SCREENING}_else" in _callee_name(call)}


def _callee_name(op: Op) -> str:
    return str(op["callee"].name) if op.name == "func.call" else ""


def undo_screening(module: Op) -> None:
    for op in fallbacks(module):
        call = tfl.called(op)[1]
        call.move_before(op)
        op.replace_with(call.results)
