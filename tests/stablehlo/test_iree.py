"""Converted models run on IREE's CPU back end, with their open dimensions."""

import subprocess

import iree.compiler
import keras
import numpy as np
import pytest
import tensorflow as tf

from atoll import AtollError, Refusal, convert, load
from tests.support.iree import IREE
from tests.support.oracles import assert_answers, normal, save, tensorflow_answers


def check(path, calls):
    assert_answers(IREE(convert(path, path.with_name("m.mlir")).path), calls, tensorflow_answers(path, calls))


def exported(path, shape, *layers):
    keras.utils.set_random_seed(0)
    keras.Sequential([keras.Input(shape, name="x"), *layers]).export(str(path), verbose=False)
    return path


def test_a_cnn_with_an_open_batch(tmp_path):
    k = keras.layers
    layers = [k.Conv2D(4, 3, 2, "same", activation="relu"), k.MaxPool2D(), k.Flatten(), k.Dense(1)]
    check(exported(tmp_path / "m", (9, 9, 3), *layers), [{"x": normal(batch, 9, 9, 3)} for batch in (1, 3)])


def test_an_rnn_with_an_open_batch_and_length(tmp_path):
    path = exported(tmp_path / "m", (None, 3), keras.layers.LSTM(4, return_sequences=True), keras.layers.Dense(2))
    check(path, [{"x": normal(batch, length, 3)} for batch, length in [(1, 5), (3, 2), (2, 9)]])


def test_a_stateful_model(tmp_path):
    window, calls = tf.Variable(normal(4, 3)), tf.Variable(0)

    def serve(x):
        window.assign(tf.concat([window[1:], tf.reduce_mean(x, 0, keepdims=True)], 0))
        return {"y": tf.cond(calls.assign_add(1) % 2 == 0, lambda: tf.reduce_max(window, 0), lambda: window[0])}

    check(save(tmp_path / "m", serve, window, calls, x=[None, 3]), [{"x": normal(rows, 3)} for rows in range(1, 6)])


def test_a_loop_that_carries_two_values_of_open_shapes(tmp_path):
    """They are computed in one order before the loop, and in the other inside it."""

    def serve(x):
        def step(i, total, rows):
            rows = rows * 0.5 + total[:, None]
            return i + 1, tf.tanh(tf.reduce_sum(rows, 1)), rows

        first = tf.reduce_max(x, 1)
        _, total, rows = tf.while_loop(lambda i, *_: i < tf.shape(x)[1], step, (0, first, x - first[:, None]))
        return {"total": total, "rows": rows}

    path = save(tmp_path / "m", serve, x=[None, None, 5])
    check(path, [{"x": normal(1, 7, 5)}, {"x": normal(3, 12, 5)}])


def test_a_training_step_whose_two_inputs_have_open_batches(tmp_path):
    first, second = tf.Variable(normal(6, 12)), tf.Variable(normal(12, 3))

    def serve(x, labels):
        with tf.GradientTape() as tape:
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)(labels, tf.nn.relu(x @ first) @ second)
        return dict(zip("ab", tape.gradient(loss, [first, second]), strict=True))

    path = save(tmp_path / "m", serve, first, second, x=[None, 6], labels=tf.TensorSpec([None], tf.int32))
    check(path, [{"x": normal(n, 6), "labels": np.arange(n, dtype=np.int32) % 3} for n in (8, 3)])


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="once IREE is mended, size_limits.py can go")
def test_iree_keeps_an_aligned_size_that_has_no_limit():
    program = """
    util.func public @main(%size: index, %first: i1) -> index {
      %c64 = arith.constant 64 : index
      %aligned = util.align %size, %c64 : index
      cf.cond_br %first, ^join(%c64 : index), ^join(%aligned : index)
    ^join(%offset: index):
      util.return %offset : index
    }"""
    tool = iree.compiler.tools.binaries.find_tool("iree-opt")
    command = [tool, "--iree-util-optimize-int-arithmetic"]
    assert "util.align" in subprocess.run(command, input=program, capture_output=True, text=True, check=True).stdout


def test_two_scatters_into_equal_values(tmp_path):
    def serve(x, ids):
        count = tf.size(ids) - 3
        return {"y": tf.math.unsorted_segment_sum(x, ids, count) / tf.math.unsorted_segment_sum(x * x, ids, count)}

    path = save(tmp_path / "m", serve, x=[None, 4], ids=tf.TensorSpec([None], tf.int32))
    check(path, [{"x": normal(6, 4), "ids": np.int32([0, 0, 1, 2, 2, 2])}])


def doubled(x):
    return {"y": tf.while_loop(lambda i, _: i < tf.shape(x)[0], lambda i, y: (i + 1, y * 2), (0, x))[1]}


def test_xla_does_not_cut_a_tensor_to_the_limit_for_iree(tmp_path):
    model = load(convert(save(tmp_path / "m", doubled, x=[None] * 3), tmp_path / "m.mlir").path)
    np.testing.assert_array_equal(model.run({"x": np.ones((1, 800_000, 1), np.float32)})["y"], [[[2]] * 800_000])
    with pytest.raises(AtollError, match="--input-shape"):
        model.run({"x": np.ones((1, 900_000, 1), np.float32)})


def test_a_loop_over_too_many_open_sizes_is_refused(tmp_path):
    with pytest.raises(Refusal, match=r"(?s)5 open sizes.*--input-shape"):
        convert(save(tmp_path / "m", doubled, x=[None] * 5), tmp_path / "m.mlir")
