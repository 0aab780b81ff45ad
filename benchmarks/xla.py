"""Races atoll's StableHLO on XLA against `tf.function(jit_compile=True)`, and prints the table of docs/stablehlo.md.

    python -m benchmarks.xla FOLDER [GROUP | MODEL ...]

The models are made in FOLDER, once. Run it on an idle machine.
"""

import argparse
import statistics
import time
from pathlib import Path

import jax
import numpy as np
import tensorflow as tf

import atoll

from . import models

TURNS = 21


def tensorflow_runner(folder, sample):
    model = tf.saved_model.load(str(folder))
    function = tf.function(lambda inputs: model.signatures["serving_default"](**inputs), jit_compile=True)
    inputs = {name: tf.constant(array) for name, array in sample.items()}
    return lambda: {name: value.numpy() for name, value in function(inputs).items()}


def atoll_runner(folder, sample):
    model = atoll.to_jax(folder, signatures=["serving_default"])
    function, inputs, state = jax.jit(model), jax.device_put(sample), jax.device_put(model.first_state)
    return lambda: {name: np.asarray(value) for name, value in function(inputs, state)[0].items()}


def latencies(runners):
    """Median milliseconds a call, in turns. The results have to agree."""
    theirs, ours = (runner() for runner in runners)
    for name, expected in theirs.items():
        np.testing.assert_allclose(ours[name], expected, rtol=1e-2, atol=1e-3)
    times = [[] for _ in runners]
    for _ in range(TURNS):
        for runner, taken in zip(runners, times, strict=True):
            runner()
            start = time.perf_counter()
            runner()
            taken.append(1e3 * (time.perf_counter() - start))
    return map(statistics.median, times)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=["loops", "open", "nets"], help="models or groups")
    args = parser.parse_args()
    print("| Model | TensorFlow, ms | atoll, ms | Ratio |\n| --- | --- | --- | --- |")
    for group, names in models.GROUPS.items():
        for name in names:
            if {group, name} & set(args.names):
                saved = models.saved(name, args.folder)
                theirs, ours = latencies([tensorflow_runner(*saved), atoll_runner(*saved)])
                print(f"| `{name}` | {theirs:.3g} | {ours:.3g} | {theirs / ours:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
