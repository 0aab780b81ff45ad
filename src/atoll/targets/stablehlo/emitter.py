"""The builder of `stablehlo` ops, and the table of lowerings.

StableHLO spells most ops twice: for fixed shapes and for open ones. The choice is made here, so no rule sees it.
"""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from atoll import ir
from atoll.dialects import stablehlo
from atoll.dialects.stablehlo import Enum, integers
from atoll.ir import Block, Dim, DType, Op, Shape, Size, Type, Value
from atoll.ir import types as t
from atoll.ir.sizes import OPERATIONS
from atoll.legalize.division import floored_quotient, floored_remainder
from atoll.ops import shapes
from atoll.ops.shapes import is_fixed
from atoll.ops.table import Function, Meaning

from .size_limits import Limit

Operand: TypeAlias = Value | bool | int | float

_ARITHMETIC = {
    "+": "add", "-": "subtract", "*": "multiply", "/": "divide", "neg": "negate", "&": "and", "|": "or", "~": "not",
}  # fmt: skip
_COMPARISONS = {"<": "LT", "<=": "LE", ">": "GT", ">=": "GE"}


class Lowering(NamedTuple):
    rule: Meaning
    suits: Callable[[Op], bool] | None


LOWERINGS: dict[str, Lowering] = {}


def lowers(*names: str, when: Callable[[Op], bool] | None = None) -> Callable[[Function], Function]:
    """`rule(h, *values)` lowers a `tf` op to StableHLO. An op for which `when` does not hold is decomposed instead."""

    def register(rule: Function) -> Function:
        LOWERINGS.update((f"tf.{name}", Lowering(Meaning(rule), when)) for name in names)
        return rule

    return register


class Emitter(ir.Builder):
    """Its values have the symbolic shapes of the `tf` values that they stand for."""

    def __init__(self) -> None:
        super().__init__()
        self.lowered: dict[Value, Value] = {}
        self._copies = itertools.count(1)
        self.limits: dict[Dim, Limit] = {}
        self._sizes: ChainMap[Dim | Shape, Value] = ChainMap()  # a map for each region that is being built

    def op(
        self,
        name: str,
        operands: Sequence[Value],
        shape: Sequence[Dim | None],
        dtype: DType | None = None,
        regions: Sequence[Block] = (),
        **attrs: Any,
    ) -> Value:
        """An op of one result, which by default has the element type of the first operand."""
        type = Type(dtype or operands[0].dtype, tuple(shape))
        return self.create(f"stablehlo.{name}", operands, [type], attrs, regions).results[0]

    def region(self, types: Iterable[Type], build: Callable[..., Sequence[Value]]) -> Block:
        block, self._sizes = Block(types), self._sizes.new_child()
        with self.at(block):
            self.create(stablehlo.RETURN, build(*block.args))
        self._sizes = self._sizes.parents
        return block

    def combiner(self, name: str, dtype: DType) -> Block:
        """The region of a reduction or scatter by this elementwise op."""
        return self.region([Type(dtype, ())] * 2, lambda x, y: [self.op(name, [x, y], ())])

    def const(self, data: object, dtype: DType) -> Value:
        array = t.as_array(data, dtype)
        value = self.op("constant", (), array.shape, dtype, value=array)
        value.constant = array
        return value

    # Elementwise ops, which broadcast as NumPy's do

    def apply(self, name: str, *operands: Operand, dtype: DType | None = None, **attrs: Any) -> Value:
        values = self.aligned(*operands)
        return self.op(name, values, values[0].shape, dtype, **attrs)

    def aligned(self, *operands: Operand) -> list[Value]:
        """The operands in one shape. A number takes the element type of the last value."""
        dtype = [x for x in operands if isinstance(x, Value)][-1].dtype
        values = [x if isinstance(x, Value) else self.const(x, dtype) for x in operands]
        shape: Any = shapes.broadcast(*(x.shape for x in values))
        return [self.broadcast(x, shape) for x in values]

    def operator(self, symbol: str, *operands: Any) -> Value:
        if symbol in _COMPARISONS:
            return self.compare(_COMPARISONS[symbol], *operands)
        if symbol in _ARITHMETIC:
            return self.apply(_ARITHMETIC[symbol], *operands)
        x, y = self.aligned(*operands)
        remainder = self.apply("remainder", x, y)
        return floored_remainder(self, remainder, y) if symbol == "%" else floored_quotient(self, x / y, remainder, y)

    def compare(self, direction: str, *operands: Operand, **attrs: Any) -> Value:
        how = Enum("comparison_direction", direction)
        return self.apply("compare", *operands, dtype=t.BOOL, comparison_direction=how, **attrs)

    def where(self, condition: Value, x: Operand, y: Operand) -> Value:
        choices = self.aligned(x, y)
        return self.apply("select", condition, *choices, dtype=choices[0].dtype)

    def cast(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype is dtype else self.apply("convert", x, dtype=dtype)

    # Sizes

    def size(self, dim: Dim) -> Value:
        """A dimension as a scalar, computed once."""
        if dim not in self._sizes:
            self._sizes[dim] = self._compute(dim) if isinstance(dim, Size) else self.const(dim, t.I32)
        return self._sizes[dim]

    def sizes(self, dims: Sequence[Dim]) -> Value:
        """Dimensions as a vector, computed once."""
        if (key := tuple(dims)) not in self._sizes:
            if is_fixed(dims):
                self._sizes[key] = self.const(dims, t.I32)
            elif len(dims) == 1:
                self._sizes[key] = self._limited(dims[0])
            else:
                self._sizes[key] = self.concat([self.sizes([dim]) for dim in dims], 0)
        return self._sizes[key]

    def _limited(self, dim: Dim) -> Value:
        """A size as a vector, within limits that IREE can see: see `size_limits.py`."""
        size, limit = self.size(dim), self.limits.get(dim)
        if limit and limit.is_in_reach:  # XLA's refinement fails on two lengths, so it never cuts a tensor short
            size = self._length(self._line(size, dim) + self._line(self.apply("minimum", size, limit.size), dim))
        elif isinstance(dim, Size) and dim.outermost[0] != "dim":  # IREE moves the size of a tensor to the host
            size = self._length(self._line(size, dim))
        size = self.apply("maximum", size, 0)
        return self.reshape(self.apply("minimum", size, limit.size) if limit else size, (1,))

    def _line(self, size: Value, dim: Dim) -> Value:
        return self.op("dynamic_iota", [self.reshape(self.apply("maximum", size, 0), (1,))], [dim], iota_dimension=0)

    def _length(self, line: Value) -> Value:
        return self.op("get_dimension_size", [line], (), dimension=0)

    def within_limits(self, x: Value) -> Value:
        """An input, with the sizes that the values which follow from it are to have."""
        return self._dynamic_slice(x, [0] * x.rank, x.shape) if any(dim in self.limits for dim in x.shape) else x

    def _compute(self, size: Size) -> Value:
        kind, *args = size.outermost
        if kind in ("min", "max"):
            return self.apply(f"{kind}imum", *map(self.size, args))
        if kind in OPERATIONS:
            result: Value = OPERATIONS[kind](*map(self.size, args))
            return result
        origin, position = self.lowered.get(args[0], args[0]), args[1]
        if kind == "dim":
            return self.op("get_dimension_size", [origin], (), t.I32, dimension=position)
        starts = np.unravel_index(position, integers(origin.shape))
        entry = self.slice(origin, integers(starts), (1,) * origin.rank)
        return self.cast(self.reshape(entry, ()), t.I32)

    # Ops whose result has a shape that may be open

    def broadcast(self, x: Value, shape: Shape, axes: Sequence[int] | None = None) -> Value:
        """`axes` tells where each axis of `x` goes; by default they are the last. An open one is never stretched."""
        if x.shape == shape:
            return x
        axes = range(len(shape) - x.rank, len(shape)) if axes is None else axes
        if is_fixed(shape):
            if x.constant is not None and x.constant.size == 1:
                return self.const(np.broadcast_to(x.constant.reshape(()), integers(shape)), x.dtype)
            return self.op("broadcast_in_dim", [x], shape, broadcast_dimensions=integers(axes))
        kept = [axis for axis, dim in zip(axes, x.shape, strict=True) if dim != 1]
        if (x := self._squeezed(x)).shape == shape:
            return x
        attrs: Any = {"broadcast_dimensions": integers(kept), "known_nonexpanding_dimensions": integers(range(x.rank))}
        return self.op("dynamic_broadcast_in_dim", [x, self.sizes(shape)], shape, **attrs)

    def _squeezed(self, x: Value) -> Value:
        units = [axis for axis, dim in enumerate(x.shape) if dim == 1]
        if x.type.is_static or not units:
            return self.reshape(x, tuple(dim for dim in x.shape if dim != 1))
        return self.gather(x, self.const([0] * len(units) if len(units) > 1 else 0, t.I32), units, 0)

    def full(self, shape: Shape, fill: object, dtype: DType) -> Value:
        return self.broadcast(self.const(fill, dtype), shape)

    def own_copy(self, x: Value) -> Value:
        """One that IREE cannot merge with another. It would scatter into an open fill that others still read."""
        if x.type.is_static:
            return x
        rows = self.iota(x.shape, 0)
        return self.where(rows > -next(self._copies), x, self.cast(rows, x.dtype))

    def iota(self, shape: Shape, axis: int, dtype: DType = t.I32) -> Value:
        if is_fixed(shape):
            return self.op("iota", (), shape, dtype, iota_dimension=axis)
        return self.op("dynamic_iota", [self.sizes(shape)], shape, dtype, iota_dimension=axis)

    def reshape(self, x: Value, shape: Shape) -> Value:
        """Where a shape is open, only axes of size 1 may come or go."""
        if x.shape == shape:
            return x
        if is_fixed(shape):
            return self.op("reshape", [x], shape)
        return self.broadcast(self._squeezed(x), shape, [axis for axis, dim in enumerate(shape) if dim != 1])

    def slice(self, x: Value, starts: Sequence[Dim], shape: Shape) -> Value:
        if x.shape == shape:
            return x
        if is_fixed([*starts, *shape]):
            limits = integers(start + length for start, length in zip(starts, shape, strict=True))
            steps = integers([1] * x.rank)
            return self.op("slice", [x], shape, start_indices=integers(starts), limit_indices=limits, strides=steps)
        if is_fixed(shape):
            return self.op("dynamic_slice", [x, *map(self.size, starts)], shape, slice_sizes=integers(shape))
        return self._dynamic_slice(x, starts, shape)

    def _dynamic_slice(self, x: Value, starts: Sequence[Dim], shape: Shape) -> Value:
        first = self._corner(starts)
        # Refinement finds the lengths only in limits of just this form.
        return self.op("real_dynamic_slice", [x, first, first + self.sizes(shape), self.sizes([1] * x.rank)], shape)

    def _corner(self, starts: Sequence[Dim]) -> Value:
        """It may change from step to step, which no size of a tensor may for XLA.

        It is a sum, since IREE mixes up two concatenations of computed scalars that begin alike.
        """
        corner = self.sizes([start if isinstance(start, int) else 0 for start in starts])
        for axis, start in enumerate(starts):
            if isinstance(start, Size):
                unit = self.sizes([int(each == axis) for each in range(len(starts))])
                corner += self.apply("maximum", self.size(start), 0) * unit
        return corner

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        return self.op("transpose", [x], [x.shape[axis] for axis in order], permutation=integers(order))

    def reverse(self, x: Value, axes: Sequence[int]) -> Value:
        return self.op("reverse", [x], x.shape, dimensions=integers(axes)) if axes else x

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        shape = shapes.with_dim(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
        return self.op("concatenate", parts, shape, dimension=axis) if len(parts) > 1 else parts[0]

    def pad(self, x: Value, amounts: Sequence[Sequence[int]], fill: Value) -> Value:
        """A negative amount crops."""
        low, high = zip(*amounts, strict=True)
        return self.op(
            "pad", [x, fill], [before + dim + after for before, dim, after in zip(low, x.shape, high, strict=True)],
            edge_padding_low=integers(low), edge_padding_high=integers(high), interior_padding=integers([0] * x.rank),
        )  # fmt: skip

    def reduce(self, name: str, x: Value, axes: Sequence[int], start: object) -> Value:
        shape = [dim for axis, dim in enumerate(x.shape) if axis not in axes]
        operands, regions = [x, self.const(start, x.dtype)], [self.combiner(name, x.dtype)]
        return self.op("reduce", operands, shape, regions=regions, dimensions=integers(axes))

    def gather(self, x: Value, indices: Value, axes: Sequence[int], at: int, batch: int = 0) -> Value:
        """Takes from `axes` of `x` by `indices`, which are vectors along their last axis unless there is just one.

        The first `batch` axes are common to both. The other axes of `indices` come to lie `at` that axis of the result.
        """
        kept = [axis for axis in range(x.rank) if axis not in axes]
        vector = indices.shape[-1:] if len(axes) > 1 else ()
        spread = indices.shape[batch : indices.rank - len(vector)]
        sources: list[int | None] = [*kept[:at], *[None] * len(spread), *kept[at:]]  # for each axis of the result
        shape = (*(x.shape[axis] for axis in kept[:at]), *spread, *(x.shape[axis] for axis in kept[at:]))
        if 0 in x.shape:
            return self.full(shape, 0, x.dtype)
        # A slice has a fixed size, so an open axis is made a batch axis, along which the indices repeat.
        sliced = [axis for axis in kept if axis >= batch and isinstance(x.shape[axis], int)]
        looped = [place for place, axis in enumerate(sources) if axis not in sliced]
        given = [looped.index(place) for place in (*range(batch), *range(at, at + len(spread)))]
        if len(given) < len(looped):
            given += [len(looped)] * len(vector)
            indices = self.broadcast(indices, (*(shape[place] for place in looped), *vector), given)
        common = [axis for axis in kept if axis not in sliced]
        numbers = stablehlo.dimension_numbers(
            "gather",
            offset_dims=[sources.index(axis) for axis in sliced],
            collapsed_slice_dims=axes,
            operand_batching_dims=common,
            start_indices_batching_dims=[looped.index(sources.index(axis)) for axis in common],
            start_index_map=axes,
            index_vector_dim=len(looped),
        )
        lengths = integers(dim if axis in sliced else 1 for axis, dim in enumerate(x.shape))
        return self.op("gather", [x, indices], shape, dimension_numbers=numbers, slice_sizes=lengths)
