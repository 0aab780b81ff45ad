"""The `tf_saved_model` dialect: its ops, and its attributes on modules, functions, arguments and results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from atoll.dialects import func
from atoll.dialects.tf_saved_model import (
    ASSET,
    BOUND_INPUT,
    EXPORTED_NAMES,
    GLOBAL_TENSOR,
    INDEX_PATH,
    SEMANTICS,
    SESSION_INITIALIZER,
)
from atoll.ir import Diagnostic, Op, Symbol, Type
from atoll.ir.spec import verifies
from atoll.ir.types import RESOURCE, STRING, compatible

from .common import attribute, counts, is_list_of, list_attribute, require
from .func import callee_type

_PREFIX = "tf_saved_model."
_UNDER_CONSTRUCTION = "tf_saved_model.under_construction"
_INITIALIZER_TYPE = "tf_saved_model.initializer_type"
_INITIALIZER_TYPES = ("restore_op", "init_op")
_RESOURCE_NAME = "tf.resource_name"
_BEARERS = {
    SEMANTICS: ("builtin.module",),
    _UNDER_CONSTRUCTION: ("builtin.module",),
    EXPORTED_NAMES: ("func.func", GLOBAL_TENSOR),
    _INITIALIZER_TYPE: ("func.func",),
}


@verifies(GLOBAL_TENSOR)
def _global_tensor(op: Op) -> None:
    counts(op, operands=0, results=0)
    attribute(op, "sym_name", str, "a string")
    type, value = attribute(op, "type", Type, "a tensor type"), op.attrs.get("value")
    if isinstance(value, np.ndarray):
        require(op, compatible(type.shape, value.shape), f"has a value of shape {list(value.shape)}, not a {type!r}")
    require(op, type.is_static or "is_mutable" in op.attrs, "is immutable, so its type must have a static shape")


@verifies(ASSET)
def _asset(op: Op) -> None:
    counts(op, operands=0, results=0)
    for name in ("sym_name", "filename"):
        attribute(op, name, str, "a string")


def verify_saved_model(module: Op, ops: Sequence[Op], symbols: func.SymbolTable) -> None:
    """`ops` are all that the module holds, but for those of other modules."""
    for op in (module, *ops):
        _verify_op_attributes(op)
    if SEMANTICS in module.attrs:
        _verify_exported_names(module)
        _verify_initializers(module, symbols)
        _verify_references(module, ops, symbols)
    for op in module.body.ops:
        if op.name == "func.func":
            _verify_function(op, module, symbols)


def _verify_op_attributes(op: Op) -> None:
    for name in op.attrs:
        if name.startswith(_PREFIX):
            require(op, name in _BEARERS, f"has an unknown attribute '{name}'")
            require(
                op, op.name in _BEARERS[name], f"cannot have '{name}', which is for a {' or '.join(_BEARERS[name])}"
            )
    if EXPORTED_NAMES in op.attrs:
        list_attribute(op, EXPORTED_NAMES, str, "strings")
        require(op, op.owner and SEMANTICS in op.owner.attrs, f"is exported, but not from a module with '{SEMANTICS}'")
    if _INITIALIZER_TYPE in op.attrs:
        kind = attribute(op, _INITIALIZER_TYPE, str, "a string")
        require(op, kind in _INITIALIZER_TYPES, f"must be an initializer of type {' or '.join(_INITIALIZER_TYPES)}")


def _is_exported(op: Op) -> bool:
    return bool(op.attrs.get(EXPORTED_NAMES))


def _verify_exported_names(module: Op) -> None:
    exporters: dict[str, Op] = {}
    for op in module.body.ops:
        for name in op.attrs.get(EXPORTED_NAMES, ()):
            if name in exporters:
                raise op.error(
                    f"exports '{name}' again", Diagnostic(exporters[name].loc, "first exported here", "note")
                )
            exporters[name] = op
        if op.name == "func.func":
            require(op, func.is_public(op) == _is_exported(op), "must be public if it is exported, and else private")


def _verify_initializers(module: Op, symbols: func.SymbolTable) -> None:
    listings = [op for op in module.body.ops if op.name == SESSION_INITIALIZER]
    for op in listings[1:]:
        raise op.error("is the second of its kind in this module")
    kinds: dict[str, Op] = {}
    for op in listings:
        for symbol in list_attribute(op, "initializers", Symbol, "symbols"):
            require(op, not callee_type(op, symbol, symbols).results, f"lists @{symbol.name}, which has results")
            function = symbols[symbol.name]
            names = function.attrs.get(EXPORTED_NAMES, ())
            require(op, len(names) == 1, f"lists @{symbol.name}, which must have exactly one exported name")
            if (kind := function.attrs.get(_INITIALIZER_TYPE)) is not None:
                require(function, kinds.setdefault(kind, function) is function, f"is a second initializer of {kind}")


def _verify_references(module: Op, ops: Sequence[Op], symbols: func.SymbolTable) -> None:
    for op in ops:
        if len(op.regions) == 1 and not op.spec.registered and not op.name.startswith(("tf", "stablehlo.", "mhlo.")):
            raise module.error(f"holds an unknown op with a region, '{op.name}', which may hide uses of symbols")
        for name in func.references(op) if op.name != SESSION_INITIALIZER else ():
            target = symbols.get(name)
            if target and target.name == "func.func" and _is_exported(target):
                raise op.error(f"refers to the exported function @{name}", Diagnostic(target.loc, "it is here", "note"))


def _verify_function(function: Op, module: Op, symbols: func.SymbolTable) -> None:
    type = func.function_type(function)
    args = function.attrs.get("arg_attrs") or [{} for _ in type.inputs]
    results = func.result_attrs(function)
    for attrs in args:
        _verify_value_attributes(function, attrs, (INDEX_PATH, BOUND_INPUT))
    for attrs in results:
        _verify_value_attributes(function, attrs, (INDEX_PATH,))
    for attrs, arg_type in zip(args, type.inputs, strict=True):
        if BOUND_INPUT in attrs:
            _verify_binding(function, attrs[BOUND_INPUT], arg_type, symbols)
    if _is_exported(function):
        _verify_signature(function, args, results, is_finished=_UNDER_CONSTRUCTION not in module.attrs)
    elif SEMANTICS in module.attrs and any(name.startswith(_PREFIX) for attrs in args for name in attrs):
        raise function.error("is not exported, so its arguments cannot be inputs or be bound")


def _verify_value_attributes(function: Op, attrs: dict[str, Any], known: Sequence[str]) -> None:
    for name in attrs:
        if name.startswith(_PREFIX):
            require(function, name in known, f"has an unknown attribute '{name}' on an argument or result")
    path = attrs.get(INDEX_PATH, [])
    require(function, is_list_of(path, str, int), f"has an '{INDEX_PATH}' that is no list of strings and i64 numbers")


def _verify_binding(function: Op, symbol: object, type: Type, symbols: func.SymbolTable) -> None:
    target = symbols.get(symbol.name) if isinstance(symbol, Symbol) else None
    if target is None:
        raise function.error(f"has a '{BOUND_INPUT}' that is no symbol of this module")
    require(target, target.name in (GLOBAL_TENSOR, ASSET), "is bound to an argument, but is no global tensor or asset")
    held = () if target.name == ASSET else (attribute(target, "type", Type, "a tensor type"),)
    expected = Type(RESOURCE.holding(*held) if held else STRING, ())
    require(function, type == expected, f"binds @{target['sym_name']} to a {type!r}, which must be a {expected!r}")


def _verify_signature(
    function: Op, args: Sequence[dict[str, Any]], results: Sequence[dict[str, Any]], is_finished: bool
) -> None:
    bound: list[Symbol] = []
    for attrs in args:
        if BOUND_INPUT in attrs:
            bound.append(attrs[BOUND_INPUT])
        elif INDEX_PATH in attrs:
            require(function, not bound, "must have its inputs before its bound arguments")
        else:
            is_pending = _RESOURCE_NAME in attrs and not is_finished
            require(function, is_pending, f"needs '{INDEX_PATH}' or '{BOUND_INPUT}' on each argument")
    require(function, len(set(bound)) == len(bound) or not is_finished, "binds one symbol to two arguments")
    require(function, all(INDEX_PATH in attrs for attrs in results), f"needs '{INDEX_PATH}' on each result")
