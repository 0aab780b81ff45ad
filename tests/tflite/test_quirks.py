"""Each row of each runtime's quirks: its example is right with the workaround, and wrong without."""

import numpy as np
import pytest

from atoll.analysis.loops import HOISTED, SPECULATIVE
from atoll.dialects import func, resources, tfl
from atoll.ir import Type
from atoll.ir.types import F32, I8, I32, I64, U8
from atoll.targets.tflite.quirks import Quirk, gpu, gpu_seams, older, xnnpack
from atoll.targets.tflite.verdicts import on_gpu
from tests.support.oracles import assert_same, normal
from tests.tflite.devices import COARSE, CURRENT, GPU, TFLITE_2_14, integers, lowered

ROWS, STEPS, IMAGE = normal(3, 5), normal(3, 2, 5), normal(1, 7, 6, 4)
COLOURS = abs(normal(1, 4, 5, 3)) + 0.5
SAME = {"strides": [1, 1, 1, 1], "padding": "SAME"}
HALVED = {"strides": [1, 2, 2, 1], "padding": "SAME"}
HALVING = {"ksize": [1, 3, 3, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}
INT8 = {"quantize": "int8", "float_ops": "refuse"}
AROUND = [[0, 0], [1, 1], [1, 1], [0, 0]]


def example(build, *inputs, **settings):
    return build, inputs, settings


def update(b, x, rows, start):
    return b.XlaDynamicUpdateSlice(x, rows, start)


def steps_in_a_loop(b, x):
    def step(i, rows):
        return [update(b, rows, b.Tanh(b.GatherV2(x, [i], 0)), [i, 0, 0])]

    return b.repeat(b.cast(b.Max(x, [0, 1, 2]) > 0, I32) * 3, [x], step)


def transposed(b, x):
    shape = [x.shape[0], 2 * x.shape[1], 2 * x.shape[2], 3]
    return b.Conv2DBackpropInput(shape, normal(3, 3, 3, 4), x, strides=[1, 2, 2, 1], padding="SAME")


def gated(b, x):
    gate, value = b.op("Split", 1, x, num_split=2)
    return b.Tanh(gate * 2) * value


def chained(b, x, state):
    first, second = b.op("Split", 1, x, num_split=2)
    return second + b.Tanh(first + state)


def outer_parts_in_a_loop(b, x, count):
    def step(i, total):
        first, _, last = b.op("Split", 0, x, num_split=3)
        return [total + (b.Sum(first, [0, 1]) / 3 + b.reshape(last, [2, 1, 1]))]

    return b.repeat(count, [b.zeros([2, 2, 1, 1], F32)], step)


def through_a_variable(b, x):
    handle = tfl.build(b, "var_handle", (), resources.handle_type(Type(F32, ())), container="", shared_name="total")
    b.op("AssignVariableOp", handle, b.Sum(x, [0, 1]))
    return b.Tanh(b.ReadVariableOp(handle, dtype=F32))


def counted_in_int64(b, x, count):
    return b.loop([b.const(0, I64), x], lambda i, _: i < count, lambda i, y: [i + 1, b.Tanh(y) + b.cast(i, F32)])[1]


def divided_after_the_cpu(b, x):
    divisor = b.Maximum(b.Abs(x), 1.0)
    return b.Sum(b.Tanh(b.Tanh(b.Cumsum(divisor, 1, reverse=True))) / divisor, 1)


def needed_after_the_cpu(b, x):
    """Its second user is one that the accelerator has, but in a later part."""
    y = b.Tanh(b.Tanh(x)) * normal(4)
    return y + b.Cumsum(b.Conv2D(y, normal(3, 3, 4, 4), **SAME), 1, reverse=True)


def speculative(name, position, *constants, **attrs):
    return lambda b, *x: b.op(name, *x, *constants, **attrs, **{SPECULATIVE: position})


# The first example of a row goes wrong without it. The others are further forms that have to be right.
ON_GPU = {
    "update of a constant": [example(lambda b, x, i: update(b, ROWS, x, i), ROWS[:, :2], np.int32([0, 1]))],
    "update along the first axis": [
        example(update, STEPS, STEPS[:1] * 2, np.int32([1, 0, 0])),
        example(steps_in_a_loop, STEPS),
    ],
    "exclusive or reversed sum": [
        example(lambda b, x: b.Cumsum(x, 1, reverse=True), ROWS),
        example(lambda b, x: b.Cumsum(x, 0), IMAGE),
    ],
    "axis of a running sum": [example(lambda b, x: [b.Cumsum(x, 0), b.Cumsum(x, -1)], STEPS)],
    "padded batch or integers": [
        example(lambda b, x: b.pad(x, [[1, 2], [0, 0], [0, 0], [0, 0]], 1.5), IMAGE),
        example(lambda b, x: b.pad(x, AROUND), integers(1, 2, 3, 4)),
    ],
    "padding of rank 3": [example(lambda b, x: [b.pad(x, AROUND[:3]), b.pad(x, AROUND[1:])], STEPS)],
    "pool of padding": [
        example(lambda b, x: [b.MaxPool(b.pad(x, AROUND), **HALVING)], IMAGE - 3),
        example(lambda b, x: b.AvgPool(b.concat([np.zeros((1, 1, 6, 4), np.float32), x], 1), **HALVING), IMAGE),
        example(lambda b, x: b.MaxPool(b.pad(b.Relu(x), AROUND), **HALVING), IMAGE),
    ],
    "layer after a fill": [example(lambda b, x: b.Conv2D(b.pad(x, AROUND, 2.0), normal(3, 3, 4, 4), **SAME), IMAGE)],
    "layer after a broadcast": [
        example(lambda b, x: (b.Tanh(x) * normal(1, 3)) @ normal(3, 4), ROWS[:, :1]),
        example(lambda b, x: b.Conv2D(b.Tanh(x) + normal(3), normal(1, 1, 3, 4), **SAME), IMAGE[..., :1]),
        example(lambda b, x: b.DepthwiseConv2dNative(x * normal(3), normal(3, 3, 3, 1), **SAME), IMAGE[..., :1]),
    ],
    "broadcast after a layer": [
        example(lambda b, x: x @ normal(5, 1) * normal(3), ROWS),
        example(lambda b, x: x @ normal(5, 1) + normal(3), ROWS[:1]),
        example(lambda b, x: b.Conv2D(x, normal(3, 3, 4, 1), **SAME) + normal(3), IMAGE),
    ],
    "repeated operand": [
        example(lambda b, x: b.BatchMatMulV2(x, x, adj_y=True), STEPS[:1]),
        example(lambda b, x: b.Pack(x, -x, x), ROWS[:1]),
        example(lambda b, x: b.Pack(y := b.Sum(x, [0, 1]), -y, y), ROWS),
        example(lambda b, x: b.Pack(y := x + 1, x * 2, y), np.int32(7)),
    ],
    "resize to the same size": [example(lambda b, x: [y := b.Tanh(x), -b.ResizeBilinear(y, [7, 6])], IMAGE)],
    "joined parts of a split": [
        example(lambda b, x: [b.concat((y := b.op("Split", 1, x, num_split=3))[:2], 1), y[2]], normal(2, 12)),
        example(lambda b, x: b.concat(b.op("Split", 1, x, num_split=3)[::-1], 0), normal(2, 12)),
        example(lambda b, x: b.ReverseV2(b.concat(b.op("Split", 1, x, num_split=3)[1:], 1), [1]), normal(2, 9)),
        example(lambda b, x: b.concat(b.op("Split", 1, x, num_split=3)[1:], 1), normal(1, 9), open_axes=(0,)),
    ],
    "extreme of a sum": [
        example(lambda b, x: [b.Min(b.Abs(x) + b.Exp(x), 1), b.Max(-b.Abs(x) + -b.Exp(x), 0)], ROWS),
        example(lambda b, x: b.Min(b.Abs(x) + b.Exp(x), [1, 2]), IMAGE, open_axes=(0,)),
        example(lambda b, x: b.MaxPool(-b.Abs(x) + -b.Exp(x), **HALVING), IMAGE[:, :3, :3]),
    ],
    "long third axis": [
        example(lambda b, x: b.Sum(x, [0, 1, 2]), normal(1, 2, 600)),
        example(lambda b, x: [b.Mean(x, [0, 1, 2, 3]), b.Max(x, [2, 1, 0], keep_dims=True)], normal(1, 130, 3, 2)),
        example(lambda b, x: b.Any(x > 2, [0, 1, 2]), normal(1, 1, 600), open_axes=(0, 1)),
    ],
    "reversed channels": [example(lambda b, x: b.ReverseV2(x, [1]), ROWS)],
    "softmax of a vector": [example(lambda b, x: b.Softmax(x), ROWS[0])],
    "gather by batch": [example(lambda b, x, i: b.GatherV2(x, i, 1, batch_dims=1), ROWS, np.int32([4, 0, 2]))],
    "one-hot layout": [
        example(lambda b, x: b.OneHot(x, 5, 1.0, 0.0), integers(3, 2, 4)),
        example(lambda b, x: b.OneHot(integers(300), 300, 1.0, 0.0) * x, ROWS[:1, :1]),
        example(lambda b, x, on: b.OneHot(x, 5, on, 0.0), integers(3), np.float32(2)),
    ],
    "position of the largest": [example(lambda b, x: b.ArgMax(x, 1, output_type=I32), ROWS * 1e29 - 1e30)],
    "largest k": [example(lambda b, x: b.op("TopKV2", x, 3), ROWS)],
    "odd filter": [
        example(lambda b, x: b.DepthwiseConv2dNative(x, normal(1, 1, 4, 2), **SAME), IMAGE),
        example(lambda b, x, weights: b.Conv2D(x, weights, **SAME), IMAGE, normal(3, 3, 2, 6)),
    ],
    "quantised 1x1 filter": [
        example(lambda b, x: b.Conv2D(x, normal(1, 1, 4, 4) / 4, **HALVED), IMAGE / 2, **INT8),
        example(lambda b, x: b.Conv2D(x, normal(1, 1, 2, 4) / 4, **SAME), IMAGE / 2, **INT8),
        example(lambda b, x: b.Conv2D(x, normal(1, 1, 4, 4) / 4, **HALVED), IMAGE / 2, runtime="gpu", **INT8),
    ],
    "transposed convolution": [example(transposed, IMAGE)],
    "slopes by position": [
        example(lambda b, x: b.op("_PRelu", x, STEPS), normal(2, 3, 2, 5)),
        example(lambda b, x: b.op("_PRelu", x, STEPS), STEPS[0]),
        example(lambda b, x: b.op("_PRelu", ROWS, normal(5))[0] * x, ROWS),
    ],
    "constant of another layout": [
        example(lambda b, x: x - normal(3, 5, seed=1), ROWS),
        example(lambda b, x: [x * normal(5, seed=1), x < normal(3, 1)], ROWS[0]),
        example(lambda b, x: x - integers(5), integers(3, 5)),
        example(lambda b, x: [b.Equal(x, ROWS[0] > 0), x & (ROWS[1] > 0)], STEPS > 0),
    ],
    "batch from a constant": [
        example(lambda b, x: x * normal(2, 1, 1, 4), IMAGE),
        example(lambda b, x: b.Sub(normal(2, 1, 2, 5), x), STEPS[:1]),
        example(lambda b, x: x * normal(2, 1, 1, 4), IMAGE, open_axes=(0,)),
    ],
    "integer constant": [
        example(lambda b, x: [x + (2**24 + 1), b.Minimum(x, 2**31 - 1)], integers(3, 5)),
        example(lambda b, x: b.Sub(integers(1, 5), x), integers(3, 5)),
    ],
    "two parts of a split": [
        example(lambda b, x: b.AddV2(*b.op("Split", 1, x, num_split=2)), normal(4, 12)),
        example(gated, normal(4, 12)),
        example(chained, normal(4, 12), normal(4, 6)),
    ],
    "condition of lower rank": [example(lambda b, x, y: b.where(y > 0, x, 2.0), STEPS, normal(2, 5))],
    "division in unused lanes": [
        example(lambda b, x: b.Conv2D(x / np.float32([2, 3, 4]), normal(3, 3, 3, 4), **SAME), COLOURS),
        example(lambda b, x: b.Sum(1 / x, 3), COLOURS),
        example(lambda b, x: (1 / x) @ normal(1, 4), np.float32([[2]])),
        example(lambda b, x: b.Sum(b.DepthwiseConv2dNative(1 / x, normal(1, 2, 1, 3), **SAME), 3), COLOURS[..., :1]),
    ],
    "root in unused lanes": [example(lambda b, x: [f(x - 0.25) @ normal(3, 4) for f in (b.Sqrt, b.Log)], COLOURS)],
    "narrowing cast": [example(lambda b, x: [b.cast(b.cast(x * 99, narrow), F32) for narrow in (I8, U8)], integers(9))],
    "scalar variable": [example(through_a_variable, ROWS)],
    "odd power": [example(lambda b, x: x**5.0, ROWS), example(lambda b, x, y: x**y, ROWS, np.round(ROWS + 3))],
    "constant base": [example(lambda b, x: b.Pow(3.0, x), abs(ROWS))],
    "quantised operands of two ranks": [
        example(lambda b, x: b.Tanh(x) + b.Mean(x, 0), STEPS / 2, **INT8),
        example(lambda b, x: [b.Mean(x, [0, 1]) * x, b.Maximum(x, b.Max(x, 0))], STEPS / 2, **INT8),
        example(lambda b, x: b.Mean(x, 1) - x, STEPS[:1] / 2, open_axes=(0,), **INT8),
    ],
    "unused part": [
        example(lambda b, x: b.op("Unpack", b.Tanh(x), num=3, axis=0)[1:], STEPS, **INT8),
        example(lambda b, x: b.op("Unpack", b.Tanh(x), num=5, axis=-1)[::2], STEPS[:1], open_axes=(0,), **INT8),
        example(lambda b, x: b.op("Split", 1, b.Tanh(x), num_split=3)[::2], normal(2, 12), **INT8),
        example(lambda b, x: b.op("Split", 1, x, num_split=3)[::2], normal(1, 12), open_axes=(0,)),
        example(lambda b, x: b.op("Split", 0, b.concat([x, -x], 0), num_split=2)[1:], ROWS[:1], open_axes=(0,)),
        example(outer_parts_in_a_loop, normal(3, 2, 1), np.int32(1)),
        example(lambda b, x: b.op("SplitV", b.Tanh(x), [2, 7, 3], -1, num_split=3)[1:], normal(2, 12), **INT8),
    ],
    "steep leaky ReLU": [example(lambda b, x: b.LeakyRelu(x, alpha=2.0), ROWS)],
}
AT_SEAMS = {
    "output before a fusion": [
        example(lambda b, x: [y := x @ normal(5, 2), y + normal(2)], ROWS),
        example(lambda b, x: [y := x * normal(4), b.Conv2D(y, normal(3, 3, 4, 4), **SAME)], IMAGE),
        example(lambda b, x: [y := x @ normal(5, 2), y + y], ROWS),
        example(lambda b, x: [y := x @ normal(5, 1), b.reshape(y, [3]) + 1.5], ROWS),
        example(lambda b, x: [y := x + b.Tanh(x), b.Mean(y, [1, 2])], IMAGE),
        example(lambda b, x: b.cond(b.Sum(z := (y := x @ ROWS.T) * 3, [0, 1]) > 0, lambda: [y], lambda: [z]), ROWS),
        example(needed_after_the_cpu, IMAGE),
    ],
    "slice of the whole": [
        example(lambda b, x: b.concat([x[:1], x], 0), ROWS[:1], open_axes=(0,)),
        example(lambda b, x: x - x[:, :1], STEPS[:1, :1], open_axes=(0, 1)),
        example(lambda b, x: [y := b.Tanh(x), b.slice(y, 0, 0, 1)], ROWS[0, :1], open_axes=(0,)),
        example(
            lambda b, x: [y := b.Tanh(x), b.Cumsum(b.slice(y, 0, 0, 1), 1, reverse=True)], ROWS[:1], open_axes=(0,)
        ),
        example(lambda b, x: [y := b.Tanh(x), -b.ResizeBilinear(y, [1, 6])], IMAGE[:, :1], open_axes=(1,)),
    ],
    "divisor from the CPU": [example(divided_after_the_cpu, ROWS)],
    "wide input of a body": [example(counted_in_int64, ROWS, np.int64(3))],
}
WHOLE = np.arange(1, 200, dtype=np.float32)[:, None] * np.ones(41, np.float32)
ANGLES = normal(38, 8) * np.logspace(0, 37, 38, dtype=np.float32)[:, None]
ON_XNNPACK = {
    "layer over no steps": [
        example(speculative("MaxPool", 0, **HALVING), IMAGE[:0], open_axes=(0, 1)),
        example(speculative("BatchMatMulV2", 0, normal(1, 5, 2)), normal(0, 3, 5), open_axes=(0,)),
    ],
    "softmax before no steps": [
        example(speculative("Softmax", HOISTED), x, open_axes=(1,)) for x in (ROWS[:, :0], ROWS)
    ],
    "mean of whole numbers": [example(lambda b, x: b.Floor(b.Mean(x, 1)), WHOLE)],
    "number of higher rank": [
        example(lambda b, x: (b.Tanh(x) + normal(1, 1, 1)) * normal(1), ROWS[:1], quantize="int8", float_ops="refuse")
    ],
    "window that does not fit": [example(lambda b, x: b.MaxPool(x, **HALVING), IMAGE[:, :2], open_axes=(1,))],
    "product without rows": [
        example(lambda b, x, y: x @ y, ROWS[:, :0], ROWS[:0], open_axes=(0, 1)),
        example(speculative("BatchMatMulV2", HOISTED), STEPS[:, :0], normal(3, 5, 2), open_axes=(1,)),
    ],
    "reciprocal root of zero": [example(lambda b, x: b.Rsqrt(x), np.zeros((3, 5), np.float32))],
    "large angle": [example(lambda b, x: [b.Sin(x), b.Cos(x)], ANGLES)],
    "exponential of NaN": [example(lambda b, x: b.Exp(x), ROWS * np.nan)],
}
ON_2_14 = {
    "product of rank 5": [example(lambda b, x, y: x * y, normal(2, 3, 2, 3, 2), normal(2, 1, 2, 1, 2))],
    "split of int64": [example(lambda b, x: b.op("Split", 0, x, num_split=3), integers(3, 2).astype(np.int64))],
}
TABLES = [
    (gpu.QUIRKS, ON_GPU, GPU),
    (gpu_seams.quirks(func.new_module({})), AT_SEAMS, GPU),
    (xnnpack.QUIRKS, ON_XNNPACK, CURRENT),
    (older.QUIRKS, ON_2_14, TFLITE_2_14),
]
EVERY_ROW = [
    pytest.param(row, examples.get(row.name), device, id=row.name)
    for quirks, examples, device in TABLES
    for row in quirks.rows
]


def lowered_example(build, inputs, settings):
    calibration = {"calibration": [{"x0": inputs[0]}]} if "quantize" in settings else {}
    return lowered(build, *inputs, **settings, **calibration), {"atol": 0.05} if calibration else COARSE


@pytest.mark.parametrize(("row", "examples", "device"), EVERY_ROW)
def test_a_workaround_is_right(row, examples, device):
    for each in examples:
        (module, *run), tolerances = lowered_example(*each)
        runs = device.assert_answers(*run, **tolerances)
        CURRENT.assert_answers(*run, **tolerances)
        if device is GPU:
            assert on_gpu(module).runs == runs


@pytest.mark.parametrize(("row", "examples", "device"), EVERY_ROW)
def test_the_runtime_still_has_the_fault(monkeypatch, row, examples, device):
    holds = Quirk._holds
    with monkeypatch.context() as patch:
        patch.setattr(Quirk, "_holds", lambda each, op: each.name != row.name and holds(each, op))
        (module, data, inputs, expected), tolerances = lowered_example(*examples[0])
    if (outputs := device.run(data, inputs, expected).outputs) is not None:
        with pytest.raises(AssertionError):
            assert_same(outputs, expected, **tolerances)
    if device is GPU and not any(name.startswith("tf.") for name in row.ops):
        assert on_gpu(module).runs == ("no" if row.name == "scalar variable" else "wrongly")
