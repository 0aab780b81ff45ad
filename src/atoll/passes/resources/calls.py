"""Calls, and control flow that names functions, come to pass values where they passed handles."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from atoll.analysis import dataflow
from atoll.dialects import func
from atoll.dialects.resources import ASSIGN, is_handle
from atoll.ir import Builder, Op, Symbol, Type

from .regions import access_of, read, value_type


@dataclass
class _Change:
    """How the functions of one op have changed. Arguments and results go by their old positions."""

    functions: list[Op]
    ties: dict[int, int] = field(default_factory=dict)  # the argument that each handle among the results is
    unused: set[int] = field(default_factory=set)
    values: dict[int, Type] = field(default_factory=dict)  # the arguments that are values now
    written: list[int] = field(default_factory=list)  # those whose last value comes back


class CallLifter:
    def __init__(self, module: Op, lift_inside: Callable[[Op, CallLifter], None]) -> None:
        self.module, self.lift_inside = module, lift_inside
        self.changes: dict[tuple[object, ...], _Change | None] = {}

    @functools.cached_property
    def symbols(self) -> func.SymbolTable:
        return func.SymbolTable(self.module)

    @functools.cached_property
    def mentions(self) -> Counter[str]:
        return Counter(name for op in self.module.walk() for name in func.references(op))

    def lift(self, op: Op) -> None:
        callees = dataflow.callees(op, self.symbols)
        if any(callee.body.first is None or callee.body.followers for callee in callees):
            return
        if not any(map(is_handle, (*op.operands, *op.results))):
            return
        key = (dataflow.is_loop(op), *callees)
        if key not in self.changes:
            self.changes[key] = None  # a call that this leads back to stays as it is
            self.changes[key] = self._change(op, [self._own(op, callee) for callee in callees])
        if change := self.changes[key]:
            _apply(op, change)

    def _own(self, op: Op, function: Op) -> Op:
        """The function itself if it is no more than a part of `op`, or else a copy."""
        if op.name not in func.CALLS and self.mentions[function["sym_name"]] == 1:
            return function
        copy = function.clone({})
        copy.attrs |= {"sym_name": f"{function['sym_name']}_resource_lifted", "sym_visibility": "private"}
        self.symbols.add(copy)
        self.mentions.update(name for inner in copy.walk() for name in func.references(inner))
        return copy

    def _change(self, op: Op, functions: list[Op]) -> _Change:
        for function in functions:
            self.lift_inside(function, self)
        is_loop = dataflow.is_loop(op)
        returning = functions[-1:] if is_loop else functions
        change = _Change(functions, {r.index: _tie(op, returning, r.index) for r in op.results if is_handle(r)})
        for handle in filter(is_handle, functions[0].body.args):
            _pass_value(op, change, handle.index)
        for function in returning:
            func.drop_returns(function, change.unused if is_loop else change.ties)
        for function in functions:
            func.drop_arguments(function, change.unused)
        return change


def _tie(op: Op, functions: Sequence[Op], index: int) -> int:
    """The argument that each function returns as its result `index`."""
    returned = [function.body.yielded[index] for function in functions]
    positions = {value.index if value.op is None else None for value in returned}
    if None in positions or len(positions) > 1 or (dataflow.is_loop(op) and positions != {index}):
        culprit = functions[0] if op.name in func.CALLS else op
        raise culprit.error(f"gives a handle as result #{index} that is not always the same one of its arguments")
    return returned[0].index


def _pass_value(op: Op, change: _Change, index: int) -> None:
    args = [function.body.args[index] for function in change.functions]
    accesses = [access for arg in args if (access := access_of(arg))]
    if len(accesses) < len(args):
        return
    if not any(access.value for access in accesses):
        change.unused.add(index)
        return
    if dataflow.is_loop(op) and accesses[0].write:
        raise op.error("writes a variable in its condition")
    change.values[index] = value_type(args[0], accesses)
    if any(access.write for access in accesses):
        change.written.append(index)
    for function, arg, access in zip(change.functions, args, accesses, strict=True):
        arg.type = change.values[index]
        last = access.dissolve(arg) or arg
        if dataflow.is_loop(op) and function is change.functions[-1]:
            function.body.terminator.set_operand(index, last)
        elif not dataflow.is_loop(op) and index in change.written:
            func.add_return(function, last)


def _apply(op: Op, change: _Change) -> None:
    attributes, offset = dataflow.CALLERS[op.name]
    handles, is_loop = dataflow.arguments(op), dataflow.is_loop(op)
    if any(handles.count(handles[index]) > 1 for index in change.written):
        raise op.error("takes one variable twice, and writes it")
    before, after = Builder(op), Builder(op.next)
    after.loc = op.loc
    for result, index in change.ties.items():
        op.results[result].replace_with(handles[index])
    for index, type in change.values.items():
        op.set_operand(offset + index, read(before, handles[index], type))
        if is_loop:
            op.results[index].type = type
        if index in change.written:
            after.create(ASSIGN, [handles[index], op.results[index] if is_loop else op.add_result(type)])
    op.drop_operands({offset + index for index in change.unused})
    op.drop_results(change.unused if is_loop else change.ties)
    names = iter(Symbol(function["sym_name"]) for function in change.functions)
    for attribute in attributes:
        op.attrs[attribute] = list(names) if isinstance(op[attribute], list) else next(names)
