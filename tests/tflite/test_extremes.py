"""Numbers on which XNNPACK's approximations go wrong."""

import numpy as np
import pytest

from tests.support.oracles import assert_converts, normal, save
from tests.tflite.programs import assert_lowers

LARGE = np.float32([[0.5, 3e7, 3e9], [1e19, 1e28, 1e30]])


@pytest.mark.parametrize("open_axes", [(), (0,), (0, 1)])
@pytest.mark.parametrize("name", ["Sigmoid", "Sin", "Cos"])
def test_large_input(name, open_axes):
    x = np.concatenate([LARGE, -LARGE, np.full((1, 3), np.nan, np.float32)])
    assert_lowers(lambda b, x: b.op(name, x), x, open_axes=open_axes)


@pytest.mark.parametrize("name", ["Sqrt", "Rsqrt", "Log"])
def test_largest_float_as_a_mark(name):
    assert_lowers(lambda b, x: b.op(name, b.where(x > 0, x, np.finfo(np.float32).max)), normal(20))


def test_mask_before_a_sigmoid_in_a_loop(tmp_path):
    import tensorflow as tf

    weights = normal(3, 3)

    def gates(x):
        scores = x @ weights
        masked = scores - 1e30 * tf.cast(scores < 0, tf.float32)
        return {"y": tf.scan(lambda state, row: tf.sigmoid(state @ weights + row), masked, tf.zeros([1, 3]))}

    assert_converts(save(tmp_path / "model", gates, x=[None, 1, 3]), [{"x": normal(40, 1, 3)}])


def test_what_a_layer_gives_needs_no_guard():
    found = assert_lowers(lambda b, x: b.Sin(b.Sigmoid(x @ b.const(normal(3, 4)))), normal(2, 3))
    assert set(found) == {"fully_connected", "logistic", "sin"}
