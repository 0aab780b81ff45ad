import numpy as np
import pytest
import tensorflow as tf

from tests.support.oracles import assert_converts, normal, save

POSITIVE, SHIFT = np.float32([0.5, 2, 1e-3, 7]), normal(4)


def convolve(x):
    return tf.nn.conv2d(x, normal(3, 3, 4, 5), 1, "SAME")


@pytest.mark.parametrize(
    ("scale", "layer", "products"),
    [
        (POSITIVE, convolve, 0),
        (POSITIVE, lambda x: x @ normal(4, 5), 0),
        (POSITIVE * np.float32([1, -1, 1, 1]), convolve, 1),
        (POSITIVE * np.float32([1, 0, 1, 1]), convolve, 1),
        (POSITIVE, lambda x: convolve(x)[..., :4] + x, 1),
        (POSITIVE, lambda x: tf.nn.depthwise_conv2d(x, normal(3, 3, 4, 1), [1] * 4, "SAME"), 1),
    ],
)
def test_a_scale_passes_a_relu_only_where_that_is_the_same(tmp_path, scale, layer, products):
    path = save(tmp_path, lambda x: {"y": layer(tf.nn.relu(x * scale + SHIFT))}, x=[None, 6, 6, 4])
    assert assert_converts(path, [{"x": normal(2, 6, 6, 4)}]).ops.get("tfl.mul", 0) == products
