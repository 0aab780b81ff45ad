"""Random programs with loops that are hard on the GPU accelerator. `inspect` expects it to run them."""

import pytest

from tests.tflite.devices import GPU

from .check import outcomes
from .programs import program


@pytest.mark.skipif(GPU.python is None, reason=GPU.lacking)
@pytest.mark.parametrize("seed", [216, 299])
def test_a_loop_runs(seed):
    (outcome,) = outcomes(program(seed), ["gpu"])
    assert outcome.verdict == "agrees"
