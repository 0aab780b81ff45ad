"""The reference interpreter: runs the IR on NumPy.

An op runs by its kernel, or else by its decomposition. Ops with regions or functions run by a handler.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from atoll.dialects import control, func, quant, tf, tf_saved_model
from atoll.ir import Array, Block, Op, Undecided, Unsupported, UsageError, Value
from atoll.ir.types import as_array
from atoll.ops.builder import trace
from atoll.ops.inference import Knowledge, run_kernel, select_branch
from atoll.ops.table import semantics

Values: TypeAlias = dict[Value, Any]  # arrays; a list or a resource is an object in an array of rank 0
Handler: TypeAlias = Callable[["Interpreter", Op, Values], Sequence[Any]]
_HANDLERS: dict[str, Handler] = {}


def handles(*names: str) -> Callable[[Handler], Handler]:
    """Registers how to run ops that need more than their operands."""

    def register(handler: Handler) -> Handler:
        _HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register


def boxed(thing: object) -> Array:
    """A list, a variable or a table as the scalar tensor that stands for it."""
    box = np.empty((), object)
    box[()] = thing
    return box


class Interpreter:
    """A loaded module. Its variables and tables keep their state from call to call."""

    def __init__(self, module: Op, watch: Callable[[Value, Array], None] | None = None) -> None:
        self.symbols, self.signatures = func.SymbolTable(module), tf_saved_model.signatures(module)
        self.state: dict[Any, Any] = {}
        self.watch = watch  # sees each value each time that it is computed
        for initializer in tf_saved_model.initializers(module):
            self._enter(initializer, {})

    def run(self, inputs: Mapping[str, object], signature: str | None = None) -> dict[str, Array]:
        """Calls a signature, by default the first."""
        function = self.signatures[next(iter(self.signatures)) if signature is None else signature]
        results = self._enter(function, inputs)
        return dict(zip(tf_saved_model.outputs(function), results, strict=True))

    def call(self, function: str, args: Sequence[Any]) -> list[Any]:
        return self.run_block(self.symbols[function].body, args, {})

    def run_block(self, block: Block, args: Sequence[Any], values: Values) -> list[Any]:
        self._bind(block.args, args, values)
        for op in block.ops[:-1]:
            self._bind(op.results, self.run_op(op, values), values)
        return [values[value] for value in block.yielded]

    def run_op(self, op: Op, values: Values) -> Sequence[Any]:
        if handler := _HANDLERS.get(op.name):
            return handler(self, op, values)
        meaning, operands = semantics(op), [values[operand] for operand in op.operands]
        try:
            if meaning.stateful_kernel:
                results = meaning.stateful_kernel(op, self.state, *operands)
                return results if isinstance(results, list) else [results] * len(op.results)
            if meaning.kernel:
                return run_kernel(op, operands)
            known = [Knowledge(v.type._replace(shape=a.shape), a) for v, a in zip(op.operands, operands, strict=True)]
            block = trace(op, known)
        except (ArithmeticError, IndexError, Undecided, Unsupported, ValueError) as error:
            raise op.error(f"cannot run: {error}") from error
        watch, self.watch = self.watch, None
        try:
            return self.run_block(block, operands, {})
        finally:
            self.watch = watch
            for value in (*block.args, *(result for each in block.walk() for result in each.results)):
                value.constant = None  # the block is a cycle, which would hold these arrays until Python collects it

    def _bind(self, names: Sequence[Value], arrays: Sequence[Any], values: Values) -> None:
        for value, array in zip(names, arrays, strict=True):
            values[value] = array
            if self.watch:
                self.watch(value, array)

    def _enter(self, function: Op, inputs: Mapping[str, object]) -> list[Any]:
        wanted = tf_saved_model.inputs(function)
        if set(inputs) != set(wanted):
            raise UsageError(f"the model takes the inputs {sorted(wanted)}, not {sorted(inputs)}")
        args = {arg: as_array(inputs[name], quant.storage(arg.dtype)) for name, arg in wanted.items()}
        args |= {arg: self._global(name) for arg, name in tf_saved_model.bound_inputs(function).items()}
        return self.run_block(function.body, [args[arg] for arg in function.body.args], {})

    def _global(self, name: str) -> Array:
        """An asset is its path. A variable is a cell: a list that holds its value."""
        symbol = self.symbols[name]
        if symbol.name == tf_saved_model.ASSET:
            return boxed(symbol["filename"].encode(errors="surrogateescape"))
        return boxed(self.state.setdefault(symbol, [symbol.attrs.get("value")]))


@handles(*tf.CONSTANTS)
def _constant(interpreter: Interpreter, op: Op, values: Values) -> list[Array]:
    return [op["value"]]


@handles("tf.Assert")
def _assert(interpreter: Interpreter, op: Op, values: Values) -> list[Any]:
    if not values[op.operands[0]].all():
        raise op.error("does not hold")
    return []


@handles(*func.CALLS)
def _call(interpreter: Interpreter, op: Op, values: Values) -> list[Any]:
    return interpreter.call(func.callee_name(op), [values[operand] for operand in op.operands])


@handles(*control.BRANCHES)
def _branch(interpreter: Interpreter, op: Op, values: Values) -> list[Any]:
    return interpreter.run_block(select_branch(op, values[op.operands[0]]), (), values)


@handles(*control.LOOPS)
def _loop(interpreter: Interpreter, op: Op, values: Values) -> list[Any]:
    (cond, body), carried = op.regions, [values[operand] for operand in op.operands]
    while interpreter.run_block(cond, carried, values)[0]:
        carried = interpreter.run_block(body, carried, values)
    return carried
