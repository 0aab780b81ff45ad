"""Models with lists give TensorFlow's answers: as they are, as tensors, and on LiteRT."""

import numpy as np
import pytest
import tensorflow as tf

from atoll import convert
from atoll.ir import Refusal
from tests.support.oracles import assert_converts, compiled, normal, save

COUNT = tf.TensorSpec([], tf.int32)
WEIGHTS = normal(3, 3) / 2
MODELS = {}


def model(*calls, **specs):
    """Registers a function with the specs of its inputs. In a call, a tuple is the shape of a random input."""

    def register(function):
        arrays = [[normal(*x) if isinstance(x, tuple) else np.int32(x) for x in call] for call in calls]
        MODELS[function.__name__] = function, specs, [dict(zip(specs, call, strict=True)) for call in arrays]
        return function

    return register


def loop(count, body, *state, **options):
    """`for i in range(count): state = body(i, *state)`"""
    return tf.while_loop(lambda i, *_: i < count, lambda i, *s: [i + 1, *body(i, *s)], [0, *state], **options)[1:]


def gradient(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.reduce_sum(tf.square(function(x)))
    return y, tf.convert_to_tensor(tape.gradient(y, x))


def recurrence(x):
    return tf.scan(lambda h, row: tf.tanh(h @ WEIGHTS + row), x, tf.zeros_like(x[0]))


@model([(4, 2, 3)], [(1, 5, 3)], x=[None, None, 3])
def stacked_scans(x):
    return recurrence(recurrence(x))


@model([(4, 3)], [(0, 3)], [(1, 3)], x=[None, 3])
def map_over_no_rows(x):
    outputs = (tf.float32, tf.int64, tf.bool)
    return tf.map_fn(lambda row: (row * 2, tf.argmax(row), row > 0), x, fn_output_signature=outputs)


@model([(3,), 4], [(3,), 0], [(3,), -2], x=[3], n=COUNT)
def grows_with_each_step(x, n):
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[3])
    (array,) = loop(n, lambda i, array: [array.write(i, x * tf.cast(i, tf.float32))], array)
    return array.stack(), array.size()


@model([(3,), 3], [(3,), 0], x=[3], n=COUNT)
def grows_with_gaps(x, n):
    array = tf.TensorArray(tf.float32, 1, dynamic_size=True, element_shape=[3])
    (array,) = loop(n, lambda i, array: [array.write(2 * i + 1, x * tf.cast(array.size(), tf.float32))], array)
    return array.stack()


@model([(7, 3)], [(0, 3)], [(2, 3)], x=[None, 3])
def keeps_some_rows(x):
    def step(i, kept):
        return [tf.cond(x[i, 0] > 0, lambda: kept.write(kept.size(), x[i]), lambda: kept)]

    (kept,) = loop(tf.shape(x)[0], step, tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[3]))
    return kept.stack()


@model([(5, 3), 4], [(5, 3), 1], [(5, 3), 0], x=[5, 3], n=COUNT)
def elements_of_differing_length(x, n):
    array = tf.TensorArray(tf.float32, n, infer_shape=False, element_shape=[None, 3])
    (array,) = loop(n, lambda i, array: [array.write(i, x[: (i * 3) % 5])], array)
    return array.concat()


@model([(4, 4), 0], [(4, 4), 1], [(4, 4), 2], x=[4, 4], n=COUNT)
def overwritten_by_a_smaller_element(x, n):
    array = tf.TensorArray(tf.float32, 3, infer_shape=False).write(0, x).write(1, x[:1, :3]).write(2, x[:3, :2])
    array = array.write(0, x[:2, :2])
    return array.read(n), array.write(1, x[2:, 2:]).write(2, x[2:, :2]).stack()


@model([(4, 3), 2], [(4, 3), 4], x=[4, 3], n=COUNT)
def shape_known_only_in_the_loop(x, n):
    def step(i, array):
        return [array.write(2 * i, tf.boolean_mask(x, tf.range(4) < n) + tf.cast(i, tf.float32))]

    return loop(2, step, tf.TensorArray(tf.float32, 4))[0].stack()


@model([(6, 2), [1, 0, 5]], [(6, 2), [2, 2, 2]], x=[None, 2], lengths=tf.TensorSpec([3], tf.int32))
def split_into_pieces(x, lengths):
    def pieces(x):
        array = tf.TensorArray(tf.float32, 3, infer_shape=False).split(x, lengths)
        return tf.concat([array.read(2) * 3, array.concat()], 0)

    return pieces(x), *gradient(pieces, x)


@model([(3, 2), [4, 0, 2]], [(1, 2), [1]], x=[None, 2], places=tf.TensorSpec([None], tf.int32))
def scatter_and_gather(x, places):
    array = tf.TensorArray(tf.float32, 4, dynamic_size=True, element_shape=[2]).scatter(places, x)
    return array.stack(), array.gather(places[::-1]), array.size()


@model([(2,), 5], [(2,), 2], x=[2], n=COUNT)
def reads_what_it_wrote(x, n):
    array = tf.TensorArray(tf.float32, n, clear_after_read=False).write(0, x).write(1, x * x)
    return loop(n - 2, lambda i, array: [array.write(i + 2, array.read(i) + array.read(i + 1))], array)[0].stack()


@model([(3,), 3], x=[3], n=COUNT)
def rank_follows_from_earlier_elements(x, n):
    def step(i, array):
        return [array.write(i, tf.cond(i > 0, lambda: array.read(i - 1) * 2, lambda: x))]

    return loop(n, step, tf.TensorArray(tf.float32, n, infer_shape=False, clear_after_read=False))[0].stack()


@model([(3,), 3], [(3,), 0], x=[3], n=COUNT)
def attends_to_its_history(x, n):
    history = tf.TensorArray(tf.float32, 0, dynamic_size=True, clear_after_read=False).write(0, x)
    return loop(n, lambda i, past: [past.write(i + 1, tf.reduce_mean(tf.sin(past.stack()), 0))], history)[0].stack()


@model([(2, 3, 4)], [(3, 1, 2)], x=[None, None, None])
def nested_maps(x):
    return tf.map_fn(lambda rows: tf.map_fn(lambda row: tf.cumsum(row)[::-1], rows), x)


@model([(4, 2, 3)], x=[4, 2, 3])
def gradient_of_a_scan(x):
    return gradient(recurrence, x)


@model([(4, 2, 3)], [(1, 3, 3)], x=[None, None, 3])
def gradient_of_open_scans(x):
    return gradient(stacked_scans, x)


@model([(2, 3), 3], [(2, 3), 0], x=[2, 3], n=COUNT)
def gradient_of_a_counted_loop(x, n):
    return gradient(lambda x: loop(n, lambda i, h: [tf.tanh(h @ WEIGHTS) + x], x)[0], x)


@model([(3,)], x=[3])
def gradient_of_a_loop_that_ends_on_its_data(x):
    return gradient(lambda x: tf.while_loop(lambda h: tf.norm(h) < 20, lambda h: [h * 1.5 + tf.sin(h)], [x])[0], x)


@model([(2, 3), 3], [(2, 3), 1], [(2, 3), 0], x=[2, 3], n=COUNT)
def gradient_of_nested_loops(x, n):
    def outer(i, h):
        return loop(i, lambda j, h: [tf.tanh(h @ WEIGHTS) * x], h + x)

    return gradient(lambda x: loop(n, outer, x)[0], x)


@model([(2, 3, 3)], [(3, 1, 3)], x=[None, None, 3])
def gradient_of_nested_maps(x):
    return gradient(lambda x: tf.map_fn(lambda rows: tf.map_fn(lambda row: tf.sin(row) * row, rows), x), x)


@model([(2, 3), 1], [(4, 3), 0], x=[None, 3], n=COUNT)
def gradient_of_a_conditional(x, n):
    return gradient(lambda x: tf.cond(n > 0, lambda: tf.tanh(x @ WEIGHTS) * x, lambda: tf.exp(x[:1] * 2) * x), x)


@model([(2, 3), 0], [(2, 3), 1], [(2, 3), 7], x=[2, 3], n=COUNT)
def gradient_of_a_switch_with_a_loop(x, n):
    def choose(x):
        repeated = lambda: loop(3, lambda i, h: [tf.sin(h) * x], x)[0]  # noqa: E731
        return tf.switch_case(n, [repeated, lambda: tf.exp(x * x), lambda: x])

    return gradient(choose, x)


@model([(4, 2, 3), 1], [(2, 2, 3), 0], x=[None, 2, 3], n=COUNT)
def gradient_of_loops_in_both_branches(x, n):
    return gradient(lambda x: tf.cond(n > 0, lambda: recurrence(x), lambda: tf.map_fn(tf.sin, x)), x)


@model([(2, 3), 4], [(1, 3), 1], x=[None, 3], n=COUNT)
def gradient_of_a_conditional_in_a_loop(x, n):
    def step(i, h):
        return [tf.cond(i % 2 == 0, lambda: tf.tanh(h @ WEIGHTS) * h, lambda: tf.sin(h + h) * x)]

    return gradient(lambda x: loop(n, step, x)[0], x)


@model([(2,), 3], [(2,), 0], x=[2], n=COUNT)
def gradient_of_a_value_that_grows(x, n):
    def double(x):
        shapes = [tf.TensorShape([]), tf.TensorShape([None])]
        return loop(n, lambda i, h: [tf.concat([tf.sin(h), h * h], 0)], x, shape_invariants=shapes)[0]

    return gradient(double, x)


@model([(3,), 3], x=[3], n=COUNT)
def second_derivative_of_a_loop(x, n):
    return gradient(lambda x: gradient(lambda x: loop(n, lambda i, h: [tf.sin(h) * x], x)[0], x)[1], x)


@model([(3,), 1], [(3,), 0], x=[3], n=COUNT)
def second_derivative_of_a_conditional(x, n):
    def choose(x):
        return tf.cond(n > 0, lambda: tf.sin(x * x) * x, lambda: tf.exp(x / 2) * x)

    return gradient(lambda x: gradient(choose, x)[1], x)


@pytest.mark.parametrize("name", MODELS)
def test_gives_tensorflows_answers(name, tmp_path):
    function, specs, calls = MODELS[name]
    assert_converts(save(tmp_path / "model", function, **specs), calls)


@pytest.mark.parametrize("name", ["grows_with_each_step", "gradient_of_a_counted_loop", "gradient_of_open_scans"])
def test_counted_loops_fill_a_buffer_that_never_grows(name, tmp_path):
    function, specs, _ = MODELS[name]
    module = compiled(save(tmp_path / "model", function, **specs))
    assert not list(module.walk("tf.PadV2"))
    assert not [op for op in module.walk("tf.ConcatV2") if op.result.dtype.is_float]


def test_elements_of_differing_rank_are_refused(tmp_path):
    def mixed(x, n):
        return tf.TensorArray(tf.float32, 2, infer_shape=False).write(0, x).write(1, x[0]).read(n)

    with pytest.raises(Refusal, match="rank of the list's elements is unknown, or differs"):
        convert(save(tmp_path / "model", mixed, x=[2, 3], n=COUNT), tmp_path / "model.tflite")


def test_a_list_as_an_output_is_refused(tmp_path):
    def unstack(x):
        return tf.raw_ops.TensorListFromTensor(tensor=x, element_shape=[3])

    with pytest.raises(Refusal, match="the list is an input, an output or a variable"):
        convert(save(tmp_path / "model", unstack, x=[2, 3]), tmp_path / "model.tflite")
