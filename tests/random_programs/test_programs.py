"""A slice of the random programs. `python -m tests.random_programs` runs more, and shrinks one that fails."""

import pytest

from tests.random_programs.check import outcomes, share_of_checks
from tests.random_programs.programs import program

SEEDS, AT_A_TIME, SHARE = 240, 40, 6


@pytest.mark.parametrize("first", range(0, SEEDS, AT_A_TIME))
def test_programs_give_tensorflows_answers(first):
    seeds = range(first, first + AT_A_TIME)
    results = [(seed, each) for seed in seeds for each in outcomes(program(seed), share_of_checks(seed, SHARE))]
    assert not [(seed, outcome) for seed, outcome in results if outcome.is_fault]
    assert sum(outcome[:2] == ("tflite", "agrees") for _, outcome in results) > 0.85 * AT_A_TIME
