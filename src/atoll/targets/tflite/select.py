"""Turns each `tf` op that a kernel takes into that builtin, in place, so that its results keep their sizes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from atoll.dialects import quant, tf, tfl
from atoll.frontends.tflite.equivalents import EQUIVALENTS
from atoll.ir import Builder, Dim, Op, PartialShape, Type, Undecided, Value, function_pass, remove_dead_ops
from atoll.ir import types as t
from atoll.ir.rewrite import Failures
from atoll.ops import shapes
from atoll.passes.refusal import refuse

Selector = Callable[[Builder, Op], None]
_SELECTORS: dict[str, Selector] = {}
MAY_BE_EXTREME = "_may_be_extreme"  # on an op that a huge number can reach. It stays on the builtin
RESHAPES = ("tfl.reshape", "tfl.squeeze", "tfl.expand_dims")
_ACTIVATED = ("add", "sub", "mul", "div")
_NO_ACTIVATION = {tfl.ACTIVATION: "NONE"}


@function_pass("tfl-legalize-tf")
def select_builtins(function: Op) -> None:
    """Replaces the tf ops that --tfl-prepare-tf has left by builtin ops."""
    select_each(function)
    remove_dead_ops(function)


def select_each(function: Op) -> None:
    b = Builder()
    failures: Failures = {}
    for op in function.walk():
        if op.name in tf.CONSTANTS:
            op.rename(tfl.CONST)
            op.result.constant = op["value"]
        elif selector := _SELECTORS.get(op.name):
            try:
                selector(b.move(op), op)
            except Undecided as reason:
                failures[op] = reason
        elif op.name in EQUIVALENTS:
            become(op)
    refuse(failures)


def become(op: Op, operands: Sequence[Value] | None = None, builtin: str = "", **attrs: Any) -> None:
    """Makes an op its own builtin, with the attributes that the table gives, or another builtin."""
    if not builtin:
        builtin, sources = EQUIVALENTS[op.name]
        attrs = {name: op[source] for name, source in sources.items()} | attrs
    if MAY_BE_EXTREME in op.attrs:
        attrs[MAY_BE_EXTREME] = True
    op.rename(f"tfl.{builtin}")
    op.attrs = attrs | _NO_ACTIVATION if builtin in _ACTIVATED else attrs
    if operands is not None:
        op.set_operands(operands)


def indices(b: Builder, values: object) -> Value:
    return tfl.constant(b, np.array(values, np.int32))


def shape_of(b: Builder, x: Value) -> Value:
    rank = None if x.type.shape is None else x.rank
    return tfl.build(b, "shape", [x], Type(t.I32, (rank,)), out_type=t.I32)


def transposed(b: Builder, x: Value, order: Sequence[int]) -> Value:
    """Of a constant, this is a view: its elements move only as they are written."""
    if x.constant is not None:
        return tfl.constant(b, x.constant.transpose(order), made_from=x)
    return tfl.build(b, "transpose", [x, indices(b, order)], Type(x.dtype, tuple(x.shape[axis] for axis in order)))


def _selects(*names: str) -> Callable[[Selector], Selector]:
    def register(selector: Selector) -> Selector:
        _SELECTORS.update(dict.fromkeys((f"tf.{name}" for name in names), selector))
        return selector

    return register


def _zeros(b: Builder, count: int) -> Value:
    return tfl.constant(b, np.zeros(count, np.float32))


def _window(op: Op, axes: str = "hw") -> dict[str, Any]:
    attrs = {"padding": op["padding"], **_NO_ACTIVATION}
    attrs |= {f"stride_{axis}": stride for axis, stride in zip(axes, op["strides"][1:], strict=False)}
    if "dilations" in op.spec.defaults and op.name != "tf.Conv2DBackpropInput":
        attrs |= {f"dilation_{axis}_factor": rate for axis, rate in zip(axes, op["dilations"][1:], strict=False)}
    return attrs


@_selects("Conv2D")
def _conv(b: Builder, op: Op) -> None:
    x, weights = op.operands
    become(op, [x, transposed(b, weights, (3, 0, 1, 2)), _zeros(b, shapes.static(weights.shape[3]))], **_window(op))


@_selects("DepthwiseConv2dNative")
def _depthwise_conv(b: Builder, op: Op) -> None:
    x, weights = op.operands
    height, width, channels, multiplier = map(shapes.static, weights.shape)
    shape = (1, height, width, channels * multiplier)
    if weights.constant is not None:
        weights = tfl.constant(b, weights.constant.reshape(shape), made_from=weights)
    else:
        weights = tfl.build(b, "reshape", [weights, indices(b, shape)], Type(t.F32, shape))
    become(op, [x, weights, _zeros(b, shape[3])], depth_multiplier=multiplier, **_window(op))


@_selects("Conv3D")
def _conv_3d(b: Builder, op: Op) -> None:
    become(op, [*op.operands, tfl.no_value(b)], **_window(op, "dhw"))


@_selects("Conv2DBackpropInput")
def _transposed_conv(b: Builder, op: Op) -> None:
    shape, weights, x = op.operands
    become(op, [shape, transposed(b, weights, (2, 0, 1, 3)), x], **_window(op))


@_selects("MaxPool", "AvgPool")
def _pool(b: Builder, op: Op) -> None:
    become(op, filter_height=op["ksize"][1], filter_width=op["ksize"][2], **_window(op))


@_selects("BatchMatMulV2")
def _matmul(b: Builder, op: Op) -> None:
    x, y = op.operands
    if y.constant is None or y.rank != 2 or x.type.shape is None:
        become(op)
        return
    if op["adj_x"]:
        x = transposed(b, x, (*range(x.rank - 2), x.rank - 1, x.rank - 2))
    weights = transposed(b, y, (0, 1) if op["adj_y"] else (1, 0))
    attrs = {"keep_num_dims": x.rank > 2, "weights_format": "DEFAULT", **_NO_ACTIVATION}
    become(op, [x, weights, tfl.no_value(b)], "fully_connected", **attrs)


@_selects("_HybridDense")
def _hybrid_dense(b: Builder, op: Op) -> None:
    x, integers = op.operands
    assert integers.op is not None
    dtype = quant.Uniform(t.I8, (op["scale"],), (0,), narrow=True).dtype
    with b.at(integers.op):  # for all its users
        weights = tfl.stored_constant(b, shapes.constant(integers), dtype)
    attrs = {"asymmetric_quantize_inputs": True, "keep_num_dims": x.rank > 2, **_NO_ACTIVATION}
    become(op, [x, weights, tfl.no_value(b)], "fully_connected", **attrs)


@_selects("Softmax")
def _softmax(b: Builder, op: Op) -> None:
    become(op, beta=1.0)


@_selects("ConcatV2")
def _concat(b: Builder, op: Op) -> None:
    *parts, axis = op.operands
    become(op, parts, axis=shapes.integer(axis), **_NO_ACTIVATION)


@_selects("GatherV2")
def _gather(b: Builder, op: Op) -> None:
    x, positions, axis = op.operands
    if x.made_by("tfl.shape") and positions.constant is not None and positions.constant.ndim == 0:
        start = int(positions.constant)  # Micro gathers no integers, and a file for LiteRT may end up there
        bounds = [indices(b, [bound]) for bound in (start, start + 1, 1)]
        masks = dict.fromkeys(("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask"), 0)
        become(op, [x, *bounds], "strided_slice", **masks, shrink_axis_mask=1)
    else:
        become(op, [x, positions], axis=shapes.integer(axis), batch_dims=op["batch_dims"])


@_selects("PadV2")
def _pad(b: Builder, op: Op) -> None:
    if shapes.is_filled_with(op.operands[2], 0):
        become(op, op.operands[:2], "pad")
    else:
        become(op)


@_selects("BroadcastTo")
def _broadcast(b: Builder, op: Op) -> None:
    x, shape = op.operands
    if x.type.shape == () and x.dtype is not t.U8:
        become(op, [shape, x], "fill")
    else:
        become(op)


@_selects("ReadVariableOp")
def _read_variable(b: Builder, op: Op) -> None:
    """The kernel takes the variable's shape only for a result that claims to be a scalar."""
    if op.result.type.is_static:
        become(op)
    else:
        value = tfl.build(b, "read_variable", op.operands, Type(op.result.dtype))
        become(op, [value, shape_of(b, value)], "reshape")


@_selects("HashTableV2")
def _table(b: Builder, op: Op) -> None:
    become(op)
    op.result.type = Type(t.RESOURCE, (1,))


@_selects("LookupTableSizeV2")
def _table_size(b: Builder, op: Op) -> None:
    become(op, [tfl.build(b, "hashtable_size", op.operands, Type(t.I64, (1,))), indices(b, [])], "reshape")


@_selects("Slice")
def select_slice(b: Builder, op: Op) -> None:
    """Only a strided slice takes the rest of an open axis with a shape that is known before it runs."""
    x, begin, size = op.operands
    if op.result.type.is_static:
        become(op, [x, begin, indices(b, op.result.shape)])
    elif begin.constant is None or size.constant is None or -1 not in size.constant:
        become(op)
    else:
        end_mask = sum(1 << axis for axis, length in enumerate(shapes.integers(size)) if length == -1)
        bounds = indices(b, begin.constant + size.constant), indices(b, np.ones_like(size.constant))
        become(op, [x, begin, *bounds], "strided_slice", end_mask=end_mask)


@_selects("ReverseV2")
def _reverse(b: Builder, op: Op) -> None:
    """The kernel crashes on a tensor that turns out empty."""
    x, axes = op.operands
    if x.type.is_static or x.type.shape is None or x.rank > 5 or axes.constant is None:
        become(op)
    else:
        steps = [-1 if axis in shapes.axes_of(axes, x.rank) else 1 for axis in range(x.rank)]
        zeros, everything = indices(b, [0] * x.rank), 2**x.rank - 1
        become(op, [x, zeros, zeros, indices(b, steps)], "strided_slice", begin_mask=everything, end_mask=everything)


@_selects("Reshape")
def _reshape(b: Builder, op: Op) -> None:
    """A computed shape leaves all that follows to be planned while it runs, and fails a GPU. Unit axes need none."""
    x, shape = op.operands
    old, new = x.type.shape, op.result.type.shape
    if shape.constant is None and old and new and None not in old and _long_dims(old) == _long_dims(new):
        last = with_unit_axes(b, x, new).op
        if last is not None and last is not x.op:
            return become(op, last.operands, last.name[4:], **last.attrs)
    return become(op)


def _long_dims(shape: PartialShape) -> list[Dim | None]:
    return [dim for dim in shape if dim != 1]


def as_constant_shape(type: Type) -> list[int] | None:
    """What a reshape needs to give this type, if a -1 can stand for all that is open."""
    dims = [dim if isinstance(dim, int) else -1 for dim in type.shape or ()]
    return dims if type.is_static or (dims.count(-1) == 1 and 0 not in dims) else None


def with_unit_axes(b: Builder, x: Value, shape: PartialShape) -> Value:
    """`x` in a shape that differs from its own only by axes of size 1. No shape is computed for that."""
    type = Type(x.dtype, shape)
    if x.shape == shape:
        return x
    if x.constant is not None and x.made_by(*tfl.CONSTANTS):
        return tfl.constant(b, x.constant.reshape(tuple(map(shapes.static, shape))), made_from=x)  # type: ignore[arg-type]
    if (dims := as_constant_shape(type)) is not None:
        return tfl.build(b, "reshape", [x, indices(b, dims)], type)
    while x.rank < len(shape):
        axis = _extra_unit_axis(shape, x.shape)
        x = tfl.build(b, "expand_dims", [x, indices(b, axis)], Type(x.dtype, (*x.shape[:axis], 1, *x.shape[axis:])))
    while x.rank > len(shape):
        axis = _extra_unit_axis(x.shape, shape)
        x = tfl.build(b, "squeeze", [x], Type(x.dtype, shapes.with_dim(x.shape, axis)), squeeze_dims=[axis])
    if x.shape == shape:
        return x
    units, others = ([axis for axis, dim in enumerate(x.shape) if (dim == 1) == is_unit] for is_unit in (True, False))
    return transposed(b, x, [(units if dim == 1 else others).pop(0) for dim in shape])


def _extra_unit_axis(longer: PartialShape, shorter: PartialShape) -> int:
    """The first axis by which one shape has more units than the other."""
    return next(axis for axis in range(len(longer)) if longer[: axis + 1].count(1) > shorter[: axis + 1].count(1))
