"""From builtins back to `tf` ops, so that a .tflite model can go to any target."""

from __future__ import annotations

import numpy as np

from atoll.dialects import control, func, quant, resources, tf, tf_saved_model, tfl
from atoll.formats.tflite import sparsity
from atoll.ir import UNIT, Loc, Op, Symbol, Type, Undecided, Unsupported, Value, module_pass, remove_dead_ops
from atoll.ir.rewrite import Failures
from atoll.ir.types import F32, join_shapes, type_of
from atoll.ops import Builder, shapes
from atoll.passes.control_flow.inline import inline
from atoll.passes.refusal import refuse

from . import lstm, suppression  # noqa: F401
from .screened import undo_screening
from .to_tf import FORMULAS, in_tf

_RENAMED = {tfl.WHILE: control.WHILE, tfl.IF: control.IF, tfl.YIELD: control.YIELD}


@module_pass("tfl-raise-to-tf")
def raise_to_tf(module: Op) -> None:
    """Raises each builtin to tf ops. Quantised tensors become the integers that are stored for them."""
    undo_screening(module)
    _list_initializers(module)
    failures: Failures = {}
    with Builder() as b:
        for op in reversed(list(module.walk())):  # so that an op's operands still have their quantised types
            try:
                _raise(b, op)
            except (Undecided, Unsupported) as reason:
                failures[op] = reason
    for op in module.walk():
        for value in (*op.results, *(arg for region in op.regions for arg in region.args)):
            if parameters := quant.parameters(value.dtype):
                value.type = value.type._replace(dtype=parameters.storage)
    inline(module)
    for function in func.functions(module):
        remove_dead_ops(function)
    _bind_variables(module)
    refuse({op: reason for op, reason in failures.items() if op.parent is not None})


def _raise(b: Builder, op: Op) -> None:
    if op.name in _RENAMED:
        op.rename(_RENAMED[op.name])
    elif op.name in (tfl.CONST, tfl.QCONST):
        op.replace_with([tf.constant(b.move(op), op["value"])])
    elif op.name == tfl.SPARSE_CONST:
        elements, (tensor,) = op["value"].view(quant.storage(op.result.dtype).numpy), op[tfl.TENSOR]
        dense = sparsity.expand(elements, [*map(shapes.static, op.result.shape)], tensor["sparsity"])
        op.replace_with([tf.constant(b.move(op), dense)])
    elif op.name == "tfl.densify":
        op.replace_with(op.operands)
    elif op.name == lstm.LSTM and all(state.made_by(tfl.VARIABLE) for state in op.operands[lstm.STATE]):
        op.replace_with(in_tf(b.move(op), *op.operands, op=op, formula=_stateful_lstm))
    elif op.name in FORMULAS:
        op.replace_with(in_tf(b.move(op), *op.operands, op=op))
    elif op.name.startswith("tfl.") and op.name not in (tfl.NO_VALUE, tfl.VARIABLE):
        raise Unsupported("atoll cannot raise this builtin to TensorFlow's ops")


def _stateful_lstm(b: Builder, op: Op, *given: Value | None) -> Value:
    """Its variable tensors become variables that start at zero."""
    *_, module = op.ancestors()
    operands = list(given)
    handles: list[Op] = []
    for state in op.operands[lstm.STATE]:
        zeros = np.zeros(tuple(map(shapes.static, state.shape)), np.float32)
        attrs = {"container": "", "shared_name": f"{op.loc.name}/state_{len(handles)}"}
        handles.append(b.create(resources.VAR_HANDLE, (), [resources.handle_type(type_of(zeros))], attrs))
        with b.at(tf_saved_model.last_initializer(module).body.terminator):
            b.op("AssignVariableOp", *b.copy(handles[-1], {}), zeros)
    operands[lstm.STATE] = [b.ReadVariableOp(handle.result, dtype=F32) for handle in handles]
    y, *last = lstm.steps(b, op, operands)
    for handle, value in zip(handles, last, strict=True):
        b.op("AssignVariableOp", handle.result, value)
    return y


def _bind_variables(module: Op) -> None:
    """Makes each variable a global tensor, of the type that all that is assigned to it has."""
    symbols = func.SymbolTable(module)
    names: dict[object, Symbol] = {}
    for assign in module.walk(resources.ASSIGN):
        handle, value = assign.operands
        if (maker := handle.made_by(resources.VAR_HANDLE)) is None:
            continue
        if (key := resources.shared_name(maker)) not in names:
            attrs = {"sym_name": maker["shared_name"], "type": value.type.plain, "is_mutable": UNIT}
            names[key] = symbols.add(Op(tf_saved_model.GLOBAL_TENSOR, attrs=attrs, loc=Loc(maker["shared_name"])))
        variable = symbols[names[key].name]
        variable.attrs["type"] = Type(value.dtype, join_shapes(variable["type"].shape, value.type.plain.shape))
    for function in func.functions(module):
        args: dict[Symbol, Value] = {}
        for maker in function.walk(resources.VAR_HANDLE):
            if (name := names.get(resources.shared_name(maker))) is None:
                raise maker.error("gives a variable that nothing sets")
            if name not in args:
                type = resources.handle_type(symbols[name.name]["type"])
                args[name] = func.add_argument(function, type, {tf_saved_model.BOUND_INPUT: name})
            maker.replace_with([args[name]])


def _list_initializers(module: Op) -> None:
    calls, symbols = list(module.walk("tfl.call_once")), func.SymbolTable(module)
    names = list(dict.fromkeys(call["session_init_function"] for call in calls))
    for call in calls:
        call.erase()
    for name in names:
        symbols[name].attrs = {"sym_name": name, tf_saved_model.EXPORTED_NAMES: [f"__initializer_{name}"]}
    if names:
        module.body.insert(Op(tf_saved_model.SESSION_INITIALIZER, attrs={"initializers": list(map(Symbol, names))}))
