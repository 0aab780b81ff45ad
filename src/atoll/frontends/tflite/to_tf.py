"""What each builtin computes, in `tf` ops. The interpreter, inference and `--tfl-raise-to-tf` all use this.

An op on quantised tensors is computed on the real numbers that they stand for, and rounded once. LiteRT's integer
kernels may differ from that by a step.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from atoll.dialects import quant, tfl
from atoll.ir import Array, DType, Op, Type, Unsupported, Value
from atoll.ir import types as t
from atoll.ops import Builder, shapes
from atoll.ops.inference import infer
from atoll.ops.table import TABLE, Meaning, Semantics, infers
from atoll.runtime.interpreter import Interpreter, Values, handles

from .equivalents import EQUIVALENTS

Formula = Callable[..., Value | Sequence[Value]]  # of a builder, the op, and its operands, with None for absent ones
FORMULAS: dict[str, Formula] = {}
_ACTIVATIONS: dict[str, Callable[[Builder, Value], Value]] = {
    "NONE": lambda b, x: x,
    "RELU": lambda b, x: b.Relu(x),
    "RELU6": lambda b, x: b.Relu6(x),
    "RELU_N1_TO_1": lambda b, x: b.Minimum(b.Maximum(x, -1), 1),
    "TANH": lambda b, x: b.Tanh(x),
}


def means(*builtins: str) -> Callable[[Formula], Formula]:
    def register(formula: Formula) -> Formula:
        for name in builtins:
            FORMULAS[f"tfl.{name}"] = formula
            TABLE.setdefault(f"tfl.{name}", Semantics()).fallback = _IN_TF
        return formula

    return register


def in_tf(b: Builder, *operands: Value, op: Op, formula: Formula | None = None) -> list[Value]:
    """Quantised operands may come as their stored integers, and quantised results are given so."""
    given = zip(operands, op.operands, strict=True)
    reals = [None if own.type == tfl.NONE else _dequantized(b, value, own.dtype) for value, own in given]
    results = (formula or FORMULAS[op.name])(b, op, *reals)
    results = [results] if isinstance(results, Value) else results
    if op.attrs.get(tfl.ACTIVATION, "NONE") != "NONE" and "lstm" not in op.name:
        results = [activated(b, op, results[0])]
    return [_quantized(b, value, own.dtype) for value, own in zip(results, op.results, strict=True)]


_IN_TF = Meaning(lambda b, *operands, op: in_tf(b, *operands, op=op))


def activated(b: Builder, op: Op, x: Value) -> Value:
    if op[tfl.ACTIVATION] not in _ACTIVATIONS:
        raise Unsupported(f"its activation is {op[tfl.ACTIVATION]}")
    return _ACTIVATIONS[op[tfl.ACTIVATION]](b, x)


def _dequantized(b: Builder, x: Value, dtype: DType) -> Value:
    if blocks := quant.blockwise(dtype):
        steps = b.reshape(b.Cast(x, DstT=t.F32), [*blocks.scales.shape, blocks.size])
        return b.reshape(steps * blocks.scales.astype(np.float32)[..., None], x.shape)
    if (uniform := quant.uniform(dtype)) is None:
        return x
    scales, zero_points = uniform.parameters(len(x.type.shape or ()))
    return (b.Cast(x, DstT=t.F32) - zero_points) * scales


def _quantized(b: Builder, x: Value, dtype: DType) -> Value:
    if (uniform := quant.uniform(dtype)) is None:
        return x
    (scales, zero_points), limits = uniform.parameters(len(x.type.shape or ())), np.iinfo(uniform.storage.numpy)
    steps = b.Round(x / scales) + zero_points
    return b.cast(b.Minimum(b.Maximum(steps, limits.min + uniform.narrow), limits.max), uniform.storage)


def _real_type(value: Value) -> DType:
    return t.F32 if quant.uniform(value.dtype) else value.dtype


def _same_op(name: str, b: Builder, op: Op, *operands: Value, **attrs: Any) -> list[Value]:
    """The `tf` op that is this builtin's equivalent."""
    attrs = {source: op[attr] for attr, source in EQUIVALENTS[name].attrs.items() if attr in op.spec.defaults} | attrs
    new = b.create(name, operands, [Type(_real_type(result)) for result in op.results])
    new.attrs = {key: value for key, value in attrs.items() if key not in new.spec.derived}
    infer(new)
    return new.results


for _name, _builtin in EQUIVALENTS.items():
    means(_builtin.name)(functools.partial(_same_op, _name))


def _window(op: Op, axes: str = "hw") -> dict[str, Any]:
    attrs = {"padding": op["padding"], "strides": [1, *(op[f"stride_{axis}"] for axis in axes), 1]}
    if "dilation_h_factor" in op.spec.defaults:
        attrs["dilations"] = [1, *(op[f"dilation_{axis}_factor"] for axis in axes), 1]
    return attrs


def biased(y: Value, bias: Value | None) -> Value:
    return y if bias is None else y + bias


@means("conv_2d")
def _conv(b: Builder, op: Op, x: Value, weights: Value, bias: Value | None = None) -> Value:
    return biased(b.Conv2D(x, b.transpose(weights, [1, 2, 3, 0]), **_window(op)), bias)


@means("depthwise_conv_2d")
def _depthwise_conv(b: Builder, op: Op, x: Value, weights: Value, bias: Value | None = None) -> Value:
    _, height, width, channels = weights.shape
    weights = b.reshape(weights, [height, width, x.shape[3], channels // x.shape[3]])
    return biased(b.DepthwiseConv2dNative(x, weights, **_window(op)), bias)


@means("conv_3d")
def _conv_3d(b: Builder, op: Op, x: Value, weights: Value, bias: Value | None = None) -> Value:
    return biased(b.Conv3D(x, weights, **_window(op, "dhw")), bias)


@means("transpose_conv")
def _transposed_conv(b: Builder, op: Op, shape: Value, weights: Value, x: Value, bias: Value | None = None) -> Value:
    return biased(b.Conv2DBackpropInput(shape, b.transpose(weights, [1, 2, 0, 3]), x, **_window(op)), bias)


@means("conv_3d_transpose")
def _transposed_conv_3d(b: Builder, op: Op, shape: Value, weights: Value, x: Value, bias: Value | None = None) -> Value:
    return biased(b.Conv3DBackpropInputV2(shape, weights, x, **_window(op, "dhw")), bias)


@means("max_pool_2d", "average_pool_2d")
def _pool(b: Builder, op: Op, x: Value) -> list[Value]:
    name = "MaxPool" if op.name == "tfl.max_pool_2d" else "AvgPool"
    return b.op(name, x, ksize=[1, op["filter_height"], op["filter_width"], 1], **_window(op))


@means("fully_connected")
def _dense(b: Builder, op: Op, x: Value, weights: Value, bias: Value | None = None) -> Value:
    units, depth = weights.shape
    y = biased(b.BatchMatMulV2(b.Reshape(x, [-1, depth]), weights, adj_y=True), bias)
    return b.reshape(y, [*x.shape[:-1], units]) if op["keep_num_dims"] else y


@means("reshape")
def _reshape(b: Builder, op: Op, x: Value, shape: Value | None = None) -> Value:
    """Old files give the shape as an attribute, in which [0] means a scalar."""
    if shape is not None and shape.rank == 1:
        return b.Reshape(x, shape)
    return b.Reshape(x, [] if op["new_shape"] in (None, [0]) else op["new_shape"])


@means("strided_slice")
def _strided_slice(b: Builder, op: Op, x: Value, begin: Value, end: Value, strides: Value) -> list[Value]:
    return _same_op("tf.StridedSlice", b, op, x, begin, begin + end if op["offset"] else end, strides)


@means("hashtable")
def _table(b: Builder, op: Op) -> Value:
    return b.HashTableV2(
        shared_name=f"table_{op['table_id']}", key_dtype=op["key_dtype"], value_dtype=op["value_dtype"]
    )


@means("var_handle")
def _variable(b: Builder, op: Op) -> Value:
    attrs = {"container": op["container"] or "", "shared_name": op["shared_name"]}
    return b.create("tf.VarHandleOp", (), [Type(op.result.dtype, ())], attrs).result


def _plain_op(name: str, b: Builder, op: Op, *operands: Value) -> list[Value]:
    return b.op(name, *operands)


def _handle(b: Builder, variable: Value) -> Value:
    """A variable may go by a number."""
    if variable.dtype is not t.I32:
        return variable
    attrs = {"container": "", "shared_name": f"variable_{shapes.integer(variable)}"}
    return b.create("tf.VarHandleOp", (), [Type(t.RESOURCE, ())], attrs).result


means("softmax")(lambda b, op, x: b.Softmax(x if op["beta"] == 1 else x * op["beta"]))
means("concatenation")(lambda b, op, *parts: b.concat(parts, op["axis"]))
means("gather")(lambda b, op, x, indices: b.GatherV2(x, indices, op["axis"], batch_dims=op["batch_dims"]))
means("embedding_lookup")(lambda b, op, indices, x: b.GatherV2(x, indices, 0))
means("fill")(lambda b, op, shape, fill: b.BroadcastTo(fill, shape))
means("pad")(lambda b, op, x, paddings: b.Pad(x, paddings))
means("relu_n1_to_1")(lambda b, op, x: _ACTIVATIONS["RELU_N1_TO_1"](b, x))
means("relu_0_to_1")(lambda b, op, x: b.Minimum(b.Maximum(x, 0), 1))
means("l2_normalization")(lambda b, op, x: x / b.Maximum(b.Sqrt(b.Sum(x * x, -1, keep_dims=True)), 1e-6))
means("quantize")(lambda b, op, x: x)
means("dequantize")(lambda b, op, x: b.cast(x, t.F32))
means("squeeze")(lambda b, op, x: b.Squeeze(x, squeeze_dims=op["squeeze_dims"] or []))
means("split_v")(lambda b, op, x, lengths, axis: b.op("SplitV", x, lengths, axis, num_split=op["num_splits"]))
means("complex_abs")(lambda b, op, z: b.ComplexAbs(z, Tout=op.result.dtype))
means("hashtable_size")(lambda b, op, table: b.Reshape(b.LookupTableSizeV2(table), [1]))
means("shape")(lambda b, op, x: b.Shape(x, out_type=op.result.dtype))
means("read_variable")(lambda b, op, variable: b.ReadVariableOp(_handle(b, variable), dtype=_real_type(op.result)))
means("assign_variable")(lambda b, op, variable, x: b.op("AssignVariableOp", _handle(b, variable), x))
means("rank")(lambda b, op, x: b.const(shapes.static(x.rank)))
# These take the operands of TensorFlow's op, and no attributes.
for _name, _tf_name in {
    "expand_dims": "ExpandDims", "select": "Select", "add_n": "AddN", "zeros_like": "ZerosLike",
    "segment_sum": "SegmentSum", "broadcast_args": "BroadcastArgs", "matrix_diag": "MatrixDiag",
    "matrix_set_diag": "MatrixSetDiag", "sparse_to_dense": "SparseToDense",
}.items():  # fmt: skip
    means(_name)(functools.partial(_plain_op, _tf_name))


@infers(tfl.CONST, tfl.QCONST)
def _infer_constant(op: Op) -> None:
    op.result.constant = op["value"]


@handles(tfl.CONST, tfl.QCONST, tfl.NO_VALUE)
def _run_constant(interpreter: Interpreter, op: Op, values: Values) -> list[Any]:
    return [np.asarray(op.attrs.get("value", 0.0))]


@handles(tfl.VARIABLE)
def _fresh_state(interpreter: Interpreter, op: Op, values: Values) -> list[Array]:
    """Each call starts from zero, as it does in LiteRT after `reset_all_variables`."""
    uniform, shape = quant.uniform(op.result.dtype), [dim or 1 for dim in op.result.type.plain.shape or ()]
    return [np.full(shape, uniform.zero_points[0] if uniform else 0, quant.storage(op.result.dtype).numpy)]


@handles("tfl.call_once")
def _call_once(interpreter: Interpreter, op: Op, values: Values) -> list[Any]:
    if (key := (op.name, op["session_init_function"])) not in interpreter.state:
        interpreter.state[key] = interpreter.call(op["session_init_function"], ())
    return []
