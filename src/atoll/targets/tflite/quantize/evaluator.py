"""The reference interpreter, made fit for many calls: an op is traced once, and arrays are dropped after use."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from atoll.dialects import quant, tfl
from atoll.ir import Array, Block, Op, Undecided, Unsupported, Value
from atoll.ir.types import F32, I8, I16
from atoll.ops.builder import trace
from atoll.ops.inference import Knowledge
from atoll.ops.table import semantics
from atoll.runtime.interpreter import Interpreter, Values

Observer = Callable[[Value, Array], Array]  # gives the array that the program goes on with
Kernel = Callable[..., Any]  # gives an array, or a list of them
_TABULATED = ("tfl.log", "tfl.exp", "tfl.rsqrt")  # their 16-bit kernels interpolate between these knots
_KNOTS = np.linspace(-(2**15), 2**15, 513).clip(max=2**15 - 1).astype(np.int16)
_BY_FORMULA = ("tf.Erf", "tf.Erfc")  # their kernels are exact, but take one element at a time


class _Step(NamedTuple):
    op: Op
    kernel: Kernel | None  # or else it needs the interpreter
    observed: list[Value]
    last_uses: list[Value]


class _Program(NamedTuple):
    constants: Values
    observed_args: list[Value]
    steps: list[_Step]


def is_real(value: Value) -> bool:
    return value.dtype is F32 or quant.uniform(value.dtype) is not None


class Evaluator(Interpreter):
    """`observe` sees each real tensor that is computed, in every iteration."""

    def __init__(self, module: Op, observe: Observer) -> None:
        self.observe = observe
        self.traces: dict[Op, Block] = {}
        self._programs: dict[Block, _Program] = {}
        super().__init__(module)

    def run(self, inputs: Mapping[str, object], signature: str | None = None) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            return super().run(inputs, signature)

    def run_block(self, block: Block, args: Sequence[Any], values: Values) -> list[Any]:
        if (program := self._programs.get(block)) is None:
            program = self._programs[block] = self._compile(block, is_trace=False)
        return self._execute(block, program, values, args)

    def _execute(self, block: Block, program: _Program, values: Values, args: Sequence[Any]) -> list[Any]:
        values.update(program.constants)
        values.update(zip(block.args, args, strict=False))
        for value in program.observed_args:
            values[value] = self.observe(value, values[value])
        for op, kernel, observed, last_uses in program.steps:
            try:
                results = kernel(*[values[operand] for operand in op.operands]) if kernel else self.run_op(op, values)
            except (ArithmeticError, IndexError, Undecided, Unsupported, ValueError) as error:
                raise op.error(f"cannot run on a calibration sample: {error}") from error
            if kernel and type(results) is not list:
                values[op.results[0]] = np.asarray(results, op.results[0].type.dtype.numpy)
            else:
                values.update(zip(op.results, results, strict=False))
            for value in observed:
                values[value] = self.observe(value, values[value])
            for value in last_uses:
                del values[value]
        return [values[value] for value in block.yielded]

    def _compile(self, block: Block, is_trace: bool) -> _Program:
        def observed(values: Sequence[Value]) -> list[Value]:
            return [] if is_trace else list(filter(is_real, values))

        constants, steps, live = {}, [], set(block.yielded)
        for op in reversed(block.ops[:-1]):
            is_known = op.results and all(result.constant is not None for result in op.results)
            if is_known and (is_trace or op.name in tfl.CONSTANTS):
                constants.update({result: result.constant for result in op.results})
                continue
            used = dict.fromkeys((*op.operands, *op.captures()))
            last_uses = [value for value in used if value not in live and value.block is block]
            live.update(used)
            steps.append(_Step(op, self._kernel(op), observed(op.results), last_uses))
        return _Program(constants, observed(block.args), steps[::-1])

    def _kernel(self, op: Op) -> Kernel | None:
        meaning = semantics(op)
        if op.regions or meaning.stateful_kernel or not op.operands:
            return None
        if meaning.kernel and op.name not in _BY_FORMULA:
            return functools.partial(meaning.kernel, op)
        kernels: dict[object, Kernel] = {}
        is_static = all(operand.type.is_static or operand.type == tfl.NONE for operand in op.operands)

        def by_trace(*arrays: Array) -> Any:
            key = is_static or tuple([array.shape for array in arrays])
            if (kernel := kernels.get(key)) is None:
                try:
                    stored = [value.constant if _is_fixed(value) else None for value in op.operands]
                    kernel = kernels[key] = self._traced(op, arrays, stored)
                except Undecided:  # its decomposition depends on what is computed
                    kernel = self._traced(op, arrays, arrays)
            return kernel(*arrays)

        if op.name in _TABULATED and quant.storage(op.result.dtype) is I16:
            return lambda x: [np.rint(np.interp(x, _KNOTS, by_trace(_KNOTS)[0])).astype(x.dtype)]
        return (lambda x, *rest: by_trace(_rounded_rows(op, x), *rest)) if _is_hybrid(op) else by_trace

    def _traced(self, op: Op, arrays: Sequence[Array], contents: Sequence[Array | None]) -> Kernel:
        given = zip(op.operands, arrays, contents, strict=True)
        block = self.traces[op] = trace(op, [Knowledge(v.type._replace(shape=a.shape), c) for v, a, c in given])
        program = self._compile(block, is_trace=True)
        if len(program.steps) == 1:
            only, kernel, *_ = program.steps[0]
            if kernel and only.operands == block.args and only.results == block.yielded and _is_plain(op):
                return kernel
        return lambda *arrays: self._execute(block, program, {}, arrays)


def _is_fixed(value: Value) -> bool:
    return value.op is not None and (value.op.name in tfl.CONSTANTS or not value.op.name.startswith("tfl."))


def _is_plain(op: Op) -> bool:
    return all(quant.uniform(result.dtype) is None for result in op.results)


def _is_hybrid(op: Op) -> bool:
    """Whether it has float data and integer weights."""
    is_layer = op.name in ("tfl.fully_connected", "tfl.conv_2d")
    return is_layer and op.result.dtype is F32 and quant.storage(op.operands[1].dtype) is I8


def _rounded_rows(op: Op, x: Array) -> Array:
    """A hybrid kernel takes each row or image of its input to 8 bits, on a grid of its own."""
    axes = -1 if op.name == "tfl.fully_connected" else (1, 2, 3)
    step = (x.max(axes, keepdims=True, initial=0) - x.min(axes, keepdims=True, initial=0)) / 255
    return np.where(step > 0, np.rint(x / step) * step, x)
