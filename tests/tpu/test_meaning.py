"""The interpreter's replicas and channels, and passes that must keep what a program computes on them."""

import random

import numpy as np
import pytest

import atoll.dialects.syntax
import atoll.dialects.verifiers
import atoll.runtime.devices  # noqa: F401
from atoll.dialects import control, func, tf_device
from atoll.ir import Block, Refusal, Type
from atoll.ir.passes import run_passes
from atoll.ir.text import parse
from atoll.ir.types import F32
from atoll.ir.verify import verify
from atoll.ops import Builder
from atoll.passes.control_flow.to_regions import functional_to_regions
from atoll.passes.tpu.clusters import form_clusters
from atoll.passes.tpu.host_ops import mark_host_ops
from atoll.passes.tpu.islands import coarsen_tpu_islands
from atoll.passes.tpu.marks import OUTSIDE
from atoll.passes.tpu.outside import extract_outside_compilation
from atoll.passes.tpu.pipelining import pipeline_embeddings
from atoll.passes.tpu.placement import propagate_devices
from atoll.runtime.interpreter import Interpreter, boxed
from tests.support.lit import ROOT


def program(text):
    """Reads a module, with short names for its types."""
    for short, type in (("$f", "f32"), ("$i", "i32"), ("$b", "i1"), ("$v", "!tf_type.resource<tensor<f32>>")):
        text = text.replace(short, f"tensor<{type}>")
    return parse(text)


def run(module, *args):
    verify(module)
    return [result.tolist() for result in Interpreter(module).call("main", args)]


def host_and_device(host, device):
    return program(f"""func.func @main(%x: $f, %key: tensor<3x!tf_type.string>) {{
        "tf_device.parallel_execute"() ({{
            {host}
            tf_device.return
        }}, {{
            {device}
            tf_device.return
        }}) : () -> ()
        return
    }}""")


RECEIVE = '%0 = "tf._XlaRecvAtHost"(%key) {key = "a", device_ordinal = 0} : (tensor<3x!tf_type.string>) -> $f'
AWAIT = '%1 = "tf.XlaRecvFromHost"() {key = "b", shape = #tf_type.shape<>} : () -> $f'
SEND = '"tf.XlaSendToHost"(%x) {key = "a"} : ($f) -> ()'


@pytest.mark.parametrize(
    ("host", "device", "message"),
    [
        (RECEIVE, f"{AWAIT}\n{SEND}", "_XlaRecvAtHost.*deadlocked"),
        (RECEIVE, "", "_XlaRecvAtHost.*deadlocked"),
        ("", SEND, "XlaSendToHost.*nothing receives"),
        (RECEIVE, '"tf.MyOwnOp"() : () -> ()', "MyOwnOp.*cannot run"),
    ],
)
def test_programs_that_do_not_match_fail_and_never_hang(host, device, message):
    with pytest.raises(Refusal, match=message):
        run(host_and_device(host, device), np.float32(1), np.full(3, b"", object))


@pytest.mark.parametrize(
    ("name", "table", "attrs", "expected"),
    [
        ("CrossReplicaSum", [[0, 1]], "", [[4, 6], [4, 6]]),
        ("CrossReplicaSum", [[0], [1]], "", [[1, 2], [3, 4]]),
        ("AllToAll", [[0, 1]], "split_count = 2, split_dimension = 0, concat_dimension = 0", [[1, 3], [2, 4]]),
        ("CollectivePermute", [[0, 1]], "", [[0, 0], [1, 2]]),
    ],
)
def test_collectives(name, table, attrs, expected):
    module = program(f"""func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>, %table: tensor<*xi32>)
            -> (tensor<2xf32>, tensor<2xf32>) {{
        %r:2 = tf_device.replicate([%a, %b] as %x: tensor<2xf32>) {{n = 2 : i32}} {{
            %y = "tf.{name}"(%x, %table) {{{attrs}}} : (tensor<2xf32>, tensor<*xi32>) -> tensor<2xf32>
            tf_device.return %y : tensor<2xf32>
        }}
        return %r#0, %r#1 : tensor<2xf32>, tensor<2xf32>
    }}""")
    assert run(module, np.float32([1, 2]), np.float32([3, 4]), np.int32(table)) == expected


def random_cluster(seed):
    """Nested loops and branches on two replicas, with a third of the ops marked for the host."""
    draw, body = random.Random(seed), Block([Type(F32, (3,))] * 2)

    def compute(known, depth):
        known = list(known)
        for _ in range(draw.randint(1, 4)):
            known.append(one_op(known, depth, *draw.choices(known, k=2)))
        return [known[-1] + draw.choice(known)]

    def one_op(known, depth, x, y):
        match draw.randrange(5 if depth else 3):
            case 0:
                return b.Sin(x) * y
            case 1:
                return b.Sum(b.GatherNd(x, b.Where(y > 0)), 0) + x  # through an open shape
            case 2:
                return x - y
            case 3:
                return b.cond(b.Sum(x, 0) > 0, *[lambda: compute(known, depth - 1)] * 2)[0]
        return b.repeat(draw.randrange(3), [x], lambda i, h: compute([*known, h], depth - 1))[0]

    def on_device(name, results, region):
        region.terminator.rename(tf_device.RETURN)
        return b.create(name, (), results, None, [region])

    with Builder(body) as b:
        replicate = tf_device.new_replicate(b, 2, tf_device.region_of([], body.args[:1]))
        x = tf_device.add_input(replicate, body.args)
        with b.at(replicate.body.terminator):
            cluster = on_device(tf_device.CLUSTER, [x.type], b.region((), lambda: compute([x, body.args[0]], 2)))
        replicate.body.terminator.set_operands(cluster.results)
        b.create("func.return", replicate.results)
    for op in cluster.walk():
        if op.name not in (control.YIELD, tf_device.RETURN) and draw.random() < 1 / 3:
            op.attrs[OUTSIDE] = "0"
    module = func.new_module()
    module.body.insert(func.new_function("main", body, public=True))
    return module


@pytest.mark.parametrize("seed", range(60))
def test_outside_compilation_keeps_the_results(seed):
    module, args = random_cluster(seed), np.random.default_rng(seed).standard_normal((2, 3), np.float32)
    before, marked = run(module, *args), [op for op in module.walk() if OUTSIDE in op.attrs]
    run_passes(module, [mark_host_ops, extract_outside_compilation])
    assert run(module, *args) == before
    assert all(tf_device.LAUNCH in (around.name for around in op.ancestors()) for op in marked)


@pytest.mark.parametrize(
    ("step", "name"), [(coarsen_tpu_islands, "island_coarsening"), (propagate_devices, "device_propagation")]
)
def test_passes_on_graphs_keep_the_results(step, name):
    module, x = parse((ROOT / "tpu" / f"{name}.mlir").read_text(encoding="utf-8")), np.array(0.5, np.float32)
    before = run(module, x)
    step(module)
    assert run(module, x) == before


TRAINING = """
func.func @main(%n: $f, %table: $v, %update: $v, %dense: $v) -> $f {
  %r:4 = "tf.While"(%n, %table, %update, %dense) {cond = @more, body = @step, is_stateless = false}
      : ($f, $v, $v, $v) -> ($f, $v, $v, $v)
  return %r#0 : $f
}
func.func private @more(%n: $f, %table: $v, %update: $v, %dense: $v) -> $b {
  %zero = "tf.Const"() {value = dense<0.0> : $f} : () -> $f
  %more = "tf.Greater"(%n, %zero) : ($f, $f) -> $b
  return %more : $b
}
func.func private @step(%n: $f, %table: $v, %update: $v, %dense: $v) -> ($f, $v, $v, $v) {
  "tf.TPUReplicateMetadata"() {C, num_replicas = 1} : () -> ()
  %one = "tf.Const"() {value = dense<1.0> : $f} : () -> $f
  %next = "tf.Sub"(%n, %one) : ($f, $f) -> $f
  %batch = "tf.TPUReplicatedInput"(%next) : ($f) -> $f
  %row = "tf.ReadVariableOp"(%table) {C, _embedding_pipelining = "forward"} : ($v) -> $f
  %w = "tf.ReadVariableOp"(%dense) {C} : ($v) -> $f
  %h = "tf.Mul"(%w, %row) {C} : ($f, $f) -> $f
  %y = "tf.AddV2"(%h, %batch) {C} : ($f, $f) -> $f
  "tf.AssignVariableOp"(%dense, %y) {C} : ($v, $f) -> ()
  %gradient = "tf.Mul"(%y, %n) {C, _embedding_pipelining = "backward"} : ($f, $f) -> $f
  "tf.AssignAddVariableOp"(%update, %gradient) {C} : ($v, $f) -> ()
  return %next, %table, %update, %dense : $f, $v, $v, $v
}
""".replace("{C", '{_replication_info = "c"')


def train(steps, passes, text=TRAINING):
    module, cells = program(text), [[np.array(value, np.float32)] for value in (2, 3, 1)]
    run_passes(module, [*passes, functional_to_regions, form_clusters])
    assert ("new_while_body" in func.SymbolTable(module)) == bool(passes)
    return run(module, np.array(steps, np.float32), *map(boxed, cells)), [float(cell[0]) for cell in cells]


@pytest.mark.parametrize("steps", range(6))
def test_pipelining_keeps_the_results_where_updates_do_not_reach_lookups(steps):
    assert train(steps, [pipeline_embeddings]) == train(steps, [])


def test_a_pipelined_lookup_misses_the_update_of_the_step_before_alone():
    tables, dense = [2.0, 2.0], 1.0
    for n in (4, 3, 2, 1):
        dense = dense * tables[-2] + n - 1
        tables.append(tables[-1] + dense * n)
    text = TRAINING.replace("(%update, %gradient)", "(%table, %gradient)")
    assert train(4, [pipeline_embeddings], text) == ([0], [tables[-1], 3, dense])
