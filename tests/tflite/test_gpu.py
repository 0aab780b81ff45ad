"""`--runtime gpu`, and default files, on LiteRT's GPU accelerator."""

import numpy as np
import pytest

import atoll
from atoll.dialects import func
from atoll.formats import tflite
from atoll.frontends.tflite.raising import raise_to_tf
from atoll.ir import Refusal
from atoll.ir.types import F16, F32, I32, I64
from atoll.ops import Builder
from atoll.runtime.interpreter import Interpreter
from atoll.runtime.litert import LiteRT
from atoll.targets.tflite.verdicts import on_gpu
from tests.support.oracles import assert_same, normal, save, tensorflow_answers
from tests.tflite.devices import GPU, integers, lowered
from tests.tflite.programs import builtins, lower, program, written

ROWS, STEPS, IMAGE = normal(3, 5), normal(3, 2, 5), normal(1, 4, 6, 3)
SAME = {"strides": [1, 1, 1, 1], "padding": "SAME"}


def upsampled(b, x):
    for axis in (1, 2):
        repeats = b.Tile(b.expand_dims(x, axis + 1), [3 if each == axis + 1 else 1 for each in range(5)])
        x = b.reshape(repeats, [dim * 3 if each == axis else dim for each, dim in enumerate(x.shape)])
    return x


def on_six_axes(b, x):
    y = b.Transpose(b.reshape(x, [2, 2, 3, 1, 2, 3]), [1, 4, 5, 0, 3, 2])
    y = b.concat([b.Softmax(y), b.ReverseV2(y, [1]), b.GatherV2(b.Cumsum(y, 2), [1, 0], 1)], 4)
    y = b.BroadcastTo(b.Max(y, [1, 4], keep_dims=True), y.shape) * b.pad(y, [[0, 1]] * 6)[1:, 1:, 1:, 1:, 1:, 1:]
    return b.Mean(b.Pack(y, -y * 2), [0, 2, 3, 5])


def with_int64(b, x):
    best = b.Minimum(b.ArgMax(x, 1, output_type=I64) + 1, 4)
    return [b.GatherV2(x, best * 2**33 - best * (2**33 - 1), 1), b.Equal(best, 4)]


def recurrent(b, x):
    def step(i, state, rows):
        state = b.Tanh(state @ normal(5, 5) + b.GatherV2(x, i, 0))
        return [state, b.XlaDynamicUpdateSlice(rows, state[None], [i, 0, 0])]

    return b.repeat(x.shape[0], [b.zeros([2, 5], F32), b.zeros(x.shape, F32)], step)


def positives(b, x):
    """The data decides a shape, but not that of the output."""
    kept = b.GatherNd(x, b.Where(x > 0))
    return b.Mean(kept * b.cast(7 // b.cast(kept + 1, I32), F32), 0)


WHOLE = {
    "upsampling": (upsampled, IMAGE),
    "strided 1x1": (lambda b, x: b.Conv2D(x, normal(1, 1, 3, 4), strides=[1, 3, 2, 1], padding="SAME"), IMAGE),
    "empty update": (lambda b, x: b.XlaDynamicUpdateSlice(x, ROWS[:, :0], [0, b.cast(x[0, 0] > 0, I32)]) * 2, ROWS),
    "six axes": (on_six_axes, IMAGE),
    "int64": (with_int64, ROWS),
    "loop": (recurrent, normal(100, 2, 5)),
    "shape from data": (positives, ROWS),
    "lacking ops": (lambda b, x: [b.LogSoftmax(x), b.LRN(x), b.op("Bucketize", x, boundaries=[-1.0, 0.5])[0]], IMAGE),
    "fills": (lambda b, x: [b.concat([x, b.zeros([3, 500], F32)], 1), b.BroadcastTo(x > 0, [2, 3, 5])], ROWS),
    "computed scalar": (lambda b, x: x - b.Max(x, [0, 1]), ROWS),
    "selects": (lambda b, x: b.where((x > 0) & (normal(5) > 0), x[:, :1], x[0]), ROWS),
    "products": (lambda b, x: [b.const(normal(4, 2)) @ x, x @ b.Transpose(x[:1], [0, 2, 1])], STEPS),
    "running sums": (
        lambda b, x: [b.Cumsum(x, 1, exclusive=True, reverse=True), b.Cumsum(b.cast(x > 0, I32), 1)],
        ROWS,
    ),
    "positions": (lambda b, x: [b.ArgMax(b.Round(x), 1, output_type=I32), b.ArgMin(x, 0, output_type=I32)], ROWS),
    "gathers": (
        lambda b, x, i: [b.GatherV2(x, i, 2), b.GatherV2(x, i, 2, batch_dims=1), b.GatherNd(x, i), x[i[0, 0]], x[1]],
        STEPS,
        integers(3, 2, high=2),
    ),
    "slices": (lambda b, x, i: [b.Slice(x, i, [2, 3]), x[::-2], x[:, 1:100:2]], ROWS, np.int32([1, 2])),
    "pads": (lambda b, x: [b.pad(x, [[1, 0], [2, 1]], 3.0), b.MirrorPad(x, [[1, 1]] * 2, mode="SYMMETRIC")], ROWS),
    "update": (lambda b, x, i: b.XlaDynamicUpdateSlice(normal(4, 7), x, i), ROWS, np.int32([1, 9])),
    "scatters": (lambda b, x, i: [b.ScatterNd(i, x, [4, 5]), b.OneHot(i, 4, 1.0, 0.0)], ROWS, integers(3, 1, high=4)),
    "slopes": (lambda b, x: b.op("_PRelu", x, normal(3, 1)), ROWS),
}
WHOLE_BY_DEFAULT = {
    "upsampling": (upsampled, IMAGE),
    "sine of an input": (lambda b, x: [b.Sin(x * 3), b.Cos(x)], ROWS),
    "embedding": (lambda b, i: b.LogSoftmax(b.GatherV2(normal(5, 8), i, 0)), integers(2, 3)),
    "transposed convolution": (
        lambda b, x: b.Relu(
            b.Conv2DBackpropInput([1, 8, 12, 4], normal(2, 2, 4, 3), x, **SAME | {"strides": [1, 2, 2, 1]})
        ),
        IMAGE,
    ),
}


@pytest.mark.parametrize(
    ("runtime", "name"), [*(("gpu", name) for name in WHOLE), *(("litert", name) for name in WHOLE_BY_DEFAULT)]
)
def test_it_runs_whole(runtime, name):
    module, data, inputs, expected = lowered(*(WHOLE if runtime == "gpu" else WHOLE_BY_DEFAULT)[name], runtime=runtime)
    assert_same(LiteRT(data).run(inputs), expected)
    assert on_gpu(module).obstacles == ()
    assert GPU.assert_answers(data, inputs, expected) == "yes"


def test_a_few_segments_do_not_keep_a_model_from_compiling():
    GPU.assert_answers(*lowered(lambda b, x, i: b.UnsortedSegmentSum(-x, i, 4), ROWS, integers(3, high=4))[1:])


def test_a_length_that_the_data_gives_outlasts_a_reshape():
    def build(b, x, n):
        columns = b.GatherV2(x, b.arange(b.Minimum(n, 4)), 1)
        return b.Sum(b.expand_dims(columns, -1) * normal(2), [1])

    _, *run = lowered(build, normal(6, 4), np.int32(3), runtime="gpu")
    GPU.assert_answers(*run)


def test_a_slice_of_integers_of_open_shape_runs_whole():
    module, *run = lowered(lambda b, x: x[:, 1:] + 1, integers(1, 5), open_axes=(0,))
    assert GPU.assert_answers(*run) == on_gpu(module).runs == "yes"


def test_upsampling_is_one_resize():
    assert builtins(lowered(upsampled, IMAGE, runtime="gpu").module) == {"resize_nearest_neighbor": 1}


def test_a_network_of_open_sizes_runs_whole():
    def network(b, x):
        x = b.MaxPool(
            b.Conv2D(x, normal(3, 3, 3, 4), **SAME), ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="VALID"
        )
        return b.Transpose(b.Conv2D(b.Relu(x), normal(3, 3, 4, 1), **SAME), [0, 3, 1, 2])

    module, *run = lowered(network, normal(1, 2, 2, 3), open_axes=(0, 1, 2))
    assert sum(builtins(module).values()) <= 8
    assert GPU.assert_answers(*run) == "yes"


def test_open_inputs_are_refused_with_the_flag_to_give():
    with pytest.raises(Refusal, match=r"--input-shape x0=1,N,5, with a size for each N"):
        lowered(lambda b, x: -x, STEPS, open_axes=(0, 1), runtime="gpu")


def test_a_loop_that_is_too_long_is_named():
    module = lower(program(recurrent, normal(5000, 2, 5)), "gpu")
    assert [line for line in on_gpu(module).obstacles if line.startswith("WHILE")]


def test_a_detector_is_padded(tmp_path):
    import tensorflow as tf

    def detect(boxes, scores):
        taken = tf.image.non_max_suppression(tf.abs(boxes), scores, 6, 0.5, 0.3)
        return {"boxes": tf.gather(boxes, taken) * 2}

    path, call = (
        save(tmp_path / "model", detect, boxes=[8, 4], scores=[8]),
        {"boxes": normal(8, 4), "scores": normal(8)},
    )
    (expected,) = tensorflow_answers(path, [call])
    with pytest.raises(Refusal, match="--pad-outputs"):
        atoll.convert(path, runtime="gpu")
    assert GPU.run(atoll.convert(path).data, call, expected).runs.startswith("no")
    for runtime in ("litert", "gpu"):
        result = atoll.convert(path, runtime=runtime, pad_outputs=True)
        assert_same(LiteRT(result.data).run(call), expected)
        count, (bound, _) = len(expected["boxes"]), result.signatures["serving_default"].outputs["boxes"].shape
        padded = {"boxes": np.pad(expected["boxes"], [(0, bound - count), (0, 0)]), "boxes.shape": np.int32([count, 4])}
        assert 0 < count < bound and GPU.assert_answers(result.data, call, padded) == "in part"
    assert "NON_MAX_SUPPRESSION_V4 at " in str(result)


def test_a_layer_on_padded_rows_does_not_count_the_padding(tmp_path):
    import tensorflow as tf

    def weigh(x):
        kept = tf.boolean_mask(x, x > 0)
        return {"y": tf.reduce_mean(kept * tf.nn.softmax(kept))}

    path, call = save(tmp_path / "model", weigh, x=[9]), {"x": normal(9)}
    (expected,) = tensorflow_answers(path, [call])
    assert_same(LiteRT(atoll.convert(path, runtime="gpu").data).run(call), expected)


def in_float16(data, tmp_path, inputs):
    """Rounds every float of a file to float16, as a phone's GPU would."""
    (path := tmp_path / "model.tflite").write_bytes(data)
    module = tflite.read(path)
    for function in func.functions(module):
        for op in function.body.ops[:-1]:
            for result in (result for result in op.results if result.dtype is F32):
                users, b = set(result.uses), Builder(op.next)
                result.replace_with(b.Cast(b.Cast(result, DstT=F16), DstT=F32), where=users.__contains__)
    raise_to_tf(module)
    with np.errstate(all="ignore"):
        return Interpreter(module).run(inputs)


def attention(b, x):
    padding = b.cast(b.Greater(np.float32([[1, 1, 0], [1, 0, 0], [0, 0, 0]]) * b.Abs(x[:, :1]), 0), F32)
    return b.Softmax(b.BatchMatMulV2(x, -x, adj_y=True) + (1 - padding) * -1e9)


def mean(b, x):
    return b.Mean(x, -1, keep_dims=True)


LARGE = normal(3, 64) * 400 + 100
OVERFLOWING = {
    "mask": (attention, ROWS),
    "layer norm": (lambda b, x: (x - mean(b, x)) * b.Rsqrt(mean(b, b.SquaredDifference(x, mean(b, x))) + 1e-3), LARGE),
    "variance from squares": (lambda b, x: x * b.Rsqrt(mean(b, x * x) - b.Square(mean(b, x)) + 1e-6), LARGE),
    "unit length": (lambda b, x: x / b.Sqrt(b.Maximum(b.Sum(b.Square(x), -1, keep_dims=True), 1e-12)), LARGE),
}


@pytest.mark.parametrize("name", OVERFLOWING)
def test_it_stays_within_float16(tmp_path, name):
    _, data, inputs, expected = lowered(*OVERFLOWING[name], runtime="gpu")
    assert_same(LiteRT(data).run(inputs), expected)
    assert_same(in_float16(data, tmp_path, inputs), expected, rtol=1e-2, atol=1e-2)
    plain = written(lower(program(*OVERFLOWING[name])))
    assert not np.allclose(in_float16(plain, tmp_path, inputs)["y0"], expected["y0"], 1e-2, 1e-2)
