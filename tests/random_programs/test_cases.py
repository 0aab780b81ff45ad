"""The smallest program for each kind of fault that has been found."""

import pytest

from tests.random_programs.check import CHECKS, Case

CASES = {}


def case(*calls, checks=("tflite",), **inputs):
    """Each input is the shape of a float32 tensor, or a type and a shape. A call lists its inputs in order."""

    def register(function):
        given = {
            "INPUTS": {name: spec if isinstance(spec, tuple) else ("float32", spec) for name, spec in inputs.items()},
            "CALLS": [dict(zip(inputs, call, strict=True)) for call in calls],
            "program": lambda *args, **tensors: {"y": function(*args, **tensors)},
        }
        CASES[function.__name__] = given, checks

    return register


NUMBER = ("int32", [])


@case([(4,)], [(5,)], x=[None])
def size_with_a_remainder(tf, w, x):
    return tf.tile(x, [tf.shape(x)[0] % 3])


@case([(0, 4, 5, 2)], [(3, 4, 5, 2)], [(0, 4, 5, 2)], x=[None, 4, 5, 2])
def convolution_for_no_steps(tf, w, x):
    return tf.map_fn(lambda image: tf.nn.depthwise_conv2d(image[None], w(0, 2, 2, 2, 3), [1] * 4, "SAME"), x)


@case([(0, 4, 5)], [(3, 4, 5)], [(0, 4, 5)], x=[None, 4, 5])
def stack_of_weights_for_no_steps(tf, w, x):
    return tf.map_fn(lambda rows: w(0, 2, 3, 4) @ rows @ w(1, 2, 5, 3), x)


@case([(0,)], [(3,)], x=[None], checks=CHECKS)
def size_that_turns_out_to_be_minus_one(tf, w, x):
    return tf.size(tf.slice(w(0, 4), [0], [tf.size(x) - 1]))


@case([(0,)], [(3,)], [(5,)], x=[None], checks=CHECKS)
def size_that_turns_out_to_be_inferred(tf, w, x):
    return tf.shape(tf.reshape(w(0, 4), [tf.size(x) - 1, 4 // tf.maximum(tf.size(x) - 1, 1)]))


@case([(300,)], [(3,)], x=[None], checks=CHECKS)
def size_that_wraps_in_a_narrow_type(tf, w, x):
    return tf.ones(tf.cast(tf.cast(tf.size(x), tf.uint8), tf.int32)[None])


@case([2**31 - 1], [-(2**31)], [3], n=NUMBER, checks=CHECKS)
def limit_at_the_end_of_int32(tf, w, n):
    return tf.while_loop(lambda i, s: i <= n, lambda i, s: (i + 2, s * 0.5 + 1), (0, 0.0), maximum_iterations=9)[1]


@case([2**31 - 1], [-(2**31)], [3], n=NUMBER, checks=CHECKS)
def count_down_to_the_end_of_int32(tf, w, n):
    return tf.while_loop(lambda i, s: i > n, lambda i, s: (i - 3, s * 0.5 + 1), (7, 0.0), maximum_iterations=9)[1]


@pytest.mark.parametrize("name", CASES)
def test_case(tmp_path, name):
    given, checks = CASES[name]
    made = Case(given, tmp_path)
    assert len(made.calls) == len(given["CALLS"])
    for check in checks:
        CHECKS[check](made)
