"""The reference interpreter: runs the IR on NumPy.

An op runs by its kernel, or else by its decomposition. Ops with regions or functions run by a handler.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from atoll.dialects import control, func, quant, tf, tf_saved_model, tfl
from atoll.ir import Array, Block, Op, Undecided, Unsupported, UsageError, Value
from atoll.ir.types import as_array
from atoll.ops.builder import trace
from atoll.ops.inference import Knowledge, select_branch
from atoll.ops.table import semantics

Values: TypeAlias = dict[Value, Any]  # arrays; a list or a resource is an object in an array of rank 0
Handler: TypeAlias = Callable[["Interpreter", Op, Values], Sequence[Any]]
Kernel: TypeAlias = Callable[..., Sequence[Any]]
Watcher: TypeAlias = Callable[[Value, Array], Array | None]
_MOST_AXES = 8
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


class _Schedule(NamedTuple):
    known: Values  # before the block runs
    steps: list[tuple[Op, list[Value]]]  # each op, and the values that it is the last to use
    yielded: list[Value]


class Interpreter:
    """A loaded module. Its variables and tables keep their state from call to call.

    `watch` sees each value each time that it is computed. If it gives an array, the program goes on with that.
    """

    def __init__(self, module: Op, watch: Watcher | None = None) -> None:
        self.symbols, self.signatures = func.SymbolTable(module), tf_saved_model.signatures(module)
        self.state: dict[Any, Any] = {}
        self.watch = watch
        self._schedules: dict[Block, _Schedule] = {}
        self._kernels: dict[Op, Kernel] = {}
        self.traces: set[Block] = set()  # decompositions, and the regions in them. They are not watched
        for initializer in tf_saved_model.initializers(module):
            self._enter(initializer, {})

    def run(self, inputs: Mapping[str, object], signature: str | None = None) -> dict[str, Array]:
        """Calls a signature, by default the first."""
        function = self.signatures[next(iter(self.signatures)) if signature is None else signature]
        results = self._enter(function, inputs)
        return dict(zip(tf_saved_model.outputs(function), results, strict=True))

    def call(self, function: str, args: Sequence[Any]) -> list[Any]:
        return self.run_block(self.symbols[function].body, args, {})

    @np.errstate(all="ignore")
    def run_block(self, block: Block, args: Sequence[Any], values: Values) -> list[Any]:
        return self._execute(block, args, values, None if block in self.traces else self.watch)

    def _execute(self, block: Block, args: Sequence[Any], values: Values, watch: Watcher | None) -> list[Any]:
        known, steps, yielded = self._schedules.get(block) or self._schedule(block)
        values.update(known)
        _bind(block.args, args, values, watch)
        for op, last_uses in steps:
            _bind(op.results, self.run_op(op, values), values, watch)
            for value in last_uses:
                del values[value]
        return [*map(values.__getitem__, yielded)]

    def run_op(self, op: Op, values: Values) -> Sequence[Any]:
        if handler := _HANDLERS.get(op.name):
            return handler(self, op, values)
        if (kernel := self._kernels.get(op)) is None:
            kernel = self._kernels[op] = self.kernel_for(op)
        try:
            return kernel(*map(values.__getitem__, op.operands))
        except (ArithmeticError, IndexError, Undecided, Unsupported, ValueError) as error:
            raise op.error(f"cannot run: {error}") from error

    def kernel_for(self, op: Op) -> Kernel:
        """What computes an op's results from its operands. It is asked for once."""
        meaning = semantics(op)
        if stateful := meaning.stateful_kernel:
            return lambda *arrays: _listed(stateful(op, self.state, *arrays), len(op.results))
        if kernel := meaning.kernel:
            dtypes = [result.dtype for result in op.results]
            return lambda *arrays: [*map(as_array, _listed(kernel(op, *arrays), 1), dtypes)]
        return self.decomposition_of(op)

    def decomposition_of(self, op: Op) -> Kernel:
        """It is traced once for each set of shapes, or in each run if it needs the contents of a computed operand."""
        kernels: dict[Hashable, Kernel | None] = {}
        constants = [self._constant(operand) for operand in op.operands]
        # Where it is not told the contents of a shape, a decomposition may assume the usual ones.
        sizes = [i for i, operand in enumerate(op.operands) if constants[i] is None and _may_be_a_shape(op, operand)]

        def run(*arrays: Array) -> Sequence[Any]:
            shapes = tuple([array.shape for array in arrays])
            if (key := (shapes, *[arrays[i].tobytes() for i in sizes]) if sizes else shapes) not in kernels:
                known = [arrays[i] if i in sizes else constant for i, constant in enumerate(constants)]
                try:
                    kernels[key] = self.kernel_of_trace(self.traced(op, shapes, known))
                except (Undecided, Unsupported):
                    kernels[key] = None
            if kernel := kernels[key]:
                return kernel(*arrays)
            block = self.traced(op, shapes, arrays)
            try:
                return self._execute(block, arrays, {}, None)
            finally:
                self._forget(block)

        return run

    def kernel_of_trace(self, block: Block) -> Kernel:
        return lambda *arrays: self._execute(block, arrays, {}, None)

    def traced(self, op: Op, shapes: Sequence[tuple[int, ...]], contents: Sequence[Array | None]) -> Block:
        given = zip(op.operands, shapes, contents, strict=True)
        block = trace(op, [Knowledge(value.type._replace(shape=shape), array) for value, shape, array in given])
        self.traces.update([block], *(inner.regions for inner in block.walk()))
        return block

    def _schedule(self, block: Block) -> _Schedule:
        """Inference is trusted only in a trace, where it has just run."""
        known, steps, live, is_trace = {}, [], set(block.yielded), block in self.traces
        for op in reversed(block.ops[:-1]):
            if is_trace and op.results and all(result.constant is not None for result in op.results):
                known.update({result: result.constant for result in op.results if result in live})
                continue
            used = dict.fromkeys((*op.operands, *op.captures()))
            steps.append((op, [value for value in used if value not in live and value.block is block]))
            live.update(used)
        self._schedules[block] = _Schedule(known, steps[::-1], block.yielded)
        return self._schedules[block]

    def _constant(self, value: Value) -> Array | None:
        if value.block in self.traces:
            return value.constant
        return np.asarray(op["value"]) if (op := value.made_by(*tfl.CONSTANTS)) else None

    def _forget(self, trace: Block) -> None:
        """A block is a cycle, which would hold its arrays until Python collects it."""
        self.traces.discard(trace)
        self._schedules.pop(trace, None)
        for op in trace.ops:
            self._kernels.pop(op, None)
            for region in op.regions:
                self._forget(region)
        for value in (*trace.args, *(result for op in trace.ops for result in op.results)):
            value.constant = None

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


def _bind(names: Sequence[Value], arrays: Sequence[Any], values: Values, watch: Watcher | None) -> None:
    for value, array in zip(names, arrays, strict=True):
        changed = watch(value, array) if watch else None
        values[value] = array if changed is None else changed


def _may_be_a_shape(op: Op, operand: Value) -> bool:
    shape = (None,) if operand.type.shape is None else operand.type.shape
    is_short = len(shape) == 1 and not (isinstance(shape[0], int) and shape[0] > _MOST_AXES)
    return op.name.startswith("tf.") and operand.dtype.kind == "int" and is_short


def _listed(results: Any, count: int) -> list[Any]:
    return results if isinstance(results, list) else [results] * count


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
