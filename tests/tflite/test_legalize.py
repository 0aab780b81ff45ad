"""Types, ranks and forms that no kernel takes as they are."""

import itertools

import numpy as np
import pytest

from atoll.ir import Refusal
from atoll.ir import types as t
from atoll.runtime.litert import LiteRT
from tests.support.oracles import normal
from tests.tflite.programs import assert_lowers, lower, program, written

EDGES = [1, -1, 2, -3, 7, 2**24 + 1, -(2**31), 2**40 + 3, 2**53 + 1, 2**62 + 5, 2**63 - 1, 1 - 2**63]


def pairs(dtype):
    drawn = np.random.default_rng(0).integers(1, 2**63, (200, 2)) >> np.arange(400).reshape(200, 2) * 7 % 63
    x, y = np.array([*itertools.product([0, *EDGES], EDGES), *drawn, *drawn * [-1, 1]]).astype(dtype).T
    return x[y != 0], y[y != 0]


@pytest.mark.parametrize("dtype", [np.int64, np.uint32, np.int16, np.uint8])
@pytest.mark.parametrize("name", ["FloorDiv", "RealDiv", "FloorMod", "Mul", "Maximum", "BitwiseXor", "RightShift"])
def test_integer_arithmetic_is_exact(name, dtype):
    x, y = pairs(dtype)
    assert_lowers(lambda b, x, y: b.op(name, x, y), x, y % 70 if name == "RightShift" else y)


def test_uint64_keeps_its_highest_bit():
    def build(b, x, y):
        return [x + y, x * y, x < y, b.Maximum(x, y), b.RightShift(x, y), b.cast(x, t.F32), b.cast(x, t.I32)]

    assert_lowers(build, *pairs(np.uint64))


def test_int64_powers_positions_and_products():
    x = np.array([[3, -(2**40) - 1, 2**40 + 1], [2**40, -5, 2**40 + 1]])

    def build(b, x):
        return [x ** b.const([5, 0, 77], t.I64), b.ArgMax(x, 1), b.Abs(x), b.Sign(x), b.BatchMatMulV2(x, x, adj_y=True)]

    assert_lowers(build, x)


def test_floats_are_divided_as_floats():
    assert_lowers(lambda b, x, y: x // y, np.float32([1, -1, 6]), np.float32([0.1, 0.1, 0.2]))


def test_special_values():
    x = np.float32([0, np.nan, -2, 4])
    assert_lowers(lambda b, x: [b.Sign(x), b.Exp(x), b.Minimum(1e30, b.Rsqrt(b.Abs(x[::2])))], x)


def test_a_quotient_of_integers_needs_no_float64():
    def build(b, x, y):
        quotient = b.cast(x, t.F64) / b.cast(y, t.F64)
        rounded = [b.cast(q, t.I32) for q in (quotient, b.Floor(quotient), b.Ceil(quotient))]
        return [b.cast(quotient * 0.1, t.F32), *rounded]

    assert_lowers(build, np.int32([7, -7, 2**31 - 2, 0]), np.int32([2, 2, 2**31 - 1, -3]), rtol=3e-7, atol=0)


@pytest.mark.parametrize("open_axes", [(), (0,)])
def test_buckets_of_an_integer_need_no_float64(open_axes):
    def build(b, n):
        ratio = b.cast(n, t.F64) / 8
        rising, falling = b.Log(ratio) / np.log(16) * 8, b.Ceil(100 - b.Sqrt(b.Minimum(ratio, 1e4)))
        return [b.cast(rising, t.I32), b.cast(falling, t.I64)]

    assert_lowers(build, np.int32([*range(-2, 300), 2**24 + 1, 2**30 - 1, 2**30, 2**31 - 1]), open_axes=open_axes)


@pytest.mark.parametrize("fraction", [0.875, 0.5, -1.25])
def test_the_margin_of_a_crop_needs_no_float64(fraction):
    def build(b, n):
        size = b.cast(n, t.F64)
        return b.cast((size - size * fraction) / 2, t.I32)

    assert_lowers(build, np.int32([*range(-40, 40), 2**30 + 15]))


def test_the_logarithm_of_a_quotient_needs_no_float64():
    def build(b, x, y):
        return b.cast(b.Log(b.cast(x, t.F64) / b.cast(y, t.F64)), t.F32)

    x, y = np.int32([1, 9, 8, 10**9 + 1, 0, -3, 2**31 - 1]), np.int32([10**9, 8, 8, 10**9, 5, -4, 1])
    assert_lowers(build, x, y, rtol=1e-6, atol=0)


def test_float64_arithmetic_is_refused():
    with pytest.raises(Refusal, match=r"(?s)AddV2.*no float64 kernel.*float32"):
        lower(program(lambda b, x: b.cast(b.cast(x, t.F64) + 1e9 - 1e9, t.F32), normal(2)))


@pytest.mark.parametrize(
    "steps", [lambda b, x: x * 0.3 + 0.1, lambda b, x: 5 / (x + 0.5) + 1, lambda b, x: b.Sin(x) * 9]
)
def test_steps_that_are_too_many_or_turn_around_are_refused(steps):
    with pytest.raises(Refusal, match="no float64 kernel"):
        lower(program(lambda b, n: b.cast(steps(b, b.cast(n, t.F64)), t.I32), np.int32([1, 2])))


@pytest.mark.parametrize("open_axes", [(), (0, 1)])
def test_high_ranks(open_axes):
    def build(b, x, y):
        return [
            x < y,
            x / y,
            b.Transpose(x, [6, 0, 5, 1, 4, 2, 3]),
            b.Slice(x, [1, 0, 0, 1, 0, 0, 0], [1, -1, 1, 1, 2, 1, 2]),
            b.pad(x, [[1, 0]] * 7, 2),
            b.BatchMatMulV2(x, x, adj_x=True),
            b.Atan2(x, y),
            x[..., ::2, ::-1],
        ]

    assert_lowers(build, normal(2, 1, 3, 2, 2, 3, 2), normal(1, 2, 1, 2, 1, 3, 1), open_axes=open_axes)


def test_empty_tensors():
    def build(b, x):
        return [
            b.Sum(x, 0), b.Prod(x, 0), b.BatchMatMulV2(x, x, adj_x=True), x @ normal(3, 2), b.ReverseV2(x, [1]),
            b.pad(x, [[1, 0], [0, 0]], 5), *b.op("Unpack", x, num=3, axis=1), b.LogSoftmax(x),
        ]  # fmt: skip

    assert_lowers(build, normal(0, 3))
    assert_lowers(build, normal(2, 3), open_axes=(0,), more=[[normal(0, 3)]])


def test_strings_move():
    words = np.array([[b"a", b"", b"ccc"], [b"d\0", b"ee", b"f"]], object)
    assert_lowers(
        lambda b, x, y: [b.Transpose(x, [1, 0]), b.GatherV2(x, [2], 1), b.Equal(x, y)], words, words[0, :1].reshape(())
    )


def test_a_model_loads_before_it_is_resized():
    def build(b, x):
        return b.op("TopKV2", b.Conv2D(x, normal(5, 5, 1, 1), strides=[1] * 4, padding="VALID")[:, 0, :, 0], 3)

    model = LiteRT(written(lower(program(build, normal(1, 9, 9, 1), open_axes=(0, 1, 2))))).interpreter
    model.allocate_tensors()
    (details,) = model.get_input_details()
    assert (details["shape"].tolist(), details["shape_signature"].tolist()) == ([1, 5, 7, 1], [-1, -1, -1, 1])


def test_an_operand_that_has_to_be_constant_is_refused():
    with pytest.raises(Refusal, match=r"(?s)GatherV2.*constant"):
        lower(program(lambda b, x, axis: b.GatherV2(x, [0], axis), normal(2, 2), np.int32(0)))


def test_an_input_of_unknown_rank():
    module = program(lambda b, x: b.Tanh(x) * 2, normal(2))
    module.body.first.body.args[0].type = t.Type(t.F32)
    for op in module.walk("tf.Tanh", "tf.Mul"):
        op.result.type = t.Type(t.F32)
    model = LiteRT(written(lower(module)))
    for x in (normal(2, 3), normal(4), normal(1, 2, 1, 2)):
        np.testing.assert_allclose(model.run({"x0": x})["y0"], np.tanh(x) * 2, rtol=1e-5)


@pytest.mark.parametrize("open_axes", [(), (1,)])
def test_an_empty_complex_tensor(open_axes):
    assert_lowers(lambda b, z: z[:0] * z[:1], normal(2, 3) * np.complex64(1j), open_axes=open_axes)
