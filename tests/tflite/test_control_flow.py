"""The ways in which LiteRT's WHILE and IF share memory and prepare what never runs."""

import numpy as np
import pytest

from atoll.dialects import control
from atoll.ir import Type
from atoll.ir import types as t
from atoll.runtime.litert import LiteRT
from tests.support.oracles import normal
from tests.tflite.programs import assert_lowers, lower, program, written

YES, NO = np.array(True), np.array(False)


def until(b, limit, inits, body, types=None):
    """A loop whose steps the optimiser cannot count."""
    types = types and [Type(t.F32, ()), *types]
    return b.loop([0.0, *inits], lambda i, *_: i < limit, lambda i, *values: [i + 1, *body(*values)], types)[1:]


@pytest.mark.parametrize("open_axes", [(), (0,)])
def test_a_loop_swaps_repeats_and_replaces_its_values(open_axes):
    def build(b, n, x, y):
        return until(b, n, [x, y, x, y, x], lambda p, q, r, s, _: [q, p, *[p + r * s] * 2, b.ZerosLike(x)])

    calls = [[np.float32(n), normal(3), normal(3, seed=1)] for n in (3, 0, 1, 2)]
    assert_lowers(build, *calls[0], more=calls[1:], open_axes=open_axes)


def test_a_loop_grows_a_value_from_nothing():
    def build(b, n, x):
        return until(
            b, n, [b.const(np.zeros((0, 2), np.float32))], lambda y: [b.concat([y, x], 0)], [Type(t.F32, (None, 2))]
        )

    assert_lowers(build, np.float32(3), normal(1, 2), more=[[np.float32(n), normal(1, 2)] for n in (0, 1, 4)])


def test_a_loop_that_never_runs_may_not_fit_its_body():
    def build(b, n, x):
        return until(b, n, [x], lambda y: [b.XlaDynamicUpdateSlice(y, b.Slice(y, [1], [2]) * 2, [0])])

    assert_lowers(build, np.float32(2), normal(4), open_axes=(0,), more=[[np.float32(0), normal(1)]])


def test_a_branch_that_is_not_taken_may_not_fit():
    def build(b, x):
        return b.cond(b.value(x.shape[0]) > 2, lambda: [b.Sum(x * normal(3), 0)], lambda: [b.Sum(x, 0)])

    assert_lowers(build, normal(3), open_axes=(0,), more=[[normal(2)], [normal(3, seed=1)]])


@pytest.mark.parametrize("open_axes", [(), (0,)])
def test_a_branch_yields_inputs_constants_sizes_and_one_value_twice(open_axes):
    def build(b, choice, x):
        one = b.const([1])
        return b.cond(
            choice, lambda: [*[x + 1] * 2, b.Shape(x), one, one], lambda: [x, x * 2, one, b.Shape(x), one * 2]
        )

    assert_lowers(build, YES, normal(3), open_axes=open_axes, more=[[NO, normal(3)], [YES, normal(3, seed=1)]])


def test_a_case_takes_its_last_branch_for_any_other_index():
    def build(b, index, x):
        regions = [b.region((), lambda n=n: [x * float(n + 2)]) for n in range(5)]
        return b.create(control.CASE, [index], [x.type], {"is_stateless": True}, regions).results

    counts = assert_lowers(build, np.int32(0), normal(2), more=[[np.int32(i), normal(2)] for i in range(-2, 7)])
    assert counts["if"] == 4


def test_each_output_has_a_tensor_with_its_name():
    def build(b, x):
        return [x, *[x + 1] * 2, *[b.const([1.0])] * 2]

    assert_lowers(build, normal(2, 2), open_axes=(0, 1))
    model = LiteRT(written(lower(program(build, normal(2))))).interpreter
    assert [tensor["name"] for tensor in model.get_input_details()] == ["x0"]
    assert [tensor["name"] for tensor in model.get_output_details()] == ["y0", "y1", "y2", "y3", "y4"]
