"""Models that TensorFlow rewrites for a TPU, which it does without one, and their plain versions."""

from pathlib import Path

import tensorflow as tf
from tensorflow.python.compiler.xla.experimental import xla_sharding
from tensorflow.python.tpu import functional
from tensorflow.python.tpu.ops import tpu_ops

from tests.support.oracles import normal, save

v1 = tf.compat.v1
CALLS = [{"x": normal(2, 3, seed=seed)} for seed in range(3)]


def loop(x, w, outside):
    def step(i, h):
        return i + 1, tf.tanh(h @ w) + x

    return tf.while_loop(lambda i, h: (i < 6) & (tf.reduce_sum(h) < 3), step, [0, x])[1]


def outside_in_loop(x, w, outside):
    def step(i, h):
        h = outside(lambda y: tf.sin(y) * 2, h @ w)
        return i + 1, tf.cond(tf.reduce_sum(h) > 0, lambda: outside(tf.square, h), lambda: h - 1)

    return tf.while_loop(lambda i, h: i < 4, step, [0, x])[1] + 1


def update(x, w, outside):
    with tf.control_dependencies([w.assign_add(0.1 * tf.transpose(x) @ x)]):
        return x @ w.read_value()


def scan(x, w, outside):
    return tf.scan(lambda h, row: tf.tanh(tf.linalg.matvec(w, h) + row), x)


def sharded(x, w, outside):
    return (x if tf.executing_eagerly() else xla_sharding.split(x, 0, 2, use_sharding_op=True)) @ w


def total(x, w, outside):
    return v1.tpu.cross_replica_sum(x @ w)


def on_tpu(model, w):
    def computation(x):
        return model(x, w, v1.tpu.outside_compilation)

    return computation


def plain(model, x, w):
    return model(x, w, lambda function, *args: function(*args))


def rewritten(model, x, w):
    return v1.tpu.rewrite(on_tpu(model, w), [x])[0]


def with_old_control_flow(model, x, w):
    v1.disable_control_flow_v2()
    try:
        return rewritten(model, x, w)
    finally:
        v1.enable_control_flow_v2()


def replicated(model, x, w):
    """Each of two replicas takes a row."""
    rows = v1.tpu.replicate(on_tpu(model, w), [[x[:1]], [x[1:]]])
    return tf.concat([row for (row,) in rows], 0)


def partitioned(model, x, w):
    """As a model is exported for TPU serving: the core is chosen for each call."""

    def on_core(x):
        return rewritten(model, x, w)

    inner = tf.function(on_core).get_concrete_function(x)
    return functional.TPUPartitionedCall(
        [x, *inner.captured_inputs], tpu_ops.tpu_ordinal_selector(), [tf.float32], inner
    )[0]


def batched(model, x, w):
    batching = tf.nondifferentiable_batch_function(1, 8, 1000, allowed_batch_sizes=[4, 8])
    return batching(lambda x: partitioned(model, tf.ensure_shape(x, [None, 3]), w))(x)


def export(path: Path, model, wrap, version=2):
    """Saves `wrap(model, x, w)`, from a function or from a TensorFlow 1 session."""
    if version == 2:
        w = tf.Variable(normal(3, 3))

        def serve(x):  # a cluster is named after its function, which a lambda's name does not suit
            return {"y": wrap(model, x, w)}

        return save(path, serve, w, x=[2, 3])
    with tf.Graph().as_default(), v1.Session() as session:
        w = v1.get_variable("w", initializer=normal(3, 3), use_resource=True)
        session.run(w.initializer)
        x = v1.placeholder(tf.float32, [2, 3], "x")
        builder = v1.saved_model.Builder(str(path))
        saver = v1.train.Saver()
        saver.save(session, str(path / "variables" / "variables"), write_meta_graph=False, write_state=False)
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": wrap(model, x, w)})
        builder._has_saved_variables = True  # a session can no longer run the graph, once it has TPU ops
        builder.add_meta_graph(["serve", "tpu"], {"serving_default": signature}, saver=saver)
        builder.save()
    return path
