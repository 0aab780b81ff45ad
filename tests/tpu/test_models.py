"""Models that TensorFlow rewrote for a TPU give the answers of their plain versions."""

import functools
import re
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import atoll.dialects.syntax
import atoll.dialects.verifiers
import atoll.runtime.devices
from atoll.dialects import func, tf_device
from atoll.ir import Refusal
from atoll.ir.text import to_text
from atoll.ir.verify import verify
from atoll.passes.tpu.clusters import form_clusters
from atoll.runtime.interpreter import Interpreter
from atoll.targets.tpu import SPLIT, bridge
from tests.support.oracles import assert_answers, assert_converts, compiled, normal
from tests.tpu import models
from tests.tpu.models import CALLS

# A model, how it is wrapped, and the version of TensorFlow whose way of saving is used.
CASES = [
    *((model, "rewritten", version) for model in ("loop", "outside_in_loop", "update") for version in (1, 2)),
    ("sharded", "batched", 2),
    ("update", "partitioned", 2),
    ("outside_in_loop", "replicated", 2),
    ("outside_in_loop", "with_old_control_flow", 1),
    ("scan", "rewritten", 2),
]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @functools.cache
    def save(model, wrap, version=2):
        path = tmp_path_factory.mktemp(model) / "model"
        return models.export(path, getattr(models, model), getattr(models, wrap), version)

    return save


def plain_answers(model, wrap="rewritten"):
    """Eager TensorFlow's, with no TPU op."""
    w, parts = tf.Variable(normal(3, 3)), 2 if wrap == "replicated" else 1
    run = functools.partial(models.plain, getattr(models, model), w=w)
    return [{"y": np.concatenate([run(x) for x in tf.split(call["x"], parts)])} for call in CALLS]


@pytest.mark.parametrize(("model", "wrap", "version"), CASES)
def test_it_converts_to_litert(saved, model, wrap, version):
    assert_converts(saved(model, wrap, version), CALLS, plain_answers(model, wrap))


def test_it_converts_to_stablehlo(saved, tmp_path):
    from atoll.runtime.xla import XLA

    result = atoll.convert(saved("update", "partitioned"), tmp_path / "model.mlir", to="stablehlo")
    assert_answers(XLA(result.path), CALLS, plain_answers("update"))


def test_it_converts_to_a_graph_that_a_cpu_runs(saved, tmp_path):
    result = atoll.convert(saved("outside_in_loop", "replicated"), tmp_path / "model.pb", to="graphdef")
    graph = tf.compat.v1.GraphDef.FromString(result.path.read_bytes())
    assert not re.search("TPU|_tpu_|_xla_outside", str(graph))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph, name="")
        got = session.run("y:0", {"x:0": CALLS[0]["x"]})
    np.testing.assert_allclose(got, plain_answers("outside_in_loop", "replicated")[0]["y"], 1e-4, 1e-5)


def test_the_sum_over_one_replica_is_its_value(saved):
    assert_converts(saved("total", "rewritten"), CALLS, [{"y": call["x"] @ normal(3, 3)} for call in CALLS])


@pytest.mark.parametrize(("model", "cause"), [("total", "joins 2 replicas"), ("update", "2 replicas share and write")])
def test_replicas_that_depend_on_each_other_are_refused(saved, model, cause, tmp_path):
    with pytest.raises(Refusal, match=f"{cause}.*with one replica"):
        atoll.convert(saved(model, "replicated"), tmp_path / "model.tflite")


def test_an_ordinary_conversion_imports_none_of_this(saved, tmp_path):
    script = "import atoll, sys; atoll.convert(*sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, saved("loop", "plain"), tmp_path / "model.tflite"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "atoll.passes.devices" in modules and not re.search(r"atoll\S*\.tpu|atoll.runtime.devices", modules)


@pytest.mark.parametrize(("model", "wrap", "version"), CASES)
def test_each_step_of_the_bridge_keeps_the_answers(saved, model, wrap, version):
    first = SPLIT.index(form_clusters) + (wrap == "replicated")  # several replicas run only as a region
    module, answers = compiled(saved(model, wrap, version), SPLIT[:first]), plain_answers(model, wrap)
    for step in SPLIT[first:]:
        assert_answers(Interpreter(module), CALLS, answers)
        step(module)
        verify(module)
    assert_answers(Interpreter(module), CALLS, answers)
    assert any(module.walk(tf_device.PARALLEL_EXECUTE)) == (model == "outside_in_loop")


def test_replicas_sum_across_each_other(saved):
    answers = [{"y": np.tile((call["x"] @ normal(3, 3)).sum(0), (2, 1))} for call in CALLS]
    assert_answers(Interpreter(compiled(saved("total", "replicated"), SPLIT)), CALLS, answers)


def device_program(function):
    module = func.new_module()
    module.body.insert(func.new_function("main", function.body.clone({}), public=True))
    return to_text(module)


class WithXLA(Interpreter):
    """Runs the host program, and hands each device program to XLA."""

    def call(self, function, args):
        import jax
        from jax.extend.backend import get_backend, get_compile_options

        cpu = get_backend("cpu")
        text = device_program(self.symbols[function])
        program = cpu.compile_and_load(text, cpu.devices()[:1], get_compile_options(1, 1))
        return list(map(np.asarray, program.execute(jax.device_put(args, cpu.devices()[0]))))


@pytest.mark.parametrize("model", ["loop", "update", "scan"])
def test_xla_runs_the_device_program(saved, model):
    assert_answers(WithXLA(compiled(saved(model, "rewritten"), [bridge])), CALLS, plain_answers(model))


@pytest.mark.parametrize(
    ("model", "ops"), [("outside_in_loop", {"send", "recv", "while", "if"}), ("total", {"all_reduce"})]
)
def test_a_device_program_that_talks_is_valid_stablehlo(saved, model, ops):
    """XLA's CPU back end has no host transfers, so MLIR's verifier is the oracle."""
    from jax.interpreters import mlir
    from jaxlib.mlir import ir

    module = compiled(saved(model, "replicated"), [bridge])
    (call,) = module.walk(tf_device.CLUSTER_FUNC)
    device = func.SymbolTable(module)[call["func"].name]
    assert ir.Module.parse(device_program(device), mlir.make_ir_context()).operation.verify()
    assert ops <= {op.name.removeprefix("stablehlo.") for op in device.walk()}
    # The host answers each transfer, and no other.
    marks = (op["mhlo.frontend_attributes"] for op in device.walk("stablehlo.send", "stablehlo.recv"))
    keys = {mark["_xla_host_transfer_rendezvous"].rsplit("_", 2)[0] for mark in marks}
    assert keys == {op["key"] for op in module.walk("tf._XlaRecvAtHostV2", "tf._XlaSendFromHostV2")}
