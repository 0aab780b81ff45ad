"""Training steps change their variables as TensorFlow's do."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from atoll.ops.table import TABLE
from tests.support.oracles import assert_converts, normal, save

FUSED = sorted(name for op in TABLE if "Apply" in (name := op.removeprefix("tf.")) and hasattr(tf.raw_ops, name))
FLAGS = ("use_nesterov", "update_slots", "multiply_linear_by_lr")


def fused_step(name, flip):
    """Variables for an op, and a function that runs it on them. `flip` turns its flags from their defaults."""
    definition = op_def_registry.get(name)
    rng = np.random.default_rng(list(name.encode()))
    variables, operands = [], {a.name: not a.default_value.b for a in definition.attr if flip and a.name in FLAGS}
    for arg in definition.input_arg:
        if arg.type == tf.resource:
            variables.append(
                tf.Variable(rng.uniform(*((2, 3) if arg.name == "ms" else (0.1, 1)), (4, 3)), dtype="float32")
            )
            operands[arg.name] = variables[-1].handle
        else:
            operands[arg.name] = {"lr_power": -0.4, "global_step": 3}.get(arg.name, rng.uniform(0.1, 0.6))

    def step(gradient, rows):
        given = {"grad": gradient, "delta": gradient, "indices": rows}
        getattr(tf.raw_ops, name)(**{key: given.get(key, operand) for key, operand in operands.items()})
        return {f"{name}_{flip}_{index}": variable.read_value() for index, variable in enumerate(variables)}

    return variables, step


@pytest.mark.parametrize("kind", ["dense", "repeated rows", "unique rows"])
def test_fused_optimizers(tmp_path, kind):
    names = [name for name in FUSED if ("Sparse" not in name) == (kind == "dense")]
    flagged = [name for name in names if any(attr.name in FLAGS for attr in op_def_registry.get(name).attr)]
    steps = [fused_step(name, False) for name in names] + [fused_step(name, True) for name in flagged]

    def train(gradient, rows):
        if kind == "unique rows":
            rows = tf.unique(rows).y
            gradient = gradient[: tf.size(rows)]
        return {key: value for _, step in steps for key, value in step(gradient, rows).items()}

    tracked = [variables for variables, _ in steps]
    path = save(tmp_path / "m", train, tracked, gradient=[4, 3], rows=tf.TensorSpec([4], tf.int32))
    plans = [[3, 1, 3, 0], [2, 2, 2, 1]]
    assert_converts(path, [{"gradient": normal(4, 3, seed=i), "rows": np.int32(rows)} for i, rows in enumerate(plans)])


@pytest.mark.parametrize(
    ("package", "optimizer"),
    [("keras", "AdamW"), ("tf_keras", "RMSprop"), ("tf_keras", "legacy.Adam")],
)
def test_a_keras_step_with_an_embedding_batch_norm_and_a_metric(tmp_path, package, optimizer):
    keras = __import__(package)
    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential(
        [keras.Input([2], dtype="int32"), layers.Embedding(6, 3), layers.BatchNormalization(), layers.Dense(1)]
    )
    *legacy, name = optimizer.split(".")
    optimizer = getattr(keras.optimizers.legacy if legacy else keras.optimizers, name)(0.05, epsilon=0.01)
    mean = keras.metrics.Mean()

    @tf.function
    def train(ids, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(ids, training=True) - y))
        weights = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        mean.update_state(loss)
        return {"mean": mean.result(), "y": model(ids)}

    specs = {"ids": tf.TensorSpec([None, 2], tf.int32), "y": tf.TensorSpec([None, 2, 1])}
    totals = [v for v in train.get_concrete_function(**specs).variables if v.name.startswith(mean.name)]
    path = save(tmp_path / "m", train, model, optimizer, mean, totals, **specs)  # Keras 3 does not track a metric's
    rng = np.random.default_rng(0)
    assert_converts(path, [{"ids": rng.integers(0, 6, (n, 2), np.int32), "y": normal(n, 2, 1)} for n in (5, 3, 4)])
