"""Modules, with all the checks that need their table of symbols."""

from __future__ import annotations

from atoll.dialects import func
from atoll.ir import Diagnostic, Op
from atoll.ir.spec import verifies

from . import control
from .common import attribute, counts, require
from .func import verify_call, verify_function
from .tf_saved_model import verify_saved_model

_VISIBILITIES = ("public", "private", "nested")
_SYMBOL_USERS = {**dict.fromkeys(func.CALLS, verify_call), **control.SYMBOL_USERS}


@verifies("builtin.module")
def _module(module: Op) -> None:
    counts(module, operands=0, results=0, regions=1)
    require(module, not module.body.args and not module.body.followers, "must have one block, without arguments")
    _verify_symbol(module, {})
    seen: dict[str, Op] = {}
    for op in module.body.ops:
        _verify_symbol(op, seen)
        if op.name == "func.func":
            verify_function(op)
    symbols = func.SymbolTable(module)
    own = [each for op in module.body.ops if op.name != module.name for each in (op, *op.walk())]
    verify_saved_model(module, own, symbols)
    for op in own:
        if verify := _SYMBOL_USERS.get(op.name):
            verify(op, symbols)


def _verify_symbol(op: Op, seen: dict[str, Op]) -> None:
    if "sym_visibility" in op.attrs:
        visibility = attribute(op, "sym_visibility", str, "a string")
        require(op, visibility in _VISIBILITIES, f"must have one of the visibilities {', '.join(_VISIBILITIES)}")
    if "sym_name" in op.attrs:
        name = attribute(op, "sym_name", str, "a string")
        if seen.setdefault(name, op) is not op:
            raise op.error(f"redefines the symbol @{name}", Diagnostic(seen[name].loc, "defined here first", "note"))
