"""The smallest program for each kind of fault that has been found."""

import pytest

import atoll
from tests.random_programs.case import Case
from tests.random_programs.check import CHECKS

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


NUMBER, WIDE = ("int32", []), ("int64", [])
WITH_ALL_TYPES = ["tflite", "passes", "stablehlo", "padded", "graphdef"]
EVERYWHERE = [*WITH_ALL_TYPES, "micro"]


@case([(4,)], [(5,)], x=[None])
def size_with_a_remainder(tf, w, x):
    return tf.tile(x, [tf.shape(x)[0] % 3])


@case([(0, 4, 5, 2)], [(3, 4, 5, 2)], [(0, 4, 5, 2)], x=[None, 4, 5, 2])
def convolution_for_no_steps(tf, w, x):
    return tf.map_fn(lambda image: tf.nn.depthwise_conv2d(image[None], w(0, 2, 2, 2, 3), [1] * 4, "SAME"), x)


@case([(0, 4, 5)], [(3, 4, 5)], [(0, 4, 5)], x=[None, 4, 5])
def stack_of_weights_for_no_steps(tf, w, x):
    return tf.map_fn(lambda rows: w(0, 2, 3, 4) @ rows @ w(1, 2, 5, 3), x)


@case([(0,)], [(3,)], x=[None], checks=EVERYWHERE)
def size_that_turns_out_to_be_minus_one(tf, w, x):
    return tf.size(tf.slice(w(0, 4), [0], [tf.size(x) - 1]))


@case([(0,)], [(3,)], [(5,)], x=[None], checks=EVERYWHERE)
def size_that_turns_out_to_be_inferred(tf, w, x):
    return tf.shape(tf.reshape(w(0, 4), [tf.size(x) - 1, 4 // tf.maximum(tf.size(x) - 1, 1)]))


@case([(300,)], [(3,)], x=[None], checks=EVERYWHERE)
def size_that_wraps_in_a_narrow_type(tf, w, x):
    return tf.ones(tf.cast(tf.cast(tf.size(x), tf.uint8), tf.int32)[None])


@case([2**31 - 1], [-(2**31)], [3], n=NUMBER, checks=EVERYWHERE)
def limit_at_the_end_of_int32(tf, w, n):
    return tf.while_loop(lambda i, s: i <= n, lambda i, s: (i + 2, s * 0.5 + 1), (0, 0.0), maximum_iterations=9)[1]


@case([2**31 - 1], [-(2**31)], [3], n=NUMBER, checks=EVERYWHERE)
def count_down_to_the_end_of_int32(tf, w, n):
    return tf.while_loop(lambda i, s: i > n, lambda i, s: (i - 3, s * 0.5 + 1), (7, 0.0), maximum_iterations=9)[1]


@case([(1, 0, 2)], [(1, 4, 2)], x=[1, None, 2])
def window_that_fits_only_if_the_loop_runs(tf, w, x):
    def step(i, y):
        return i + 1, tf.tanh(tf.nn.conv1d(y, w(0, 3, 2, 2), 1, "SAME"))

    return tf.while_loop(lambda i, y: i < tf.shape(x)[1] // 2, step, (0, x))[1]


@case([2**40 + 3], [-(2**35)], [3], n=WIDE, checks=WITH_ALL_TYPES)
def index_from_a_wide_number(tf, w, n):
    return w(0, 5, 2)[n % 5] + w(1, 5, 2)[n // 2**38 % 5] + w(2, 5, 2)[tf.cast(n % 5, tf.int32)]


@case([2**40 + 3], [2**32], [3], n=WIDE, checks=["tflite", "padded"])
def size_from_a_wide_number(tf, w, n):
    return tf.expand_dims(tf.ones([n % 5]), 0)


@case([2**63 - 1], [2**32], [3], n=WIDE, checks=["tflite", "padded"])
def slice_up_to_a_wide_number(tf, w, n):
    return tf.concat([w(0, 5)[:n], w(0, 5)[:n, None][:, 0]], 0)


@case([200], [3], n=("uint8", []), checks=WITH_ALL_TYPES)
def index_that_wraps_in_a_narrow_type(tf, w, n):
    return w(0, 7)[tf.cast(n + 100, tf.int32) % 7]


@case([2**31 - 1], [-(2**31)], [3], n=NUMBER, checks=EVERYWHERE)
def index_from_a_generator(tf, w, n):
    return w(0, 7)[(n * 1103515245 * 12347 + 12345) % 7] + w(1, 7)[n * 65536 // 65536 % 7]


@case([2**31 - 1], [3], n=NUMBER, checks=WITH_ALL_TYPES)
def index_from_a_generator_in_int64(tf, w, n):
    return w(0, 7)[(tf.cast(n, tf.int64) * 48271) % 7]


@case([(3,)], [(9,)], x=[None], checks=EVERYWHERE)
def index_from_a_size_in_int64(tf, w, x):
    return w(0, 7)[tf.size(x, tf.int64) * 2654435761 % 7]


@case([(3,)], [(9,)], x=[None], checks=EVERYWHERE)
def hash_of_the_step(tf, w, x):
    def step(i, y):
        return i + 1, y + w(0, 7)[i * 1103515245 % 7] + w(1, 7)[tf.cast(i, tf.int64) * 1103515245 % 7]

    return tf.while_loop(lambda i, y: i < tf.size(x), step, (0, 0.0))[1]


@case([(2,), (3,)], x=[None], y=[3], checks=["tflite", "padded"])
def growing_value_that_is_only_measured(tf, w, x, y):
    def step(i, y):
        return i + 1, tf.concat([y, y[:1]], 0)

    shapes = tf.TensorShape([]), tf.TensorShape([None])
    return tf.size(tf.while_loop(lambda i, y: i < tf.size(x), step, (0, y), shapes)[1])


@case([(0, 4, 5, 2)], [(2, 4, 5, 2)], x=[None, 4, 5, 2])
def batch_that_is_empty_only_if_the_loop_does_not_run(tf, w, x):
    def step(i, y):
        return i + 1, tf.tanh(tf.nn.depthwise_conv2d(y, w(0, 2, 2, 2, 1), [1] * 4, "SAME"))

    return tf.while_loop(lambda i, y: i < tf.shape(x)[0], step, (0, x))[1]


@case([(2,)], x=[2], checks=["padded"])
def loops_that_xla_would_miscount(tf, w, x):
    def repeat(first, test, step):
        return tf.while_loop(lambda i, y: test(i), lambda i, y: (i + step, y * 2), (tf.constant(first, tf.int64), x))[1]

    return tf.stack(
        [
            repeat(0, lambda i: i < 1, 3),
            repeat(1, lambda i: i <= 0, 3),
            repeat(0, lambda i: tf.greater(tf.ones_like(i), i), 2),
        ]
    )


@case([2_000_000_000], [0], n=NUMBER, checks=EVERYWHERE)
def distance_that_exceeds_int32(tf, w, n):
    return tf.while_loop(lambda i, y: i < n, lambda i, y: (i + 16_000_000, tf.sin(y)), (-400_000_000, 1.0))[1]


@case([2**32 + 1], [1], n=WIDE)
def one_hot_of_a_wide_number(tf, w, n):
    return tf.one_hot(tf.stack([n, n - 1]), 3)


@case([(2,)], x=[2])
def count_that_unrolling_shows_to_be_zero(tf, w, x):
    def step(i, rows):
        return i + 1, tf.cond(i > 0, lambda: rows.write(rows.size(), x), lambda: rows)

    rows = tf.while_loop(lambda i, _: i < 1, step, (0, tf.TensorArray(tf.float32, 0, True, element_shape=[2])))[1]
    return tf.foldl(lambda total, row: tf.tanh(total + row), rows.stack(), x)


@case([(1, 2)], [(4, 2)], [(0, 2)], x=[None, 2], checks=["tflite", "padded"])
def slice_that_ends_at_zero(tf, w, x):
    return tf.concat([x[-2:0] * 2, tf.boolean_mask(x, x[:, 0] < 9)[-2:0] * 3, x[:1]], 0)


@case([(3,)], [(200,)], [(300,)], x=[None], checks=EVERYWHERE)
def multiple_of_a_size_that_wraps_around(tf, w, x):
    large = tf.size(x) * 16_000_000
    return tf.stack([large // 16_000_000, large % 1000, tf.maximum(large, 0), tf.cast(large >= 0, tf.int32)])


@case([(3,)], [(200,)], x=[None], checks=["tflite", "passes", "stablehlo"])
def bounds_that_wrap_around(tf, w, x):
    large = tf.size(x) * 16_000_000
    steps = tf.while_loop(lambda i, y: i < tf.minimum(large, 3), lambda i, y: (i + 1, tf.sin(y)), (0, 1.0))[1]
    return tf.reduce_sum(x[:large]) + steps + tf.cast(tf.cast(large, tf.int64) // 2**28, tf.float32)


@case([(3,)], [(50_000,)], x=[None], checks=EVERYWHERE)
def square_of_a_size_that_wraps_around(tf, w, x):
    return tf.size(x) * tf.size(x) // tf.size(x)


@case([(1, 3, 2), False], x=[1, None, 2], p=("bool", []), checks=["padded"])
def window_that_does_not_fit_in_a_branch_not_taken(tf, w, x, p):
    def convolve():
        return tf.minimum(tf.compat.v1.nn.convolution(x, w(0, 3, 2, 2), "VALID", dilation_rate=[2]), 6.0)

    return tf.reduce_sum(tf.cond(p, convolve, lambda: x))


@case([(0, 3)], [(4, 3)], [(0, 3)], x=[None, 3])
def invariant_layers_of_a_loop_that_does_not_run(tf, w, x):
    def step(row):
        return row + tf.nn.softmax(x, 0)[0] + tf.matmul(x[None], x[None], transpose_a=True)[0, 0]

    return tf.map_fn(step, x)


@case([(3, 4), 1], [(3, 4), 3], x=[3, 4], n=NUMBER)
def product_with_a_size_that_nothing_proves_positive(tf, w, x, n):
    return tf.matmul(tf.pad(x, [[1, n % 3], [0, 0]]), x, transpose_b=True)


@case(
    *([(1, 2), (n, 1, 3), (n, 3)] for n in (7, 7, 4)),
    checks=["iree"],
    h=[None, 2],
    rows=[None, None, 3],
    table=[None, 3],
)
def list_with_three_open_sizes(tf, w, h, rows, table):
    def step(i, y, seen):
        column = tf.gather(y, i, axis=1)
        mean = tf.reduce_sum(column, 0) / tf.cast(tf.size(column) + 1, tf.float32)
        y = tf.ensure_shape(tf.tanh(mean + 0.5 * y), rows.shape)
        return i + 1, y, seen.write(seen.size(), mean + 0.5 * y)

    seen = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=rows.shape)
    _, _, seen = tf.while_loop(lambda i, *_: i < tf.shape(h)[0], step, (0, rows * 2, seen))
    return tf.reshape(seen.stack(), [seen.size(), tf.shape(table)[0], tf.shape(h)[0], 3])


@case([(3, 2), (3, 1, 4)], checks=["iree"], h=[None, 2], x=[None, 1, 4])
def two_slices_at_computed_places(tf, w, h, x):
    def step(i, rows, state):
        return i + 1, rows.write(3 - i, tf.gather(x, i, axis=2) + x[:, :, 3 - i] + state), tf.tanh(state) + state

    first = 0, tf.TensorArray(tf.float32, 6, element_shape=[None, 1]), tf.zeros([tf.shape(h)[0], 1])
    return tf.while_loop(lambda i, *_: tf.not_equal(i, 4), step, first)[1].stack()


@pytest.mark.parametrize("name", CASES)
def test_case(tmp_path, name):
    given, checks = CASES[name]
    made = Case(given, tmp_path)
    assert len(made.calls) == len(given["CALLS"])
    for check in checks:
        before = made.compared
        CHECKS[check].run(made)
        assert made.compared > before, check


@pytest.mark.parametrize("name", ["index_from_a_wide_number", "index_that_wraps_in_a_narrow_type"])
def test_a_type_that_micro_lacks_is_refused(tmp_path, name):
    with pytest.raises(atoll.Refusal, match=r"TFLite Micro has no (int64|uint8) kernel"):
        CHECKS["micro"].run(Case(CASES[name][0], tmp_path))


def test_a_value_that_grows_is_refused_by_xla_with_open_shapes(tmp_path):
    with pytest.raises(atoll.Refusal, match="--input-shape"):
        CHECKS["stablehlo"].run(Case(CASES["growing_value_that_is_only_measured"][0], tmp_path))


def test_a_result_without_elements_is_refused_for_micro(tmp_path):
    given = {"INPUTS": {"x": ("float32", [None, 3])}, "CALLS": [{"x": (0, 3)}]}
    with pytest.raises(atoll.Refusal, match="no elements"):
        CHECKS["micro"].run(Case(given | {"program": lambda tf, w, x: {"y": x, "z": x}}, tmp_path))
