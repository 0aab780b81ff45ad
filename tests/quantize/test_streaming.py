"""Large weights are quantised only as they are written, and every other reader still gets their numbers."""

import tracemalloc

import numpy as np
import pytest

import atoll
from atoll.ir.text import parse, to_text
from atoll.runtime.interpreter import Interpreter
from atoll.runtime.litert import LiteRT
from tests.support.oracles import assert_same, normal
from tests.tflite.devices import lowered
from tests.tflite.programs import lower, program, written

WIDE, X = normal(600, 512) / 20, normal(1, 600)


def layers(b, x):
    image = b.reshape(b.Tanh(x @ WIDE), [1, 2, 2, 128])
    return b.Conv2D(image, normal(3, 3, 128, 160) / 30, strides=[1, 1, 1, 1], padding="SAME")


@pytest.mark.parametrize(("mode", "tolerance"), [("dynamic", 0.05), ("float16", 0.002), ("int4", 0.3)])
def test_the_file_and_the_text_hold_the_same_weights(mode, tolerance):
    module, data, inputs, expected = lowered(layers, X, quantize=mode)
    assert_same(LiteRT(data).run(inputs), expected, atol=tolerance)
    reread = parse(to_text(module))
    assert_same(Interpreter(reread).run(inputs), Interpreter(module).run(inputs), rtol=0, atol=0)
    assert_same(LiteRT(written(reread)).run(inputs), LiteRT(data).run(inputs), rtol=0, atol=0)


@pytest.mark.parametrize("mode", ["dynamic", "float16", "int4"])
def test_the_quantised_weights_are_never_all_in_memory(tmp_path, mode):
    weights = [normal(1024, 1024, seed=seed) for seed in range(24)]

    def build(b, x):
        for each in weights:
            x = b.Tanh(x @ each)
        return x

    (source := tmp_path / "float.tflite").write_bytes(written(lower(program(build, normal(1, 1024)))))
    atoll.convert(source, tmp_path / "imports.tflite", quantize=mode)
    tracemalloc.start()
    atoll.convert(source, tmp_path / "small.tflite", quantize=mode)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < np.size(weights) / 2
