"""Functions and calls."""

from __future__ import annotations

from atoll.dialects import func
from atoll.ir import FunctionType, Op, Symbol
from atoll.ir.spec import verifies

from .common import agree, attribute, counts, is_list_of, parent, require, types_of


@verifies("func.func")
def verify_function(op: Op) -> None:
    """All but the ops of its body. Once this holds, the helpers of `dialects.func` may be used on it."""
    counts(op, operands=0, results=0, regions=1)
    attribute(op, "sym_name", str, "a string")
    blocks = (op.body, *op.body.followers)
    if op.body.first is None and not op.body.followers and not op.body.args:
        attribute(op, "function_type", FunctionType, "a function type")
        require(op, not func.is_public(op), "has no body, so it cannot be public")
    else:
        require(op, all(block.last for block in blocks), "has an empty block")
        _verify_body(op)
    type = func.function_type(op)
    for name, count in (("arg_attrs", len(type.inputs)), ("res_attrs", len(type.results))):
        given = op.attrs.get(name, [])
        require(op, is_list_of(given, dict) and len(given) in (0, count), f"needs {count} dictionaries in '{name}'")


def _verify_body(op: Op) -> None:
    # The attribute is there only where a text's own type contradicts the body.
    has_type = "function_type" in op.attrs
    type = attribute(op, "function_type", FunctionType, "a function type") if has_type else func.function_type(op)
    agree(op, {"block arguments": types_of(op.body.args), "declared arguments": type.inputs})
    for block in (op.body, *op.body.followers):
        if block.terminator.name == "func.return":
            agree(block.terminator, {"operands": types_of(block.yielded), "function's results": type.results})


def callee_type(op: Op, symbol: Symbol, symbols: func.SymbolTable) -> FunctionType:
    function = symbols.get(symbol.name)
    if function is None or function.name != "func.func":
        raise op.error(f"names @{symbol.name}, which is no function of this module")
    return func.function_type(function)


def verify_call(op: Op, symbols: func.SymbolTable) -> None:
    """TensorFlow's own calls take any types, which it checks as it runs."""
    counts(op)
    type = callee_type(op, attribute(op, func.CALLS[op.name], Symbol, "a symbol"), symbols)
    operands = {"operands": types_of(op.operands), "callee's arguments": type.inputs}
    if op.name == "func.call":
        agree(op, operands)
        agree(op, {"results": types_of(op.results), "callee's results": type.results})
    elif op.name != "tf.LegacyCall":
        agree(op, operands, fits=lambda *_: True)


@verifies("func.return")
def _return(op: Op) -> None:
    counts(op, results=0)
    parent(op, "func.func")


@verifies("arith.constant")
def _constant(op: Op) -> None:
    counts(op, operands=0, results=1)
    require(op, "value" in op.attrs, "needs an attribute 'value'")
