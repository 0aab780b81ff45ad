"""A slice of the random programs. `python -m tests.random_programs` runs more."""

import hypothesis
import pytest
from hypothesis import strategies

from tests.random_programs.check import outcomes, share_of_checks
from tests.random_programs.programs import SETTINGS, program, programs, smallest

SEEDS, AT_A_TIME, SHARE = 240, 40, 6


@pytest.mark.parametrize("first", range(0, SEEDS, AT_A_TIME))
def test_programs_give_tensorflows_answers(first):
    seeds = range(first, first + AT_A_TIME)
    results = [(seed, each) for seed in seeds for each in outcomes(program(seed), share_of_checks(seed, SHARE))]
    assert not [(seed, outcome) for seed, outcome in results if outcome.is_fault]
    assert sum(outcome[:2] == ("tflite", "agrees") for _, outcome in results) > 0.85 * AT_A_TIME


@hypothesis.settings(SETTINGS, max_examples=60, derandomize=True)
@hypothesis.given(strategies.integers(SEEDS, 2**24).flatmap(programs))
def test_so_do_those_that_hypothesis_draws(source):
    assert not [outcome for outcome in outcomes(source, ["tflite", "passes"]) if outcome.is_fault]


def test_a_program_shrinks_to_what_matters():
    seed = next(seed for seed in range(99) if program(seed).count("tf.while_loop") > 1)
    source = smallest(seed, lambda source: "tf.while_loop" in source)
    assert source.count("tf.while_loop") == 1 and len(source) < len(program(seed)) * 0.7
    assert [outcome.verdict for outcome in outcomes(source, ["tflite"])] == ["agrees"]
