"""The files of a StableHLO model, and `to_jax`."""

import jax
import numpy as np
import pytest
import tensorflow as tf
from jax.interpreters import mlir

from atoll import UsageError, convert, to_jax
from atoll.runtime.xla import XLA
from tests.support.oracles import assert_answers, assert_same, normal, save, tensorflow_answers

CALLS = [{"x": normal(2, 30, seed=seed)} for seed in range(3)]


@pytest.fixture(scope="module")
def tracker(tmp_path_factory):
    """Two signatures over one variable, with weights of several types, some of which are transposed views."""
    root = tf.Module()
    root.level, root.calls = tf.Variable(normal(20), name="level"), tf.Variable(0, dtype=tf.int64, name="calls")
    weights, mask, codes = normal(20, 30), normal(30, 20) > 0, np.arange(600, dtype=np.uint8).reshape(30, 20)

    @tf.function(input_signature=[tf.TensorSpec([None, 30])])
    def update(x):
        chosen = tf.where(mask, x[0, 0], tf.cast(codes + tf.cast(x[0, 1] > 0, tf.uint8), tf.float32) / 255)
        level = root.level.assign_add(tf.reduce_mean(x @ tf.transpose(weights) + x @ chosen, 0))
        return {"level": level, "calls": root.calls.assign_add(1)}

    path = tmp_path_factory.mktemp("tracker")
    peek = tf.function(lambda: {"twice": 2 * root.level}).get_concrete_function()
    tf.saved_model.save(root, str(path), {"update": update, "peek": peek})
    return path


@pytest.mark.parametrize("suffix", [".mlir", ".mlirbc"])
def test_signatures_share_the_state_beside_the_file(tracker, tmp_path, suffix):
    model = XLA(convert(tracker, tmp_path / f"m{suffix}").path)
    assert sorted(file.name for file in tmp_path.iterdir()) == [f"m{suffix}", "m.state.npz"]
    for call, expected in zip(CALLS, tensorflow_answers(tracker, CALLS, "update"), strict=True):
        assert_same(model.run(call, "update"), expected)
        assert_same(model.run({}, "peek"), {"twice": 2 * expected["level"]})


def test_one_signature_is_main_in_pure_stablehlo(tracker, tmp_path):
    convert(tracker, tmp_path / "m.mlir", signatures=["update"], input_shapes={"x": [2, 30]})
    with mlir.make_ir_context():
        module = mlir.ir.Module.parse((tmp_path / "m.mlir").read_text())
        (main,) = module.body
        args, results = (
            sorted((each.name, each.attr.value) for attrs in main.attributes[side] for each in attrs)
            for side in ("arg_attrs", "res_attrs")
        )
        assert main.name.value == "main"
        assert {op.operation.name.partition(".")[0] for op in list(main.entry_block)[:-1]} == {"stablehlo"}
    state = [("atoll.state", key) for key in sorted(np.load(tmp_path / "m.state.npz"))]
    assert len(state) == 2
    assert args == [("atoll.name", "x"), *state]
    assert results == [("atoll.name", "calls"), ("atoll.name", "level"), *state]


def test_to_jax_passes_state_through_jit_and_scan(tracker):
    function, answers = to_jax(tracker, signatures=["update"]), tensorflow_answers(tracker, CALLS, "update")
    state = function.first_state
    for call, expected in zip(CALLS, answers, strict=True):
        outputs, state = jax.jit(function)(call, state)
        assert_same(outputs, expected | {"calls": np.int32(expected["calls"])})  # JAX is set to 32 bits
    inputs = {"x": np.stack([call["x"] for call in CALLS])}
    _, outputs = jax.lax.scan(lambda state, call: function(call, state)[::-1], function.first_state, inputs)
    np.testing.assert_allclose(outputs["level"], [answer["level"] for answer in answers], 1e-4, 1e-5)


def test_to_jax_takes_any_shape_eagerly_and_under_vmap(tmp_path):
    path = save(tmp_path / "m", lambda x: {"y": tf.scan(lambda total, row: tf.tanh(total + row), x)}, x=[None, 3])
    function, calls = to_jax(path), [{"x": normal(length, 3)} for length in (4, 7)]
    answers = tensorflow_answers(path, calls)
    for call, expected in zip(calls, answers, strict=True):
        assert_same(function(call)[0], expected)
    both, _ = jax.vmap(function)({"x": np.stack([calls[0]["x"], -calls[0]["x"]])})
    assert_same(both, {"y": np.stack([answers[0]["y"], -answers[0]["y"]])})


def test_to_jax_explains_misuse(tracker):
    with pytest.raises(UsageError, match="Choose one"):
        to_jax(tracker)
    with pytest.raises(UsageError, match=r"takes the inputs \['x'\]"):
        to_jax(tracker, signatures=["update"])({"y": 1})


def test_open_shapes_are_refined_for_each_call(tmp_path):
    def serve(x, y):
        flat = tf.reshape(tf.pad(x * y, [[0, 1], [2, 0], [0, 0]]), [-1, 3])
        return {"y": tf.cumsum(flat[::-1]), "bits": tf.bitcast(x, tf.uint8)}

    path = save(tmp_path / "m", serve, x=[None, None, 3], y=[None, 3])
    calls = [{"x": normal(*x, 3), "y": normal(y, 3)} for x, y in [((2, 4), 4), ((1, 1), 5), ((3, 2), 1)]]
    assert_answers(XLA(convert(path, to="stablehlo").data), calls, tensorflow_answers(path, calls))
