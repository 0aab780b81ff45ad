"""Simplification keeps TensorFlow's answers, and leaves just these ops."""

import numpy as np
import pytest
import tensorflow as tf

import atoll
from tests.support.oracles import assert_converts, compiled, normal, save


def rows(x):
    return tf.shape(x)[0]


CASES = {
    "neutral operands": (lambda x: (x * tf.ones_like(x) + tf.zeros([rows(x), 1, 1])) / 1.0 - 0.0, []),
    "a neutral operand that widens": (lambda x: x[:, :1] + tf.zeros([3, 4]), ["Slice", "BroadcastTo"]),
    "a product with zero may be NaN": (lambda x: tf.math.log(x) * 0.0, ["Log", "Mul"]),
    "a mask that is all true": (lambda x: tf.where(tf.cast(tf.ones_like(x), tf.bool) | (x > 0), x, -x), []),
    "a mask that is all false": (lambda x: tf.where(~tf.fill(tf.shape(x), True), x, -x), ["Neg"]),
    "a needless tile": (lambda x: x * tf.tile(x[:, :1], [1, 3, 1]), ["Slice", "Mul"]),
    "a tile that repeats": (lambda x: x * tf.tile(x[..., :2], [1, 1, 2]), ["Slice", "Tile", "Mul"]),
    "reshapes": (lambda x: tf.reshape(tf.reshape(x, [-1]), [rows(x), 2, 6]), ["Reshape"]),
    "reshapes there and back": (lambda x: tf.reshape(tf.reshape(x, [rows(x) * 3, 4]), tf.shape(x)), []),
    "transposes": (lambda x: tf.transpose(tf.transpose(x, [1, 2, 0]), [1, 2, 0]), ["Transpose"]),
    "a transpose of unit axes": (lambda x: tf.transpose(x[:, None], [1, 0, 2, 3]), ["Reshape"]),
    "a transposed factor": (lambda x: x @ tf.transpose(x, [0, 2, 1]), ["BatchMatMulV2"]),
    "reversals": (lambda x: tf.reverse(tf.reverse(x, [0, 1]), [1, 0]), []),
    "empty parts": (lambda x: tf.concat([x, x[:, :0]], 1), []),
    "unstacking a stack": (lambda x: tf.unstack(tf.stack([-x, x], 1), axis=1)[1], []),
    "gathering from a stack": (lambda x: tf.gather(tf.stack([-x, x]), 0), ["Neg"]),
    "gathering all in order": (lambda x: tf.gather(x, tf.range(rows(x))), []),
    "gathering backwards": (lambda x: tf.gather(x, [2, 1], axis=2), ["Slice", "ReverseV2"]),
    "one part": (lambda x: tf.stack(tf.split(x, 1)), ["Reshape"]),
    "a sum of one": (lambda x: tf.reduce_sum(x[:, None], 1), []),
    "a branch on equal sizes": (lambda x: tf.cond(rows(x) == rows(-x), lambda: x, lambda: -x), []),
    "a branch on an open size": (lambda x: tf.cond(rows(x) > 2, lambda: x, lambda: x), []),
    "twice the same": (lambda x: tf.exp(x) - tf.exp(x), ["Exp", "Sub"]),
    "zeros of either sign": (lambda x: tf.math.atan2(0.0, -tf.abs(x)) + tf.math.atan2(-0.0, -tf.abs(x)), None),
    "a tensor that gives only its shape": (lambda x: tf.fill([rows(tf.exp(x))], 2.0), ["BroadcastTo"]),
}


def float_ops(path):
    ops = (op for op in compiled(path).walk() if op.operands and op.results and op.results[0].dtype.is_float)
    return [op.name.removeprefix("tf.") for op in ops]


@pytest.mark.parametrize("name", CASES)
def test_simplifies(tmp_path, name):
    function, ops = CASES[name]
    path = save(tmp_path, lambda x: {"y": function(x)}, x=[None, 3, 4])
    assert_converts(path, [{"x": normal(count, 3, 4)} for count in (1, 5)])
    assert ops is None or float_ops(path) == ops


def test_two_open_sizes_are_not_taken_for_one(tmp_path):
    path = save(tmp_path, lambda a, b: {"y": a + tf.zeros_like(b), "n": tf.shape(a * b)}, a=[None], b=[None])
    assert_converts(path, [{"a": normal(m), "b": normal(n)} for m, n in [(1, 4), (4, 1), (3, 3)]])


def test_a_size_from_the_data_may_be_minus_one(tmp_path):
    def function(x, n):
        y = tf.reshape(x, [n, 2])
        return {"y": y, "rows": tf.shape(y)[0]}

    path = save(tmp_path, function, x=[None], n=tf.TensorSpec([], tf.int32))
    assert_converts(path, [{"x": normal(6), "n": np.int32(n)} for n in (3, -1)])


def test_folding_does_not_bloat_the_file(tmp_path):
    def function(x):
        steps = tf.range(1000.0)
        return {
            "y": tf.reduce_sum(x * steps[:, None] * 0 + x * (steps[:, None] - steps) * tf.fill([1000, 1000], 2.0), 0)
        }

    path = save(tmp_path, function, x=[])
    assert assert_converts(path, [{"x": np.float32(0.5)}]).size < 20_000


def test_shapes_that_contradict_the_model_are_refused(tmp_path):
    path = save(tmp_path, lambda x: {"y": tf.matmul(x, normal(4, 2), name="project")}, x=[None, None])
    with pytest.raises(atoll.Refusal, match=r"'project'.*\[1, 5\], \[4, 2\].*5 and 4"):
        atoll.convert(path, input_shapes={"x": [1, 5]})


def test_a_size_that_is_counted_in_int64_does_not_wrap(tmp_path):
    def function(x):
        count = tf.size(x, tf.int64)
        return {"multiple": tf.range(9)[count * 40_000 % 7], "square": tf.range(9)[count * count % 7]}

    assert_converts(save(tmp_path, function, x=[None]), [{"x": normal(count)} for count in (5, 100_000)])
