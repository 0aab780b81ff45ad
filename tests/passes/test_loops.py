"""The loop optimiser gives TensorFlow's answers, and leaves in a loop only what has to be there."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from atoll import pipeline
from atoll.dialects import control
from atoll.passes.loops import unroll_loops
from atoll.runtime.interpreter import Interpreter
from tests.support.oracles import assert_answers, assert_converts, compiled, normal, save, tensorflow_answers

INT = tf.TensorSpec([], tf.int32)
W, U, V = normal(6, 8) / 3, normal(8, 8) / 3, normal(8, 5) / 3


def in_loops(path):
    """The ops on floats that the optimised loops still run, without the dialect."""
    loops = compiled(path).walk(control.WHILE)
    return [
        op.name.removeprefix("tf.")
        for loop in loops
        for op in loop.body.ops[:-1]
        if op.operands and op.results[0].dtype.is_float
    ]


def recurrence(x, reverse=False):
    return tf.scan(lambda h, row: tf.tanh(row @ W + h @ U + 0.5), x, tf.zeros([tf.shape(x)[1], 8]), reverse=reverse)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("shape", [(7, 2, 6), (None, 2, 6), (None, None, 6), (1301, 2, 6)])
def test_only_the_recurrent_product_stays(tmp_path, shape, reverse):
    path = save(tmp_path, lambda x: {"y": recurrence(x, reverse)}, x=shape)
    lengths = [shape[0]] if shape[0] else [1, 8, 13, 2100, 3]
    assert_converts(path, [{"x": normal(steps, 2, 6)} for steps in lengths])
    assert in_loops(path) == ["GatherV2", "BatchMatMulV2", "AddV2", "Tanh", "Reshape", "XlaDynamicUpdateSlice"]


def counted(x, step, rows):
    """Runs `step(h, row) -> (h, output)` over the rows of x, and stacks the outputs."""

    def body(i, h, outputs):
        h, output = step(h, x[i])
        return i + 1, h, outputs.write(i, output)

    count = tf.shape(x)[0]
    start = 0, tf.zeros([2, 8]), tf.TensorArray(tf.float32, count, element_shape=rows)
    _, h, outputs = tf.while_loop(lambda i, *_: i < count, body, start)
    return {"h": h, "y": outputs.stack()}


def test_what_feeds_only_the_output_moves_behind_and_no_steps_will_do(tmp_path):
    def step(h, row):
        h = tf.tanh(row @ W + h @ U)
        return h, tf.nn.softmax(h @ V)

    path = save(tmp_path, lambda x: counted(x, step, [2, 5]), x=[None, 2, 6])
    assert_converts(path, [{"x": normal(steps, 2, 6)} for steps in (5, 0, 40)])
    assert in_loops(path).count("BatchMatMulV2") == 1
    assert "Softmax" not in in_loops(path)


def test_a_product_with_joined_input_and_state_is_parted(tmp_path):
    def step(h, row):
        h = tf.tanh(tf.concat([row, h], 1) @ np.vstack([W, U]))
        return h, h

    path = save(tmp_path, lambda x: counted(x, step, [2, 8]), x=[9, 2, 6])
    assert_converts(path, [{"x": normal(9, 2, 6)}])
    assert "ConcatV2" not in in_loops(path)


def test_products_and_gates_of_one_operand_merge(tmp_path):
    def step(h, row):
        keep, write = tf.split(row @ np.hstack([W, -W]) + h @ np.hstack([U.T, U]), 2, 1)
        h = tf.sigmoid(keep) * h + tf.sigmoid(write) * tf.tanh(tf.matmul(h, 2 * U, transpose_b=True) + 1)
        return h, h

    path = save(tmp_path, lambda x: counted(x, step, [2, 8]), x=[9, 2, 6])
    assert_converts(path, [{"x": normal(9, 2, 6)}])
    assert (in_loops(path).count("BatchMatMulV2"), in_loops(path).count("Sigmoid")) == (1, 1)


STEPS = {
    "dense": lambda row: tf.nn.log_softmax(tf.nn.relu(row @ W) @ V),
    "matrix on the left": lambda row: W.T @ tf.transpose(row),
    "product of rows": lambda row: tf.matmul(row, row, transpose_b=True),
    "reductions": lambda row: row / tf.reduce_max(row, 0) + tf.reduce_sum(row) + tf.cumsum(row, -1),
    "positions": lambda row: tf.one_hot(tf.argmax(row, 1), 6) + tf.gather(row, tf.argmin(row[0]), axis=1)[:, None],
    "lookup": lambda row: tf.gather(W, tf.argmax(row, 1), axis=1) + tf.math.top_k(row, 4).values[0],
    "slices": lambda row: tf.concat([row[::2, 1:], row[1:3, ::-1], tf.pad(row[:2], [[0, 0], [1, 0]])], -1),
    "stacks": lambda row: tf.stack(tf.unstack(row, axis=-1)[::-1] + tf.unstack(tf.tile(row[:, :1], [1, 2]), axis=1), 1),
    "broadcast": lambda row: tf.concat([tf.broadcast_to(row[0], [3, 6]), W.T], 0),
    "images": lambda row: tf.nn.max_pool2d(
        tf.nn.conv2d(row[None, ..., None], normal(2, 2, 1, 3), 1, "SAME"), 2, 2, "VALID"
    ),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_loop_that_carries_nothing_goes(tmp_path, name):
    path = save(tmp_path, lambda x: {"y": tf.map_fn(STEPS[name], x)}, x=[None, 4, 6])
    assert_converts(path, [{"x": normal(steps, 4, 6)} for steps in (1, 4)])
    assert not in_loops(path)


def test_nested_maps_go(tmp_path):
    path = save(tmp_path, lambda x: {"y": tf.map_fn(lambda m: tf.map_fn(tf.nn.softmax, m), x)}, x=[3, 4, 6])
    assert_converts(path, [{"x": normal(3, 4, 6)}])
    assert not in_loops(path)


def test_a_map_that_saves_memory_stays(tmp_path):
    path = save(tmp_path, lambda x: {"y": tf.map_fn(lambda row: tf.reduce_min(tf.abs(x - row + 1)), x)}, x=[None, 6])
    assert_converts(path, [{"x": normal(5, 6)}])
    assert "Min" in in_loops(path)


def test_only_the_last_row_is_kept(tmp_path):
    path = save(tmp_path, lambda x: {"y": recurrence(x)[-1]}, x=[None, 2, 6])
    assert_converts(path, [{"x": normal(steps, 2, 6)} for steps in (1, 11)])
    assert "XlaDynamicUpdateSlice" not in in_loops(path)


def test_what_may_fail_stays_in_a_loop_that_may_not_run(tmp_path):
    def function(x, count, index):
        def body(i, total):
            return i + 1, total * 0.5 + tf.gather(x, index) + tf.cast(7 // index, tf.float32) + tf.exp(x[0])

        return {"y": tf.while_loop(lambda i, _: i < count, body, (0, 1.0))[1]}

    path = save(tmp_path, function, x=[4], count=INT, index=INT)
    plans = [(3, 2), (0, 99), (0, 0), (-5, 99), (-(2**31), 99)]
    assert_converts(path, [{"x": normal(4), "count": np.int32(n), "index": np.int32(i)} for n, i in plans])
    assert {"GatherV2", "Cast"} <= set(in_loops(path))


def test_invariants_leave_a_loop_that_may_end_early(tmp_path):
    def function(x):
        def body(i, h):
            return i + 1, h * tf.sigmoid(x @ W)

        i, h = tf.while_loop(lambda i, h: (i < 30) & (tf.reduce_max(h) > 0.01), body, (0, tf.ones([2, 8])))
        return {"steps": i, "h": h}

    path = save(tmp_path, function, x=[2, 6])
    assert_converts(path, [{"x": normal(2, 6)}, {"x": 9 * normal(2, 6)}])
    assert sorted(in_loops(path)) == ["Mul"]


@pytest.mark.parametrize(
    ("test", "step"), [(tf.less, 1), (tf.less, 3), (tf.less_equal, 2), (tf.greater, -1), (tf.greater_equal, -4)]
)
def test_counters_of_any_kind(tmp_path, test, step):
    def function(start, limit):
        def body(i, twice, total):
            return i + step, twice + 2, total * 3 % 1001 + i * twice

        return dict(zip("abc", tf.while_loop(lambda i, *_: test(i, limit), body, (start, 5, 0)), strict=True))

    path = save(tmp_path, function, start=INT, limit=INT)
    bounds = [(0, 0), (2, 11), (11, 2), (-7, 5), (5, -7), (3, 4)]
    assert_converts(path, [{"start": np.int32(a), "limit": np.int32(b)} for a, b in bounds])
    assert [len(loop.results) for loop in compiled(path).walk(control.WHILE)] == [2]


def test_a_write_that_is_clamped_is_not_taken_for_an_output(tmp_path):
    def function(x):
        def body(i, rows):
            return i + 1, xla.dynamic_update_slice(rows, x[i][None], [i + 2, 0])

        return {"y": tf.while_loop(lambda i, _: i < 4, body, (0, tf.ones([4, 6])))[1]}

    x = normal(4, 6)
    path = save(tmp_path, function, x=[4, 6])
    assert_converts(path, [{"x": x}], [{"y": np.vstack([np.ones([2, 6], np.float32), x[0], x[3]])}])


def test_long_outputs_are_filled_in_blocks(tmp_path):
    path = save(tmp_path, lambda x: {"y": recurrence(x)}, x=[5000, 2, 6])
    module = compiled(path, [*pipeline.INLINED, *pipeline.TO_CORE, unroll_loops])
    calls = [{"x": normal(5000, 2, 6)}]
    assert_answers(Interpreter(module), calls, tensorflow_answers(path, calls))
    writes = [op.operands[:2] for op in module.walk("tf.XlaDynamicUpdateSlice")]
    assert len(writes) > 1
    assert all(buffer.shape[0] <= 32 * rows.shape[0] for buffer, rows in writes)
