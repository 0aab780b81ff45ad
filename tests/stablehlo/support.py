"""What the StableHLO tests share."""

import numpy as np
import tensorflow as tf

from atoll import convert
from atoll.runtime.xla import XLA
from tests.support.oracles import assert_answers, tensorflow_answers

COUNT = tf.TensorSpec([], tf.int32)


def assert_runs_on_xla(path, calls, **settings):
    """Returns the `Conversion`."""
    result = convert(path, to="stablehlo", **settings)
    assert_answers(XLA(result.data, result.state), calls, tensorflow_answers(path, calls))
    return result


def counts(name, *numbers, **others):
    return [{name: np.int32(number), **others} for number in numbers]
