"""TensorFlow 1 graphs with TensorArrays and stacks give its answers: as they are, as tensors, and on LiteRT."""

import pytest
import tensorflow as tf

from atoll import convert
from atoll.ir import Refusal
from tests.support.oracles import assert_converts, compiled, normal

WEIGHTS = normal(3, 3) / 2
v1 = tf.compat.v1


@pytest.fixture(autouse=True)
def old_control_flow():
    v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()


def export(path, function, shape, calls):
    """Writes the graph of `function(x)`. Gives what `assert_converts` takes."""
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, shape, "x")
        outputs = {f"y{index}": tf.identity(y, f"y{index}") for index, y in enumerate(function(x))}
        answers = [session.run(outputs, {x: normal(*call)}) for call in calls]
    path.write_bytes(graph.as_graph_def().SerializeToString())
    return path, [{"x": normal(*call)} for call in calls], answers, {"inputs": ["x"], "outputs": list(outputs)}


def with_gradient(y, x):
    return y, tf.convert_to_tensor(tf.gradients(tf.square(y), x)[0])


def recurrence(x):
    return tf.scan(lambda h, row: tf.tanh(h @ WEIGHTS + row), x, tf.zeros_like(x[0]))


def stacked_scans(x):
    return [recurrence(recurrence(x))]


def gradient_of_scans(x):
    return with_gradient(recurrence(recurrence(x)), x)


def growing_array(x):
    def step(i, array):
        return i + 1, array.write(i, x[i, : i + 1])

    array = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False, clear_after_read=False)
    _, array = tf.while_loop(lambda i, _: i < tf.shape(x)[0], step, [0, array])
    return [*with_gradient(array.concat(), x), array.size()]


def repeated_reads_add_their_gradients(x):
    array = tf.TensorArray(tf.float32, tf.shape(x)[0], clear_after_read=False).unstack(x)
    return with_gradient(array.read(0) * array.read(0) + tf.reduce_sum(array.gather([0, 0]), 0) * array.read(0), x)


def two_gradients_of_one_array(x):
    y = tf.map_fn(tf.sin, x)
    return tf.gradients(y * y, x)[0], tf.gradients(tf.exp(y), x)[0]


def split_and_scatter(x):
    count = tf.shape(x)[0]
    pieces = tf.TensorArray(tf.float32, 2, infer_shape=False).split(x, [1, count - 1])
    mirrored = tf.TensorArray(tf.float32, count).scatter(tf.range(count)[::-1], x)
    return with_gradient(mirrored.stack() * pieces.read(0), x)


def gradient_of_nested_loops(x):
    def inner(i, h):
        return i + 1, tf.while_loop(lambda j, _: j < i, lambda j, h: (j + 1, tf.sin(h) * x), [0, h + x])[1]

    return with_gradient(tf.while_loop(lambda i, _: i < 3, inner, [0, x])[1], x)


def gradient_of_a_conditional_in_a_loop(x):
    def step(i, h):
        return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: tf.tanh(h) * h, lambda: tf.sin(h) * x)

    return with_gradient(tf.while_loop(lambda i, _: i < 3, step, [0, x])[1], x)


def nested_maps(x):
    return [tf.map_fn(lambda rows: tf.map_fn(tf.cumsum, rows), x)]


def gradient_of_nested_maps(x):
    return with_gradient(tf.map_fn(lambda rows: tf.map_fn(tf.sin, rows), x), x)


@pytest.mark.parametrize("shape", [(3, 4, 3), (None, None, 3)], ids=["fixed", "open"])
@pytest.mark.parametrize(
    "function",
    [
        stacked_scans,
        gradient_of_scans,
        growing_array,
        repeated_reads_add_their_gradients,
        two_gradients_of_one_array,
        split_and_scatter,
        gradient_of_nested_loops,
        gradient_of_a_conditional_in_a_loop,
        nested_maps,
    ],
)
def test_gives_tensorflows_answers(function, shape, tmp_path):
    calls = [(3, 4, 3), (2, 2, 3)] if None in shape else [shape]
    assert_converts(*export(tmp_path / "graph.pb", function, shape, calls))


def test_a_recurrence_leaves_no_padding_or_scatter(tmp_path):
    path, _, _, selection = export(tmp_path / "graph.pb", stacked_scans, (None, None, 3), [])
    assert not list(compiled(path, **selection).walk("tf.PadV2", "tf.ScatterNd", "tf.Range"))


def test_an_array_for_each_step_of_a_gradient_is_refused(tmp_path):
    path, _, _, selection = export(tmp_path / "graph.pb", gradient_of_nested_maps, (2, 2, 3), [])
    with pytest.raises(Refusal, match="handle of a TensorArray"):
        convert(path, tmp_path / "graph.tflite", **selection)
