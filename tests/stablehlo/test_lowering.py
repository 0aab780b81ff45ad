"""Where StableHLO's ops differ from TensorFlow's, the results do not. tests/ops has the ordinary cases of each op."""

import numpy as np
import pytest
import tensorflow as tf

from atoll import Refusal, convert
from atoll.runtime.xla import XLA
from tests.stablehlo.support import COUNT, assert_runs_on_xla, counts
from tests.support.oracles import assert_same, normal, save

NAN, INF = float("nan"), float("inf")


def check(tmp_path, function, **inputs):
    specs = {name: tf.TensorSpec(array.shape, array.dtype) for name, array in inputs.items()}
    return assert_runs_on_xla(save(tmp_path / "m", function, **specs), [inputs])


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint8", "float32"])
def test_quotients_round_down(tmp_path, dtype):
    x, y = np.int8([[7], [-7], [6], [0], [-128]]).astype(dtype), np.int8([2, -2, 3, -3, 127]).astype(dtype)
    check(tmp_path, lambda x, y: {"quotient": x // y, "remainder": x % y}, x=x, y=y)


def test_division_by_a_constant_hits_whole_numbers(tmp_path):
    def serve(x):
        return {"floor": x // 41.0, "cast": tf.cast(x / 41.0, tf.int32), "ceil": tf.math.ceil(x / 41.0)}

    inputs = {"x": 41 * np.arange(300, dtype=np.float32)}
    model = XLA(convert(save(tmp_path / "m", serve, x=[300]), to="stablehlo").data)
    assert_same(model.run(inputs), serve(tf.constant(inputs["x"])), 0, 0)  # eagerly, or TensorFlow misses them too


def test_nan_is_never_the_best_and_ties_go_to_the_first(tmp_path):
    x = np.float32([[1, NAN, 3, 3], [NAN, 0, -0.0, 0], [-INF] * 4, [NAN] * 4, [2, 1, 1, 2]])
    check(tmp_path, lambda x: {"max": tf.argmax(x, 1), "min": tf.argmin(x, 1)}, x=x)


def test_top_k_takes_both_zeros_for_equal(tmp_path):
    check(tmp_path, lambda x: tf.math.top_k(x, 4)._asdict(), x=np.float32([-0.0, 0, -1, -0.0, 2, 0]))


def test_casts(tmp_path):
    def serve(x, wide):
        return {"bool": tf.cast(x, tf.bool), "round": tf.round(x), "wrapped": tf.cast(wide, tf.uint8)}

    check(tmp_path, serve, x=np.float32([0.5, -0.0, 1.5, 2.5, NAN, -0.25]), wide=np.float32([-1, 300, 255.9]))


def test_empty_tensors(tmp_path):
    def serve(x, rows):
        return {"max": tf.reduce_max(x, 0), "product": tf.matmul(x, x, True), "taken": tf.gather(x, rows)}

    check(tmp_path, serve, x=normal(0, 3), rows=np.int32([]))


def test_a_case_out_of_range_takes_the_default(tmp_path):
    def serve(x, index):
        return {"y": tf.switch_case(index, [lambda: x + 1, lambda: x * x], lambda: -x)}

    assert_runs_on_xla(save(tmp_path / "m", serve, x=[3], index=COUNT), counts("index", 0, 1, 2, -1, 9, x=normal(3)))


def test_random_numbers_differ_from_call_to_call(tmp_path):
    path = save(tmp_path / "m", lambda x: {"u": x + tf.random.uniform([4000]), "n": x + tf.random.normal([4000])}, x=[])
    model = XLA(convert(path, to="stablehlo").data)
    first, second = (model.run({"x": 0}) for _ in range(2))
    assert not np.array_equal(first["u"], second["u"])
    assert first["u"].min() >= 0 and first["u"].max() < 1
    np.testing.assert_allclose([first["u"].mean(), first["n"].mean(), first["n"].std()], [0.5, 0, 1], atol=0.1)


def test_native_ops_are_used(tmp_path):
    def serve(x):
        y = tf.nn.max_pool3d(tf.nn.conv3d(x, normal(2, 2, 2, 1, 8), [1] * 5, "SAME"), 2, 2, "SAME")
        return {"y": tf.math.log1p(tf.abs(tf.signal.rfft(y, [6])))}

    ops = check(tmp_path, serve, x=normal(1, 3, 4, 5, 1)).ops
    assert {f"stablehlo.{name}" for name in ("convolution", "reduce_window", "fft", "log_plus_one")} <= set(ops)


@pytest.mark.parametrize(
    ("function", "spec", "words"),
    [
        (tf.strings.length, tf.TensorSpec([2], tf.string), "input 'x' holds strings"),
        (tf.abs, tf.TensorSpec(None), "input 'x' has no rank.*--input-shape"),
        (lambda x: tf.gather(["a", "b"], x), COUNT, "no string tensors"),
    ],
)
def test_refusals(tmp_path, function, spec, words):
    with pytest.raises(Refusal, match=words):
        convert(save(tmp_path / "m", lambda x: {"y": function(x)}, x=spec), to="stablehlo")
