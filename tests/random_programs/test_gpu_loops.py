"""Random programs with loops that are hard on the GPU accelerator. `inspect` expects it to run them."""

import pytest

from tests.tflite.devices import GPU

from .check import outcomes
from .programs import program

NOT_COMPILED = pytest.mark.xfail(
    strict=True, raises=AssertionError, reason="the accelerator does not compile this loop"
)


@pytest.mark.skipif(GPU.python is None, reason=GPU.lacking)
@pytest.mark.parametrize("seed", [216, pytest.param(299, marks=NOT_COMPILED)])
def test_a_loop_runs(seed):
    (outcome,) = outcomes(program(seed), ["gpu"])
    assert outcome.verdict == "agrees"
