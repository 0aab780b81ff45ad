"""Only what is read is computed, and a decoder's step copies no cache. The answers stay."""

import numpy as np
import pytest

from atoll import pipeline
from atoll.ir.passes import run_passes
from atoll.ir.types import I32
from atoll.runtime.interpreter import Interpreter
from atoll.runtime.litert import LiteRT
from atoll.targets.tflite import attention, packing
from atoll.targets.tflite.verdicts import on_gpu
from tests.support.oracles import assert_same, normal
from tests.tflite.devices import GPU, lowered
from tests.tflite.programs import assert_lowers, feeds, lower, program, written

X = normal(2, 40, 16)
HEADS, LENGTH, WIDTH = 4, 20, 16


def optimized(build, *examples, open_axes=(), more=()):
    module = program(build, *examples, open_axes=open_axes)
    calls = [feeds(each) for each in (examples, *more)]
    answers = list(map(Interpreter(module).run, calls))
    run_passes(module, pipeline.TO_CORE)
    lowered = written(lower(module.clone({})))
    for model in (Interpreter(module), LiteRT(lowered), LiteRT(lowered, xnnpack=False)):
        for call, answer in zip(calls, answers, strict=True):
            assert_same(model.run(call), answer, atol=1e-4)
    return module


def dense(b, x, units=16, seed=0):
    """As Keras writes it."""
    flat = b.Reshape(x, [-1, x.shape[-1]]) @ (normal(x.shape[-1], units, seed=seed) / 4)
    return b.reshape(flat + normal(units, seed=seed), [*x.shape[:-1], units])


def encoder_layer(b, x):
    q, k, v = (b.transpose(b.reshape(dense(b, x, seed=i), [*x.shape[:2], 2, 8]), [0, 2, 1, 3]) for i in range(3))
    mixed = b.transpose(b.Softmax(b.BatchMatMulV2(q, k, adj_y=True) + 1e-9) @ v, [0, 2, 1, 3])
    x = x + b.reshape(mixed, x.shape)
    centred = x - b.Mean(x, -1, keep_dims=True)
    return x + dense(b, b.Tanh(dense(b, centred * b.Rsqrt(b.Mean(centred * centred, -1, keep_dims=True) + 1), 32)))


def rows_of_products(module):
    return [op.result.type.plain.shape[-2] for op in module.walk("tf.BatchMatMulV2")]


def test_a_classifier_computes_its_last_layer_for_one_token():
    module = optimized(lambda b, x: encoder_layer(b, x)[:, 0], X)
    assert sorted(rows_of_products(module)) == [1, 1, 2, 2, 2, 80, 80]  # only keys and values for every token


def test_logits_of_the_last_position_of_an_open_length():
    module = optimized(lambda b, x: dense(b, b.Tanh(x), 50)[:, -1], X, open_axes=[1], more=[[normal(2, 1, 16)]])
    assert rows_of_products(module) == [2]


def test_rows_at_computed_places():
    module = optimized(lambda b, x, at: b.GatherV2(dense(b, x, 50), at, 1), X, np.int32([[7, 3], [3, 39]]))
    assert rows_of_products(module) == [8]


@pytest.mark.parametrize(
    "build",
    [
        lambda b, x: [(y := dense(b, x))[:, 0], y],
        lambda b, x: b.Cumsum(dense(b, x), 1)[:, 3],
        lambda b, x: b.Softmax(b.transpose(dense(b, x), [0, 2, 1]))[..., 3],
        lambda b, x: ((y := dense(b, x)) - b.Mean(y, 1, keep_dims=True))[:, 3],
        lambda b, x: b.Reshape(dense(b, x), [2, 16, 40])[:, 3],
    ],
)
def test_rows_that_others_need_are_all_computed(build):
    assert rows_of_products(optimized(build, X)) == [80]


def attend(b, q, keys, values):
    keys, values = (b.reshape(each, [-1, *each.shape[-2:]]) for each in (keys, values))
    mixed = b.Softmax(b.BatchMatMulV2(b.reshape(q, [-1, 1, WIDTH]), keys, adj_y=True)) @ values
    return b.reshape(mixed, q.shape)


def large_copies(module):
    """The ops in a loop's body that give as many elements as a cache has."""
    (loop,) = module.walk("tf.WhileRegion")
    ops = (op for op in loop.body.ops[:-1] if np.prod(op.results[0].shape) >= HEADS * LENGTH * WIDTH)
    return sorted(op.name[3:] for op in ops if op.name != "tf.Reshape")


def test_a_cache_that_is_appended_to_and_cut_again():
    """As transformers' `generate` keeps it."""

    def build(b, x, cache):
        def step(i, x, cache):
            keys, values = (b.concat([old, b.Tanh(x + n)], 2) for n, old in enumerate(b.op("Unpack", cache, num=2)))
            both = b.Pack(keys, values)
            cache = b.XlaDynamicUpdateSlice(both[:, :, :, :-1], both[:, :, :, -1:], [0, 0, 0, i, 0])
            return [attend(b, x, keys, values), cache]

        return b.repeat(5, [x, cache], step)

    module = optimized(build, normal(1, HEADS, 1, WIDTH), normal(2, 1, HEADS, LENGTH, WIDTH))
    assert large_copies(module) == ["XlaDynamicUpdateSlice"] * 2


def test_one_cache_for_all_layers():
    """As Keras keeps it."""

    def build(b, x, cache):
        def step(i, x, cache):
            layers = []
            for layer in range(2):
                pair = [b.XlaDynamicUpdateSlice(cache[:, layer][:, n], x + n, [0, 0, i, 0]) for n in range(2)]
                x = attend(b, x, *pair)
                layers.append(b.Pack(*pair, axis=1))
            return [x, b.Pack(*layers, axis=1)]

        return b.repeat(5, [x, cache], step)

    module = optimized(build, normal(1, HEADS, 1, WIDTH), normal(1, 2, 2, HEADS, LENGTH, WIDTH))
    assert large_copies(module) == ["XlaDynamicUpdateSlice"] * 4


@pytest.mark.parametrize(("is_shared", "gathers"), [(True, 0), (False, 1)])
def test_what_all_beams_share_is_not_gathered(is_shared, gathers):
    """As transformers' `generate` has it, the first step comes before the loop, and reorders too."""

    def build(b, x, encoded):
        beams = b.BroadcastTo(encoded[:, :1], encoded.shape) if is_shared else encoded

        def step(i, x, keys):
            x = attend(b, x, keys, keys)
            order = b.ArgMax(b.reshape(x, [2, 3, -1])[..., :3], -1, output_type=I32)
            return [x, b.reshape(b.GatherV2(b.reshape(keys, encoded.shape), order, 1, batch_dims=1), keys.shape)]

        return b.repeat(4, step(0, x, b.Tanh(b.reshape(beams, [6, HEADS, LENGTH, WIDTH]))), step)[0]

    module = optimized(build, normal(6, HEADS, 1, WIDTH), normal(2, 3, HEADS, LENGTH, WIDTH))
    assert large_copies(module) == ["GatherV2"] * gathers
    assert rows_of_products(module)[-2:] == [3 if is_shared else 1] * 2


@pytest.mark.parametrize("queries", [1, 3])
def test_heads_that_share_their_keys_make_one_product(queries):
    def build(b, q, keys):
        repeated = b.reshape(b.BroadcastTo(keys[:, :, None], [1, 2, HEADS, LENGTH, WIDTH]), [1, -1, LENGTH, WIDTH])
        return b.Softmax(b.BatchMatMulV2(q, repeated, adj_y=True)) @ repeated

    module = optimized(build, normal(1, 2 * HEADS, queries, WIDTH), normal(1, 2, LENGTH, WIDTH))
    assert rows_of_products(module) == [HEADS * queries] * 2
    assert not any(module.walk("tf.BroadcastTo"))


def test_the_last_true_position_needs_no_list():
    module = optimized(lambda b, x: b.Max(b.Where(x > 1), [0, 1]), normal(30), more=[[np.zeros(30, np.float32)]])
    assert not any(module.walk("tf.Where"))


def test_suppressed_tokens_are_one_choice():
    def build(b, x):
        return b.TensorScatterUpdate(x, [[0, 3], [0, 40000], [0, 3]], [1.0, -np.inf, -np.inf])

    module = optimized(build, normal(1, 50000))
    assert [op.name for op in module.walk("tf.GatherV2", "tf.SelectV2") if op.result.constant is None] == [
        "tf.SelectV2"
    ]


@pytest.mark.parametrize(("shape", "blocks"), [((5, 32, 8), 5), ((1, 64, 8), 4), ((2, 16, 8), 1)])
def test_long_attention_goes_block_by_block(monkeypatch, shape, blocks):
    monkeypatch.setattr(attention, "MAX_SCORES", 1024)

    def build(b, q, k, v, mask):
        return b.Softmax(b.BatchMatMulV2(q, k, adj_y=True) / 3 + mask) @ v

    arrays = [normal(*shape, seed=seed) for seed in range(3)]
    assert assert_lowers(build, *arrays, normal(shape[1], shape[1]))["softmax"] == blocks


@pytest.mark.parametrize("best", [[0], [255, 256], [9000, 17], [9999]])
def test_the_first_of_the_largest_logits_wins(best):
    logits = normal(2, 10000)
    logits[0, best], logits[1] = 9, -np.inf

    def build(b, q, k, logits):
        return [q @ k, b.ArgMax(logits, -1)]

    counts = assert_lowers(build, normal(3, 1, 4), normal(3, 4, 5), logits)
    assert (counts["arg_max"], counts["batch_matmul"]) == (2, 0)


@pytest.mark.parametrize(("prompt", "called_from", "layers"), [(1, 1 << 30, 1), (16, 1 << 30, 1), (1, 0, 1), (3, 0, 2)])
def test_a_first_step_packs_no_weights_again(monkeypatch, prompt, called_from, layers):
    monkeypatch.setattr(packing, "MIN_BYTES", 0)
    monkeypatch.setattr(packing, "MIN_CALLED_BYTES", called_from)

    def build(b, x):
        def layer(h):
            return b.Relu(h @ (normal(8, 8) / 2) + normal(8))

        first = b.Max(layer(x), 0, keep_dims=True)
        return b.loop([first, 0], lambda h, i: (i < 4) & (b.Sum(h, [0, 1]) > -1), lambda h, i: [layer(h), i + 1])[0]

    module, data, inputs, expected = lowered(build, normal(prompt, 8))
    assert on_gpu(module).runs != "wrongly"
    GPU.assert_answers(data, inputs, expected)
    assert assert_lowers(build, normal(prompt, 8), more=[[normal(prompt, 8, seed=1)]])["fully_connected"] == layers


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_a_kernel_that_works_in_place_spoils_no_other_users_operand(dtype):
    def build(b, x):
        y = b.Abs(x) * x
        z = b.Reshape(y, [3, 4]) + b.const(np.arange(12, dtype=dtype).reshape(3, 4))
        return b.concat([b.Reshape(b.Maximum(z, 2), [12]), y], 0)

    assert_lowers(build, np.arange(12, dtype=dtype))


def test_two_gathers_do_not_swap_for_ever():
    def build(b, x, row, column):
        return b.GatherV2(b.Relu(b.GatherV2(x, row, 0)), column, 1)

    module = optimized(build, normal(11, 3, 4), np.int32(7), np.int32(1), open_axes=[1])
    assert all(op.result.type.plain.shape[-1] == 1 for op in module.walk("tf.Relu"))
