"""A decoder finds its token by a coarse form of its head. In float, that is still exactly the source's token."""

import numpy as np
import pytest

import atoll
from atoll.formats import tflite
from atoll.ir.text import to_text
from atoll.ir.types import F32, I32
from atoll.runtime.interpreter import Interpreter
from atoll.runtime.litert import LiteRT
from atoll.targets.tflite import packing, screening
from atoll.workbench.measures import quantization_of
from tests.support.oracles import assert_same, normal
from tests.tflite.devices import COMPILED, GPU, LITERT_1, TFLITE_2_14, lowered
from tests.tflite.programs import assert_lowers, builtins, program

TOKENS, WIDTH, STEPS = 1500, 24, 12
TABLE, MIXING, BIAS = normal(TOKENS, WIDTH), normal(WIDTH, WIDTH, seed=1), normal(TOKENS, seed=2)
ALLOWED = np.arange(TOKENS) % 3 > 0


@pytest.fixture(autouse=True)
def small_heads(monkeypatch):
    monkeypatch.setattr(screening, "MIN_BYTES", 0)


def decoder(process=lambda b, logits, step: logits, table=TABLE, tied=True):
    def build(b, x):
        embedding, kernel = b.const(table if tied else TABLE), b.const(np.ascontiguousarray(table.T))

        def choose(h, step):
            logits = b.BatchMatMulV2(h, embedding, adj_y=True) if tied else h @ kernel
            return b.ArgMax(process(b, logits, step), -1, output_type=I32)

        def step(i, h, token, tokens):
            h = b.Tanh((h + b.GatherV2(embedding, token, 0)) @ MIXING)
            token = choose(h, i)
            return [h, token, b.XlaDynamicUpdateSlice(tokens, token[None], [i, 0])]

        def goes_on(i, h, token, tokens):
            return (i < STEPS) & b.All(token >= 0, 0)

        inits = [0, x, choose(x, b.const(-1)), b.zeros([STEPS, x.shape[0]], I32)]
        return b.loop(inits, goes_on, lambda i, *values: [i + 1, *step(i, *values)])[2:]

    return build


def forced(b, logits, step):
    only = np.where(np.arange(TOKENS) == 7, 0, np.finfo(np.float32).min).astype(np.float32)
    return b.cond(b.Equal(step, 2), lambda: [b.BroadcastTo(only, logits.shape)], lambda: [logits + BIAS])[0]


PROCESSORS = {
    "plain": lambda b, logits, step: logits,
    "bias and temperature": lambda b, logits, step: (logits - BIAS) / 0.7,
    "mask": lambda b, logits, step: b.where(b.const(ALLOWED), logits, -np.inf),
    "few allowed": lambda b, logits, step: b.where(b.const(np.arange(TOKENS) < 3), logits - 1e3, -np.inf),
    "one of many constants": lambda b, logits, step: b.where(b.const(ALLOWED), logits, 50.0),
    "capped": lambda b, logits, step: b.Tanh(logits / 30) * 30,
    "softmax": lambda b, logits, step: b.Softmax(logits + BIAS),
    "forced tokens": forced,
}


@pytest.mark.parametrize("name", PROCESSORS)
def test_the_tokens_are_the_sources(name):
    assert assert_lowers(decoder(PROCESSORS[name]), normal(2, WIDTH))["topk_v2"] == 2


@pytest.mark.parametrize(
    "process",
    [
        lambda b, logits, step: -logits,
        lambda b, logits, step: logits * BIAS,
        lambda b, logits, step: b.const(BIAS) - logits,
        lambda b, logits, step: logits * logits,
        lambda b, logits, step: logits + b.ReverseV2(logits, [1]),
        lambda b, logits, step: b.Softmax(logits) + BIAS,
    ],
)
def test_scores_that_a_higher_logit_may_lower_are_all_computed(process):
    assert "topk_v2" not in assert_lowers(decoder(process), normal(2, WIDTH))


def test_an_ensemble_of_heads_is_left_alone():
    def build(b, x):
        def step(i, x):
            token = b.ArgMax(x @ TABLE.T + x @ normal(WIDTH, TOKENS, seed=6), 1, output_type=I32)
            return [i + 1, b.GatherV2(TABLE, token, 0)]

        return b.loop([0, x], lambda i, x: (i < 5) & (b.Max(x, [0, 1]) < 99), step)[1]

    assert "topk_v2" not in assert_lowers(build, normal(1, WIDTH))


@pytest.mark.parametrize("special", [np.nan, np.inf, 3e38])
def test_an_input_that_is_out_of_range_gives_the_token_of_the_whole_product(special):
    x = normal(2, WIDTH).copy()
    x[0, 3] = special
    with np.errstate(all="ignore"):
        screened, whole = (lowered(decoder(), x, no_screening=off) for off in (False, True))
    assert_same(
        LiteRT(screened.data, xnnpack=False).run(whole.inputs), LiteRT(whole.data, xnnpack=False).run(whole.inputs)
    )


def test_an_open_batch():
    more = [[normal(rows, WIDTH, seed=rows)] for rows in (1, 0, 5)]
    assert assert_lowers(decoder(), normal(2, WIDTH), open_axes=[0], more=more)["topk_v2"] == 2


def tied_rows(copies):
    """Each has one weight, so that equal rows give equal logits in whatever order the products are summed."""
    rows = np.where(np.arange(TOKENS)[:, None] % WIDTH == np.arange(WIDTH), TABLE, 0)
    return np.tile(rows[: TOKENS // copies], (copies, 1))


def near_twins(count):
    """Rows that 8 bits cannot tell apart, and which beat all others for half of the inputs."""
    table = TABLE.copy()
    table[-count:] = 30 * TABLE[0] + 1e-2 * TABLE[-count:]
    return table


@pytest.mark.parametrize("table", [near_twins(50), near_twins(700), tied_rows(500), tied_rows(2), 0 * TABLE])
def test_rows_that_are_alike(table):
    assert assert_lowers(decoder(table=table, tied=False), normal(1, WIDTH))["topk_v2"] == 2


def slack(table, x):
    """By how much the bound lies above each logit, with and without XNNPACK."""

    def build(b, x):
        return screening._upper_bounds(b, x, screening._screen_of(b.const(table)))

    data = lowered(build, x).data
    bounds = [LiteRT(data, xnnpack=xnnpack).run({"x0": x})["y0"] for xnnpack in (True, False)]
    return np.array(bounds) - x.astype(float) @ table.T


def test_the_bound_holds_and_is_reached_where_each_rounding_goes_the_worst_way():
    """The columns are alike, so they keep their scale. Inputs and weights lie just short of half a step too high."""
    pattern = np.float32([127, *[100.49] * 31])
    table = np.float32([sign * np.roll(pattern, shift) for shift in range(32) for sign in (1, -1)] * 16)
    x = np.float32([[255, *[200.49] * 31]])
    gaps = slack(table, x)
    assert 0 < gaps.min() < 0.05 * gaps.max()


def test_a_huge_input_with_nearly_constant_weights_leaves_few_candidates():
    """As in the head of GPT-2."""
    table, x = TABLE.copy(), normal(20, WIDTH, seed=4)
    table[:, 0], x[:, 0] = 3 + table[:, 0] / 50, 100
    logits, gaps = x @ table.T, slack(table, x)
    assert gaps.min() > 0
    assert (logits + gaps >= logits.max(1, keepdims=True)).sum(-1).max() < 10


def test_weights_that_are_not_finite_are_left_alone():
    table = TABLE.copy()
    table[5, 0] = -np.inf
    assert "topk_v2" not in builtins(lowered(decoder(table=table, tied=False), abs(normal(1, WIDTH))).module)


@pytest.mark.parametrize("tied", [True, False])
def test_the_file_holds_the_head_once_in_float_and_once_in_8_bits(tied):
    sizes = [len(lowered(decoder(tied=tied), normal(1, WIDTH), no_screening=off).data) for off in (False, True)]
    assert TABLE.size < sizes[0] - sizes[1] < 2 * TABLE.size


@pytest.mark.parametrize("device", [GPU, COMPILED, TFLITE_2_14, LITERT_1])
def test_other_runtimes(device):
    _, data, inputs, expected = lowered(decoder(PROCESSORS["mask"], near_twins(700), tied=False), normal(1, WIDTH))
    device.assert_answers(data, inputs, expected)


@pytest.mark.parametrize("prompt", [1, 16])
def test_a_float_file_quantises_as_well_as_its_source(tmp_path, monkeypatch, prompt):
    """Neither the 8-bit copy stays, nor the float weights of a first step that was kept from being packed."""
    monkeypatch.setattr(packing, "MIN_BYTES", 0)
    wide = normal(WIDTH, 2000, seed=3) / 40

    def build(b, x):
        def layer(h):
            return b.Tanh(h @ wide) @ np.ascontiguousarray(wide.T[::-1])

        first = b.Mean(layer(x), 0, keep_dims=True)
        h = b.loop([first, 0], lambda h, i: (i < 2) & (b.Sum(h, [0, 1]) > -99), lambda h, i: [layer(h), i + 1])[0]
        return [h, *decoder()(b, h)]

    _, data, inputs, expected = lowered(build, normal(prompt, WIDTH))
    (file := tmp_path / "float.tflite").write_bytes(data)
    small = atoll.convert(file, tmp_path / "small.tflite", quantize="dynamic").path
    direct = lowered(build, normal(prompt, WIDTH), quantize="dynamic", no_screening=True).data
    assert small.stat().st_size < 1.05 * len(direct)
    assert_same(LiteRT(small).run(inputs), LiteRT(direct).run(inputs), atol=1e-4)
    raised = atoll.convert(file, tmp_path / "model.onnx").path
    assert b"TopK" not in raised.read_bytes()
    assert_same(atoll.load(raised).run(inputs), expected, atol=1e-4)


def test_a_float_file_is_verified_as_one(tmp_path):
    (file := tmp_path / "float.tflite").write_bytes(lowered(decoder(), normal(1, WIDTH)).data)
    assert quantization_of(tflite.read(file)) is None


def first_tokens(process=PROCESSORS["plain"], **more):
    """Those of the first step, since one other token changes all that follow it."""
    return lambda b, x: decoder(process, **more)(b, x)[1][0]


def in_8_bits(build, x, **options):
    return lowered(build, x, open_axes=[0], quantize="dynamic", **options)


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("name", ["plain", "bias and temperature", "mask", "few allowed"])
def test_a_shortlist_finds_the_tokens_as_well_as_all_8_bits_do_in_a_file_as_small(name, tied):
    build, x = first_tokens(PROCESSORS[name], table=normal(TOKENS, WIDTH, seed=5), tied=tied), normal(400, WIDTH) / 9
    split, whole = (in_8_bits(build, x, no_screening=off) for off in (False, True))
    assert (builtins(split.module)["topk_v2"], builtins(whole.module)["topk_v2"]) == (2, 0)
    assert len(split.data) < len(whole.data) + TABLE.size / 2
    for model in (Interpreter(split.module), LiteRT(split.data), LiteRT(split.data, xnnpack=False)):
        assert (model.run(split.inputs)["y0"] == split.expected["y0"]).mean() > 0.9


def test_a_lookup_in_a_split_table_has_all_8_bits():
    def build(b, x):
        table = b.const(TABLE)
        tokens = b.loop(
            [b.const([0])],
            lambda token: b.All(token < 1, 0),
            lambda token: [b.ArgMax(b.BatchMatMulV2(x + b.cast(token, F32), table, adj_y=True), 1, output_type=I32)],
        )
        return b.GatherV2(table, b.concat([tokens[0], b.arange(TOKENS)], 0), 0)[1:]

    module, data, inputs, expected = lowered(build, normal(1, WIDTH), quantize="dynamic")
    assert builtins(module)["topk_v2"] == 1
    assert_same(LiteRT(data).run(inputs), expected, atol=abs(TABLE).max() / 200)


@pytest.mark.parametrize("options", [{"min_runtime": "2.14"}, {"min_runtime": "2.17"}, {"per_tensor": True}])
def test_a_file_for_an_older_release_has_no_shortlist(options):
    assert "topk_v2" not in builtins(in_8_bits(first_tokens(), normal(1, WIDTH), **options).module)


def test_the_error_is_measured_with_the_shortlist(tmp_path):
    (source := tmp_path / "decoder.mlir").write_text(to_text(program(first_tokens(), normal(1, WIDTH))))
    samples = {"x0": normal(8, 1, WIDTH) / 9}
    result = atoll.convert(source, tmp_path / "small.tflite", quantize="dynamic", calibration=samples, max_error=0.3)
    assert result.ops["tfl.topk_v2"] == 2
    assert any(note.startswith("error of 'y0'") for note in result.notes)


@pytest.mark.parametrize("device", [GPU, COMPILED])
def test_a_shortlist_on_other_runtimes(device):
    _, data, inputs, expected = lowered(first_tokens(), TABLE[7:8] / 9, quantize="dynamic")
    device.assert_answers(data, inputs, expected)
