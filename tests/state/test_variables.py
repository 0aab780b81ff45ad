"""Models with variables give TensorFlow's answers, call after call."""

import numpy as np
import pytest
import tensorflow as tf

from atoll import Refusal, convert
from atoll.dialects import resources, tf_saved_model
from atoll.runtime.interpreter import Interpreter
from atoll.runtime.litert import LiteRT
from tests.support.oracles import assert_converts, assert_same, compiled, normal, save

FLAG, COUNT = tf.TensorSpec([], tf.bool), tf.TensorSpec([], tf.int32)


def variables_of(path):
    return [variable["value"].shape for variable in tf_saved_model.global_tensors(compiled(path))]


def test_only_written_variables_stay(tmp_path):
    weight, total, spare = tf.Variable(normal(5, 2)), tf.Variable(normal(2)), tf.Variable(normal(3))

    def serve(rows):
        scale = tf.cond(tf.identity(False), lambda: spare.assign_add(spare), spare.read_value)
        return {"y": total.assign_add(tf.reduce_sum(tf.gather(weight, rows), 0)) * scale[0]}

    path = save(tmp_path / "m", serve, weight, total, spare, rows=tf.TensorSpec([None], tf.int32))
    assert_converts(path, [{"rows": np.int32(rows)} for rows in ([1, 4], [0], [2, 2, 3])])
    assert variables_of(path) == [(2,)]


def test_reads_and_writes_keep_their_order_in_nested_control_flow(tmp_path):
    a, b = tf.Variable(1.0), tf.Variable(normal(3))

    def serve(n, flag):
        first, seen = a.read_value(), 0.0
        for i in tf.range(n):
            seen += a
            if flag & (i % 2 == 0):
                for _ in tf.range(i):
                    a.assign(a * 0.5 + b[0])
            else:
                tf.switch_case(i % 3, [lambda: b.assign(b + a), lambda: b.assign_sub(b / 3), b.read_value])
            seen *= a
        a.assign_add(1.0)
        return {"first": first, "seen": seen, "a": a.read_value(), "b": b.read_value()}

    path = save(tmp_path / "m", serve, a, b, n=COUNT, flag=FLAG)
    assert_converts(path, [{"n": np.int32(n), "flag": np.bool_(f)} for n, f in ((5, 1), (0, 1), (4, 0), (3, 1))])
    (function,) = tf_saved_model.signatures(compiled(path)).values()
    accesses = list(function.walk(resources.READ, resources.ASSIGN))
    assert [(op.name, op.owner) for op in accesses] == [
        (name, function) for name in (resources.READ, resources.ASSIGN) for _ in range(2)
    ]


def test_a_loop_condition_may_write(tmp_path):
    ticks = tf.Variable(0)

    def serve(n):
        (total,) = tf.while_loop(lambda _: ticks.assign_add(1) < n, lambda total: [total + ticks], [0])
        return {"total": total, "ticks": ticks.read_value()}

    assert_converts(save(tmp_path / "m", serve, ticks, n=COUNT), [{"n": np.int32(n)} for n in (4, 0, 9)])


def read(handle):
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)


@pytest.mark.parametrize("writes", [False, True])
def test_a_branch_chooses_the_variable(tmp_path, writes):
    a, b = tf.Variable(normal(2)), tf.Variable(normal(2, seed=1))

    def serve(flag, x):
        handle = tf.cond(flag, lambda: tf.identity(a.handle), lambda: tf.identity(b.handle))
        steps = [tf.raw_ops.AssignAddVariableOp(resource=handle, value=x)] if writes else []
        with tf.control_dependencies(steps):
            return {"chosen": read(handle) * x, "a": a.read_value(), "b": b.read_value()}

    path = save(tmp_path / "m", serve, a, b, flag=FLAG, x=[2])
    assert_converts(path, [{"flag": np.bool_(f), "x": normal(2, seed=7 + f)} for f in (1, 0, 0, 1)])
    assert len(variables_of(path)) == 2 * writes


@pytest.mark.parametrize("shape", [[None, 2], None])
def test_a_variable_changes_its_shape(tmp_path, shape):
    history = tf.Variable(normal(1, 2), shape=tf.TensorShape(shape))

    def serve(x):
        history.assign(tf.concat([history, x], 0)[-5:])
        return {"history": history.read_value(), "rows": tf.shape(history)[0]}

    assert_converts(save(tmp_path / "m", serve, history, x=[None, 2]), [{"x": normal(n, 2)} for n in (2, 1, 4, 1)])


def test_a_variable_starts_empty(tmp_path):
    log = tf.Variable(tf.zeros([0]), shape=[None])
    path = save(tmp_path / "m", lambda x: {"log": log.assign(tf.concat([log, x], 0))}, log, x=[None])
    assert_converts(path, [{"x": normal(n)} for n in (0, 2, 3)])


def test_a_fixed_variable_takes_a_value_of_open_shape(tmp_path):
    last, total = tf.Variable(normal(3, 2)), tf.Variable(normal(3, 2, seed=1))

    def serve(x):
        before = last + total
        last.assign(x * 2)
        total.assign(tf.where(x > 0, x, before))
        return {"before": before}

    assert_converts(
        save(tmp_path / "m", serve, last, total, x=[None, 2]), [{"x": normal(3, 2, seed=i)} for i in range(3)]
    )


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "bool"])
def test_variables_rotate(tmp_path, dtype):
    def draw(seed):
        return (normal(8, seed=seed) // 0.5).astype(dtype)

    a, b, c = (tf.Variable(draw(seed)) for seed in range(3))

    def serve(x):
        old = [variable.read_value() for variable in (a, b, c)]
        for variable, value in zip((a, b, c), (old[1], old[0], x), strict=True):
            variable.assign(value)
        return dict(zip("abc", old, strict=True))

    path = save(tmp_path / "m", serve, a, b, c, x=tf.TensorSpec([8], dtype))
    assert_converts(path, [{"x": draw(seed)} for seed in range(3, 6)])


def test_a_change_of_rank_is_refused(tmp_path):
    last = tf.Variable(0.0, shape=tf.TensorShape(None))
    path = save(tmp_path / "m", lambda x: {"before": tf.reduce_sum(last), "after": last.assign(x)}, last, x=[3])
    with pytest.raises(Refusal, match="Declare the variable's rank"):
        convert(path, tmp_path / "m.tflite")


def test_scatters(tmp_path):
    names = ["update", "add", "sub", "mul", "div", "min", "max"]
    banks = {name: tf.Variable(normal(4, 3, seed=seed)) for seed, name in enumerate([*names, "nd", "slice"])}

    def serve(rows, x):
        for name in names:
            getattr(banks[name], f"scatter_{name}")(tf.IndexedSlices(x, rows))
        tf.raw_ops.ResourceScatterAdd(resource=banks["add"].handle, indices=rows[None], updates=0.5)
        banks["nd"].scatter_nd_add(tf.stack([rows, rows % 3], 1), x[:, 0])
        banks["nd"].scatter_nd_update([[1]], x[:1])
        banks["slice"][1::2, -1].assign(x[0, :2])
        return {"picked": banks["nd"].gather_nd(rows[:, None]), **{name: v.read_value() for name, v in banks.items()}}

    path = save(tmp_path / "m", serve, *banks.values(), rows=tf.TensorSpec([None], tf.int32), x=[None, 3])
    assert_converts(path, [{"rows": np.int32(rows), "x": normal(len(rows), 3)} for rows in ([3, 0], [1, 2, 1])])


def test_questions_about_a_variable(tmp_path):
    fixed, count = tf.Variable(normal(2, 3)), tf.Variable(5)

    def serve(x):
        known = [tf.raw_ops.VarIsInitializedOp(resource=variable.handle) for variable in (fixed, count)]
        ticket = count.assign_add(1)
        return {"known": tf.stack(known), "y": tf.raw_ops.VariableShape(input=fixed.handle) * ticket + x}

    assert_converts(save(tmp_path / "m", serve, fixed, count, x=COUNT), [{"x": np.int32(1)}] * 2)


def test_a_generator_advances_as_tensorflows_does(tmp_path):
    generator = tf.random.Generator.from_state([-300, 7, 11], "philox")

    def serve(n):
        return {"before": generator.skip(n), "after": generator.state.read_value()}

    assert_converts(save(tmp_path / "m", serve, generator, n=COUNT), [{"n": np.int32(n)} for n in (1, 1, 5)])


def test_signatures_share_their_state(tmp_path):
    root = tf.Module()
    root.w = tf.Variable(normal(3, 2))

    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def infer(x):
        return {"y": x @ root.w}

    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def train(x):
        return {"norm": tf.reduce_sum(root.w.assign_sub(0.1 * tf.transpose(x) @ infer(x)["y"]))}

    @tf.function(input_signature=[tf.TensorSpec([3, 2])])
    def restore(x):
        root.w.assign(x)
        return {"done": tf.constant(True)}

    functions = {"infer": infer, "train": train, "restore": restore}
    tf.saved_model.save(root, str(tmp_path / "m"), functions)
    models = Interpreter(compiled(tmp_path / "m")), LiteRT(convert(tmp_path / "m", tmp_path / "m.tflite").path)
    for key in ("infer", "train", "infer", "train", "restore", "infer"):
        x = normal(3, 2, seed=1) if key == "restore" else normal(4, 3)
        expected = functions[key](x)
        for model in models:
            assert_same(model.run({"x": x}, key), expected)
    assert not tf_saved_model.global_tensors(compiled(tmp_path / "m", signatures=["infer"]))


def save_session(path, build):
    """Saves what `build` makes of an input: an output, and an init op."""
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [2])
        y, init = build(x)
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(path))
        signatures = {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": y})}
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, main_op=init)
        builder.save()
    return path


def local_variable(value):
    return tf.compat.v1.Variable(value, collections=[tf.compat.v1.GraphKeys.LOCAL_VARIABLES])


def test_the_init_op_gives_first_values_and_its_idle_work_is_ignored(tmp_path):
    def build(x):
        total = local_variable(tf.compat.v1.Variable([1.0, 2.0]).read_value() * 3)
        local_variable(tf.strings.upper("idle"))
        return total.assign_add(x).read_value(), tf.compat.v1.local_variables_initializer()

    calls = [{"x": np.float32([1, 1])}] * 2
    assert_converts(save_session(tmp_path / "m", build), calls, [{"y": np.float32(y)} for y in ([4, 7], [5, 8])])


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_tensorflow_1_step_on_a_partitioned_embedding(tmp_path, use_resource):
    v1 = tf.compat.v1

    def build(x):
        rows = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1, 5], [1, 2]), 0)[tf.cast(x, tf.int32)]
        init = v1.tables_initializer()
        weights = v1.get_variable("w", [4, 2], use_resource=use_resource, partitioner=v1.fixed_size_partitioner(2))
        loss = tf.reduce_sum(tf.nn.embedding_lookup(weights, rows) ** 2)
        step = v1.train.AdagradOptimizer(0.1).minimize(loss, v1.train.get_or_create_global_step())
        with tf.control_dependencies([step]):
            return tf.identity(loss), init

    path, x = save_session(tmp_path / "m", build), np.float32([1, 5])
    with tf.Graph().as_default(), v1.Session() as session:
        signature = v1.saved_model.load(session, ["serve"], str(path)).signature_def["serving_default"]
        answers = [{"y": session.run(signature.outputs["y"].name, {signature.inputs["x"].name: x})} for _ in range(3)]
    assert_converts(path, [{"x": x}] * 3, answers)


def test_count_up_to_gives_the_count_before(tmp_path):
    path = save_session(tmp_path / "m", lambda x: (tf.compat.v1.Variable(5, use_resource=True).count_up_to(99), None))
    assert_converts(path, [{"x": normal(2)}] * 2, [{"y": np.int32(y)} for y in (5, 6)])


def test_an_unset_variable_may_be_written_first(tmp_path):
    path = save_session(tmp_path / "m", lambda x: (local_variable([0.0, 0.0]).assign(x * 2).read_value(), None))
    assert_converts(path, [{"x": np.float32([1, 2])}], [{"y": np.float32([2, 4])}])


@pytest.mark.parametrize("use", [lambda v, x: x * v, lambda v, x: v.assign(v + x).read_value()])
def test_an_unset_variable_that_is_read_first_is_refused(tmp_path, use):
    path = save_session(tmp_path / "m", lambda x: (use(local_variable([2.0, 3.0]), x), None))
    with pytest.raises(Refusal, match="neither a checkpoint nor an init op"):
        convert(path, tmp_path / "m.tflite")
