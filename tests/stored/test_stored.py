"""Files that a released atoll wrote still open, and give the same answers. Never write them anew: add others.

Each holds a model that, for each row of x, halves a variable and adds the row. The variable starts as [1, 2].
"""

from pathlib import Path

import numpy as np
import pytest

import atoll
from tests.support.oracles import assert_answers

CALLS = [{"x": np.float32([[2, 4], [1, 1]])}] * 2
ANSWERS = [{"y": np.float32([2.25, 3.5])}, {"y": np.float32([2.5625, 3.875])}]


@pytest.mark.parametrize("name", ["printed.mlir", "stablehlo.mlir"])
def test_a_stored_file_runs_and_keeps_its_state(name):
    assert_answers(atoll.load(Path(__file__).with_name(name)), CALLS, ANSWERS)
