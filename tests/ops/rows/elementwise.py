"""Ops whose result at each position comes from their operands at that position."""

import numpy as np
import tensorflow as tf

from tests.ops.draws import EDGES
from tests.ops.harness import ANY, COMMON, FLOATS, INTEGERS, NUMBERS, row

SIGNED = (*COMMON, "float16", "float64", "int8", "int16")
WORDS = (*INTEGERS, "uint16", "uint32", "uint64")
WIDE_RANGE = [*EDGES, 1e-20, -1e-7, 1e-3, 0.5, -0.5, 1.5, 2.5, 9.0, -9.0, 30.0, -30.0, 89.0, -89.0, 1e20, -1e20]


def sweep(d, low, high, among=WIDE_RANGE):
    """The first draw holds every special number, and many ordinary ones."""
    if d.index == 0:
        return d.input([*among, *np.linspace(low, high, 101)], d.dtype)
    return d.tensor(d.shape(most=6), low, high, among=among)


def pair(d, low=-4, high=4, among=EDGES):
    """Two operands that broadcast. The first draw holds every pair of special numbers."""
    if d.index == 0 and d.dtype.startswith("float"):
        return d.input(np.array(among)[:, None], d.dtype), d.input(among, d.dtype)
    shape = d.shape(most=7)
    return [d.tensor(d.broadcasting(shape), low, high) for _ in range(2)]


@row("Abs", "Neg", "Sign", "Square", dtypes=SIGNED)
@row("Floor", "Ceil", "Round", "IsNan", "IsInf", "IsFinite", dtypes=FLOATS)
@row("Sqrt", "Rsqrt", "Exp", "Log1p", "Expm1", "Reciprocal", "Inv", "Tanh", dtypes=FLOATS, atol=1e-37)
@row("Atan", "Sinh", "Cosh", "Asinh", "Acosh", dtypes=FLOATS, atol=1e-37)
@row("Erf", "Rint", atol=1e-37)
@row("Log", "Sigmoid", dtypes=FLOATS, atol=1e-7)
@row("Erfc", dtypes=FLOATS, rtol=2e-5, atol=1e-37)
def _(op, d):
    return op(sweep(d, -4, 4))


@row("Relu", "Relu6", dtypes=COMMON)
def _(op, d):
    return op(d.tensor(d.shape(), -8, 8, among=[np.inf, -np.inf]))


@row("Erf doubles", dtypes=("float64",), draws=1, atol=0)
def _(op, d):
    return op(sweep(d, -7, 7, [1e-20]))  # TensorFlow's is NaN at infinity


@row("Sin", "Cos", "Tan", dtypes=FLOATS)
def _(op, d):
    return op(sweep(d, -7, 7, [*EDGES, 1e-20, 100.0]))


@row("Asin", "Acos", "Atanh", "Erfinv", dtypes=FLOATS[:4] + FLOATS[5:], atol=1e-37)
def _(op, d):
    return op(sweep(d, -1, 1, [*EDGES, 1e-3, 0.999, -0.999, 2.0]))


@row("Ndtri", dtypes=("float32", "float64"), atol=1e-7)
def _(op, d):
    return op(sweep(d, 0, 1, [1e-30, 1e-10, 1e-4, 0.9999]))


@row("AddV2", "Add", "Sub", "Mul", "Equal", "NotEqual", dtypes=(*NUMBERS, "complex64"))
@row("Less", "LessEqual", "Greater", "GreaterEqual", dtypes=NUMBERS)
@row("SquaredDifference", dtypes=(*COMMON, "complex64"))
@row("Atan2", "Xdivy", "Xlogy", "Xlog1py", "DivNoNan", "MulNoNan", dtypes=FLOATS)
@row("LogicalAnd", "LogicalOr", "Equal bool", dtypes=("bool",))
@row("Equal strings", "NotEqual strings", dtypes=("string",), refused={"xla": "string"})
def _(op, d):
    return op(*pair(d))


@row("NextAfter", rtol=0, atol=0)
@row("Maximum", "Minimum", dtypes=NUMBERS)
def _(op, d):
    return op(*pair(d, among=EDGES[:-1]))


@row("RealDiv", dtypes=(*FLOATS, "complex64"))
@row("Div", "FloorDiv", "FloorMod", "TruncateDiv", dtypes=NUMBERS)
@row("Mod", "TruncateMod", dtypes=COMMON)
def _(op, d):
    shape = d.shape(most=6)
    divisors = d.array(d.broadcasting(shape), -7, 7)
    return op(d.tensor(d.broadcasting(shape), -40, 40), d.input(np.where(divisors == 0, 3, divisors), d.dtype))


@row("FloorDiv large", "FloorMod large", "Div large", "Mul large", "Less large", dtypes=("int64",), draws=2)
def _(op, d):
    return op(d.tensor([9], -(2**40), 2**40), d.input(d.array([9], 1, 2**20) * d.cycle(1, -1)))


@row("Pow", dtypes=COMMON)
def _(op, d):
    shape = d.shape()
    return op(d.tensor(shape, among=EDGES), d.tensor(d.broadcasting(shape), 0, 4, among=[*EDGES, 2, 3, -2]))


@row("SigmoidGrad", "TanhGrad", "SqrtGrad", "RsqrtGrad", dtypes=("float32", "complex64"), draws=3)
@row("ReciprocalGrad", "InvGrad", dtypes=("float32", "complex64"), draws=3)
def _(op, d):
    shape = d.shape()
    return op(d.tensor(shape), d.tensor(shape))


@row("ApproximateEqual")
def _(op, d):
    shape = d.shape()
    return op(d.tensor(shape), d.tensor(shape), tolerance=2.0)


@row("ClipByValue", dtypes=COMMON)
def _(op, d):
    shape = d.shape()
    return op(d.tensor(shape), d.tensor(d.choice([], shape), -3, 0), d.tensor(d.choice([], shape), 0, 3))


@row("LogicalNot", dtypes=("bool",))
@row("Identity", "StopGradient", "PreventGradient", "Snapshot", "DeepCopy", "GuaranteeConst", draws=2)
@row("DebugGradientIdentity", draws=2)
@row("ZerosLike", "OnesLike", "ToBool", dtypes=ANY)
def _(op, d):
    return op(d.tensor(d.shape()))


@row("CheckNumerics", "CheckNumericsV2", draws=2)
def _(op, d):
    return op(d.tensor(d.shape()), "never shown")


@row("NoOp", draws=1)
def _(op, d):
    with tf.control_dependencies([op()]):
        return -d.tensor([2])


@row("AddN", "IdentityN", dtypes=COMMON)
def _(op, d):
    shape = d.shape()
    return op([d.tensor(shape) for _ in range(d.int(1, 3))])


@row("AccumulateNV2", draws=2)
def _(op, d):
    shape = d.shape()
    return op([d.tensor(shape) for _ in range(3)], shape=shape)


@row("BiasAdd", dtypes=COMMON)
def _(op, d):
    shape, layout = d.shape(2 + d.index % 2, 5), d.cycle("NHWC", "NCHW")
    return op(d.tensor(shape), d.tensor([shape[1 if layout == "NCHW" else -1]]), data_format=layout)


@row("SelectV2", dtypes=ANY)
def _(op, d):
    shape = d.shape(most=7)
    return op(
        d.tensor(d.broadcasting(shape), dtype="bool"), *(d.tensor(d.broadcasting(shape), among=EDGES) for _ in "xy")
    )


@row("Select", dtypes=COMMON)
def _(op, d):
    shape = d.shape()
    return op(d.tensor(d.cycle(shape, [], shape[:1]), dtype="bool"), d.tensor(shape), d.tensor(shape))


@row("Cast", dtypes=(*dict.fromkeys(ANY), "uint16", "uint32", "uint64"))
def _(op, d):
    x = d.tensor(d.shape(), 0, 100)
    return [op(x, dtype) for dtype in ("float32", "float16", "int8", "uint8", "int32", "int64", "bool", "complex64")]


@row("Cast signs", dtypes=("float32", "int32", "int64"), draws=3)
def _(op, d):
    x = d.tensor([20], -1000, 1000)
    return [op(x, "int16"), op(x, "int64"), op(op(x, "bfloat16"), "float32"), op(op(x * 77, "float16"), "float32")]


@row("Bucketize", dtypes=COMMON)
def _(op, d):
    return op(d.tensor(d.shape(), among=EDGES), boundaries=sorted(d.array([d.int(1, 9)], dtype="int32") / 2))


def words(d, shape):
    return d.tensor(shape, np.iinfo(d.dtype).min, np.iinfo(d.dtype).max)


@row("BitwiseAnd", "BitwiseOr", "BitwiseXor", dtypes=WORDS)
def _(op, d):
    shape = d.shape()
    return op(words(d, shape), words(d, d.broadcasting(shape)))


@row("LeftShift", "RightShift", dtypes=WORDS)
def _(op, d):
    shape = d.shape()
    return op(words(d, shape), d.tensor(d.broadcasting(shape), -2, np.iinfo(d.dtype).bits + 2))


@row("Invert", "PopulationCount", dtypes=WORDS)
def _(op, d):
    return op(words(d, d.shape()))


@row("Bitcast", dtypes=("float32", "int32", "uint32"), draws=4)
def _(op, d):
    x = d.tensor([*d.shape(0, 2), 2], fixed=[-1])
    return [op(x, dtype) for dtype in ("int32", "uint8", "int16", "int64")]
