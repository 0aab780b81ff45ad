"""Caches that are written page by page hold the same rows, and give the same attention."""

import numpy as np
import pytest

from atoll.dialects import tfl
from atoll.passes.narrowing import pages
from tests.support.oracles import normal
from tests.tflite.devices import COMPILED, GPU, LITERT_1, TFLITE_2_14, lowered
from tests.tflite.programs import assert_lowers

HEADS, LENGTH, WIDTH = 2, 35, 4
QUERY, CACHE = normal(1, HEADS, 1, WIDTH), normal(1, HEADS, LENGTH, WIDTH, seed=1)


@pytest.fixture(autouse=True)
def small_caches(monkeypatch):
    monkeypatch.setattr(pages, "MIN_ELEMENTS", 0)


def as_it_is(b, cache):
    return cache


def decoder(arrange=as_it_is, axis=2, reads_update=True, stride=1, also=lambda b, keys: 0):
    """It goes from row `start` to row `end`, where a write beyond the cache lands in its first or last row."""

    def build(b, x, keys, values, start, end):
        def step(i, x, *old):
            new = [b.Tanh(x + n) for n in range(2)]
            place, order = [i * (each == axis) for each in range(4)], {1: [0, 2, 1, 3], 3: [0, 1, 3, 2]}.get(axis)
            rows = [b.transpose(row, order or range(4)) for row in new]
            written = [b.XlaDynamicUpdateSlice(*pair, place) for pair in zip(old, rows, strict=True)]
            keys, values = (arrange(b, cache) for cache in (written if reads_update else old))
            query = b.reshape(x, [*keys.shape[:-2], 1, WIDTH])
            mixed = b.Softmax(b.BatchMatMulV2(query, keys, adj_y=True)) @ values
            return [i + stride, b.reshape(mixed, x.shape) + x / 2 + also(b, keys), *written]

        return b.loop([start, x, keys, values], lambda i, x, *_: (i < end) & (b.Max(x, range(4)) < 99), step)

    return build


def examples(start, end, cache=CACHE):
    return [QUERY, cache, cache[:, ::-1] / 2, np.int32(start), np.int32(end)]


SPANS = [(0, LENGTH), (3, 5), (7, 7), (-4, 11), (LENGTH - 10, LENGTH + 12), (LENGTH + 2, LENGTH + 4)]
LAYOUTS = {
    "heads first": (as_it_is, 2, CACHE),
    "heads in the batch": (lambda b, cache: b.reshape(cache, [HEADS, LENGTH, WIDTH]), 2, CACHE),
    "rows first": (lambda b, cache: b.transpose(cache, [0, 2, 1, 3]), 1, CACHE.transpose(0, 2, 1, 3)),
    "rows last": (lambda b, cache: b.transpose(cache, [0, 1, 3, 2]), 3, CACHE.transpose(0, 1, 3, 2)),
}


@pytest.mark.parametrize("reads_update", [True, False])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_answers_hold_wherever_the_steps_start_and_end(layout, reads_update):
    arrange, axis, cache = LAYOUTS[layout]
    first, *more = (examples(*span, cache) for span in SPANS)
    assert assert_lowers(decoder(arrange, axis, reads_update), *first, more=more, atol=1e-5)["while"] == 2


def test_an_open_batch():
    def build(b, x, cache):
        x, keys = b.Reshape(x, [-1, HEADS, 1, WIDTH]), b.Reshape(cache, [x.shape[0], HEADS, LENGTH, WIDTH])
        return decoder()(b, x, keys, -keys, b.const(1), b.const(20))[1:]

    first, *more = ([normal(rows, HEADS * WIDTH), normal(rows, CACHE.size)] for rows in (2, 1, 3))
    assert assert_lowers(build, *first, open_axes=[0], more=more, atol=1e-5)["while"] == 2


def test_a_step_gives_nothing_as_large_as_a_cache_but_the_terms_of_its_products():
    arrange, axis, cache = LAYOUTS["rows first"]
    module = lowered(decoder(arrange, axis), *examples(0, 9, cache)).module
    (step,) = (f for f in module.body.ops if any(f.walk("tfl.softmax")))
    large = {op.name for op in step.body.ops[:-1] if op.result.type.nbytes >= CACHE.nbytes}
    assert large - set(tfl.CONSTANTS) == {"tfl.mul"}


def test_what_a_row_held_before_it_was_written_does_not_count():
    cache = CACHE.copy()
    cache[:, :, 2] = np.nan
    assert assert_lowers(decoder(), *examples(2, 20, cache), atol=1e-5)["while"] == 2


def test_steps_that_skip_rows_are_left_alone():
    assert assert_lowers(decoder(stride=2), *examples(0, 30), atol=1e-5)["while"] == 1


def test_a_cache_that_is_read_otherwise_too_stays_whole():
    assert_lowers(decoder(also=lambda b, keys: b.Max(keys, 2, keep_dims=True)), *examples(0, 30), atol=1e-5)


@pytest.mark.parametrize("device", [GPU, COMPILED, TFLITE_2_14, LITERT_1])
def test_other_runtimes(device):
    def build(b, x, keys, values):
        return decoder()(b, x, keys, values, b.const(3), b.const(30))[1:]

    _, data, inputs, expected = lowered(build, *examples(0, 0)[:3])
    device.assert_answers(data, inputs, expected)
