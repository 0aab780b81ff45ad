"""Small files that ask for much. Each converts or is refused, under a cap on memory and time."""

import resource
import subprocess
import sys

import numpy as np
import pytest

from atoll.passes.control_flow.inline import LOOP_LEVELS, MAX_NESTING
from atoll.runtime.litert import LiteRT
from tests.reliability.graphs import FLOAT, INT, ONE_FLOAT, call, constant, function, graph, named, node
from tests.reliability.refusals import assert_refused

DEEPEST = {"If": MAX_NESTING, "While": MAX_NESTING // LOOP_LEVELS}
MEMORY, CPU_SECONDS = 1 << 30, 20


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def converted(model, suffix=".tflite"):
    words = [sys.executable, "-m", "atoll", "convert", model, "--outputs", "y", "-o", model.with_name(f"out{suffix}")]
    return subprocess.run(words, capture_output=True, text=True, preexec_fn=capped)


def nested(path, depth, kind):
    """Loops or branches within each other, which add 1 to an `x` that is below 1."""

    def level(number):
        inner = named(f"level{number}")
        if kind == "While":
            return [node("y", kind, "x", T=ONE_FLOAT, cond=named("is_small"), body=inner)]
        sides = {"then_branch": inner, "else_branch": named("level0"), "Tin": ONE_FLOAT, "Tout": ONE_FLOAT}
        return [node("y", kind, "x", "x", Tcond=FLOAT, **sides)]

    one = constant("one", [1.0])
    functions = [
        function("is_small", "y:z:0", one, node("y", "Less", "x", "one:output:0", T=FLOAT), gives="DT_BOOL"),
        function("level0", "y:z:0", one, node("y", "AddV2", "x", "one:output:0", T=FLOAT)),
        *(function(f"level{number + 1}", "y:output:0", *level(number)) for number in range(depth - 1)),
    ]
    return graph(path / "model.pb", *level(depth - 1), functions=functions)


@pytest.mark.parametrize("kind", DEEPEST)
def test_nesting_converts_up_to_its_limit(tmp_path, kind):
    for suffix in (".tflite", ".mlir", ".pb"):
        result = converted(nested(tmp_path, DEEPEST[kind], kind), suffix)
        assert result.returncode == 0, result.stderr[-600:]
    np.testing.assert_array_equal(LiteRT(tmp_path / "out.tflite").run({"x": 0.5})["y"], 1.5)


@pytest.mark.parametrize(("kind", "more"), [("If", 1), ("While", 1), ("If", 2000)])
def test_deeper_nesting_is_refused(tmp_path, kind, more):
    assert_refused(converted(nested(tmp_path, DEEPEST[kind] + more, kind)), f"more than {DEEPEST[kind]} deep")


def calls(path, depth, times):
    """Each function calls the one before it so many times."""
    operands = ["x", *(f"call{n}:output:0" for n in range(times))]
    functions = [
        function(f"f{level + 1}", operands[-1], *(call(f"call{n}", f"f{level}", operands[n]) for n in range(times)))
        for level in range(depth)
    ]
    first = function("f0", "y:y:0", node("y", "Sin", "x", T=FLOAT))
    return graph(path / "model.pb", call("y", f"f{depth}", "x"), functions=[first, *functions])


def test_calls_that_double_are_refused(tmp_path):
    assert_refused(converted(calls(tmp_path, 60, 2)), "ops once its calls are inlined")


def test_a_long_chain_of_calls_is_no_nesting(tmp_path):
    assert converted(calls(tmp_path, 2000, 1)).returncode == 0


def test_a_function_that_calls_itself_is_refused(tmp_path):
    endless = function("f", "y:output:0", call("y", "f", "x"))
    assert_refused(converted(graph(tmp_path / "model.pb", call("y", "f", "x"), functions=[endless])), "call itself")


def test_a_constant_that_repeats_beyond_the_limit_is_refused(tmp_path):
    model = graph(tmp_path / "model.pb", constant("splat", [2.0], 10**12), node("y", "Mul", "x", "splat", T=FLOAT))
    assert_refused(converted(model), "limit of 1 GiB")


PAIR, AXIS, BILLION = constant("c0", [1.0, 2.0], 2), constant("axis", [0]), constant("billion", [10**9], 1)
LARGE = {
    "splat": [constant("splat", [2.0], 2**28), node("large", "Neg", "splat", T=FLOAT)],
    "fill": [BILLION, constant("two", [2.0]), node("large", "Fill", "billion", "two", T=FLOAT)],
    "tile": [PAIR, BILLION, node("large", "Tile", "c0", "billion", T=FLOAT)],
    "pad": [PAIR, constant("amounts", [0, 10**9], 1, 2), node("large", "Pad", "c0", "amounts", T=FLOAT)],
    "range": [
        *(constant(name, [value]) for name, value in {"start": 0.0, "stop": 1e9, "step": 1.0}.items()),
        node("large", "Range", "start", "stop", "step", Tidx=FLOAT),
    ],
    "doubling": [
        PAIR,
        *(node(f"c{n + 1}", "ConcatV2", f"c{n}", f"c{n}", "axis", N="i: 2", T=FLOAT, Tidx=INT) for n in range(29)),
        node("large", "Identity", "c29", T=FLOAT),
    ],
}


@pytest.mark.parametrize("suffix", [".tflite", ".mlir"])
@pytest.mark.parametrize("name", LARGE)
def test_gigabytes_of_constants_stay_computed(tmp_path, name, suffix):
    model = graph(tmp_path / "model.pb", AXIS, *LARGE[name], node("y", "Mul", "x", "large", T=FLOAT))
    result = converted(model, suffix)
    assert result.returncode == 0, result.stderr[-600:]
    assert (tmp_path / f"out{suffix}").stat().st_size < 1 << 20
