"""Stateful random ops cannot give TensorFlow's numbers, so they are held to its distributions."""

import numpy as np
import pytest
import tensorflow as tf

from tests.ops.harness import STAGES
from tests.support.oracles import save

COUNT = 4000
LOGITS = np.float32([[0, 1, -np.inf, 2], [3, -np.inf, 3, 0]])


def draws(logits):
    return {
        "uniform": tf.random.uniform([COUNT], seed=1),
        "normal": tf.random.normal([COUNT], seed=2),
        "truncated": tf.random.truncated_normal([COUNT], seed=3),
        "small": tf.random.uniform([COUNT], -3, 4, tf.int32, seed=4),
        "large": tf.random.uniform([COUNT], 0, 2**50, tf.int64, seed=5),
        "shuffled": tf.random.shuffle(tf.range(COUNT), seed=6),
        "classes": tf.random.categorical(logits, COUNT, seed=7),
    }


def distance(first, second):
    """Kolmogorov and Smirnov's. For two samples of this size from one distribution, it tops 0.06 once in a million."""
    points = np.concatenate([first, second])
    below = [np.searchsorted(np.sort(sample), points, side="right") / len(sample) for sample in (first, second)]
    return abs(below[0] - below[1]).max()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return save(tmp_path_factory.mktemp("random"), draws, logits=LOGITS.shape)


@pytest.mark.parametrize("stage", STAGES)
def test_distributions(saved, stage):
    model = STAGES[stage](saved, {})
    got, again = model.run({"logits": LOGITS}), model.run({"logits": LOGITS})
    for name, tensor in draws(LOGITS).items():
        expected = tensor.numpy()
        assert (got[name].shape, got[name].dtype) == (expected.shape, expected.dtype), name
        assert not np.array_equal(got[name], again[name]), name
        for sample, reference in zip(np.atleast_2d(got[name]), np.atleast_2d(expected), strict=True):
            assert distance(sample, reference) < 0.06, name
    assert abs(got["truncated"]).max() <= 2
    assert set(got["small"]) == set(range(-3, 4))
    assert len(set(got["large"] % 2**10)) > 900  # the low bits are drawn too
    assert sorted(got["shuffled"]) == list(range(COUNT))
    assert np.isfinite(np.take_along_axis(LOGITS, got["classes"], 1)).all()
