"""Complex numbers, Fourier transforms and audio features."""

import tensorflow as tf

from tests.ops.harness import UNBOUNDED, row

COMPLEX = ("complex64", "complex64", "complex64", "complex128")
LOOSE = {"rtol": 1e-4, "atol": 1e-4}


@row("Complex", draws=4)
def _(op, d):
    shape = d.shape()
    return op(d.tensor(shape), d.tensor(d.broadcasting(shape)))


@row("Real", "Imag", "Angle", "ComplexAbs", dtypes=COMPLEX, draws=4)
def _(op, d):
    return op(d.tensor(d.shape()), tf.as_dtype(d.dtype).real_dtype)


@row("ComplexAbs extremes", dtypes=COMPLEX[:1], draws=1, atol=0)
def _(op, d):
    return op(d.input([0, 3e30 + 4e30j, 3e-30 - 4e-30j, -5, 2j], d.dtype))


UNARY = ("Neg", "Square", "Exp", "Log", "Sqrt", "Rsqrt", "Sin", "Cos", "Tanh", "Sigmoid", "Sign", "Reciprocal")


@row("Conj", *(f"{name} complex" for name in UNARY), dtypes=COMPLEX[:1], draws=1, **LOOSE)
def _(op, d):
    return op(d.input([*d.array([20]), 2, -2, 2j, -2j], d.dtype))


BINARY = ("AddV2", "Sub", "Mul", "RealDiv", "Pow", "SquaredDifference", "Equal", "NotEqual", "DivNoNan")


@row(*(f"{name} complex" for name in BINARY), dtypes=COMPLEX[:1], draws=2, **LOOSE)
def _(op, d):
    x = d.input([[1 + 2j], [-2], [0.5 - 1j]], d.dtype)
    return op(x, d.input([1 + 2j, 1 - 2j, 3], d.dtype) if d.index else tf.cast(d.tensor([2], dtype="float32"), d.dtype))


@row("Sum complex", "Mean complex", "Prod complex", dtypes=COMPLEX[:1], draws=2, **LOOSE)
def _(op, d):
    return op(d.tensor([2, 3, 2], -1, 1), d.axes(3, 1), d.flag())


@row("BatchMatMulV2 complex", dtypes=COMPLEX[:1], draws=4, **LOOSE)
def _(op, d):
    return op(d.tensor([2, 3, 3]), d.tensor([3, 3]), d.index % 2 == 1, d.index > 1)


def lengths(op, d):
    """Short, a power of two, composite, prime, twice a prime, and one."""
    last = d.cycle(6, 128, 400, 131, 7, 2 * 67, 1)
    return [d.int(2, 5) for _ in range(int(op.name[-2]) - 1 if op.name.endswith("D") else 0)] + [last]


@row("FFT", "IFFT", dtypes=("complex64",) * 6 + ("complex128",), rtol=1e-4, atol=2e-4)
@row("FFT2D", "IFFT2D", "FFT3D", "IFFT3D", dtypes=COMPLEX[:1], draws=2, rtol=1e-4, atol=2e-4)
def _(op, d):
    return op(d.tensor([*d.shape(0, 2, empty=False), *lengths(op, d)], -1, 1, fixed=[-1] * (d.index % 2)))


@row("RFFT", draws=7, **LOOSE)
@row("RFFT2D", "RFFT3D", draws=3, **LOOSE)
def _(op, d):
    wanted = [4, 8] if op.name == "RFFT2D" and d.index == 0 else lengths(op, d)
    x = d.tensor([*d.shape(0, 2, empty=False), *(n + d.choice(0, 0, 2) for n in wanted)], -1, 1)
    return op(x, wanted)


@row("RFFT fed length", draws=1, refused=UNBOUNDED, **LOOSE)
def _(op, d):
    return tf.signal.rfft(d.tensor([2, 9]), d.input([12], "int32", fixed=[0]))


@row("IRFFT", dtypes=COMPLEX[:1], draws=7)
@row("IRFFT2D", "IRFFT3D", dtypes=COMPLEX[:1], draws=3)
def _(op, d):
    *outer, last = wanted = lengths(op, d)
    z = d.tensor([*d.shape(0, 2, empty=False), *outer, last // 2 + d.choice(1, 1, 3)], -1, 1)
    return op(z, wanted)


@row("AudioSpectrogram", draws=4, **LOOSE)
def _(op, d):
    samples = d.tensor([d.cycle(300, 64, 20, 200), d.int(1, 2)], -1, 1, fixed=[0] * (d.index == 2))
    return op(samples, d.cycle(100, 64, 30, 5), d.cycle(33, 8), d.flag())


@row("Mfcc", draws=4, **LOOSE)
def _(op, d):
    power = d.tensor([2, 3, d.cycle(257, 129, 513)], 0, 9, among=[0.0], fixed=[2] * (d.index % 2))
    attrs = d.cycle((), (7600.0, 125.0, 20, 20), (3000.0, 0.0, 10, 4))
    return op(power, d.either(d.cycle(16000, 44100)), *attrs)
