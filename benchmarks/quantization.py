"""Races atoll's quantiser against TensorFlow's, and prints the tables of docs/quantization.md.

    python -m benchmarks.quantization FOLDER [loops | nets | digits | MODEL ...] [--modes dynamic,int8]

The models are made in FOLDER, once. All times are CPU times on one thread. The digits need scikit-learn.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np

from . import models, race

CALIBRATION_SAMPLES, TEST_SAMPLES = 50, 10
FLOAT_NOISE = 1e-3  # percent, below which errors count as equal
COLUMNS = {"process": "s", "call": "s", "error": "%", "latency": "ms", "size": "kB"}
DIGITS = {
    "digits_cnn": lambda k: [
        k.Reshape((8, 8, 1)),
        k.Conv2D(16, 3, padding="same", activation="relu"),
        k.MaxPool2D(),
        k.Conv2D(32, 3, activation="relu"),
        k.Flatten(),
    ],
    "digits_lstm": lambda k: [k.Reshape((32, 2)), k.LSTM(48)],  # two pixels a step, so that it stays a loop
}


def in_child(function, *arguments, seconds):
    """TensorFlow's calibrator can take its process down, and so can a model."""
    script = f"import sys, benchmarks.quantization as q\nprint(*q.{function.__name__}(*sys.argv[1:]))"
    return race.python(script, *arguments, seconds=seconds)


def with_atoll():
    import atoll

    def convert(folder, mode, samples):
        calibration = ({"x": x} for x in samples) if mode.startswith("int") else None
        return atoll.convert(
            folder, signatures=["serving_default"], quantize=mode or None, calibration=calibration
        ).data

    return convert


def with_tensorflow():
    import tensorflow as tf

    def convert(folder, mode, samples):
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, ["serving_default"])
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if mode == "float16":
            converter.target_spec.supported_types = [tf.float16]
        if mode.startswith("int"):
            converter.representative_dataset = lambda: ([x] for x in samples)
        if mode == "int16x8":
            ops = tf.lite.OpsSet
            converter.target_spec.supported_ops = [
                ops.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8,
                ops.TFLITE_BUILTINS,
            ]
        return converter.convert()

    return convert


CONVERTERS = {"tensorflow": with_tensorflow, "atoll": with_atoll}


def conversion_times(tool, folder, mode, data, output):
    """Of the whole process, and of the call alone."""
    convert, samples = CONVERTERS[tool](), np.load(data)["calibration"]
    start = time.process_time()
    Path(output).write_bytes(convert(folder, mode, samples))
    return time.process_time(), time.process_time() - start


def answers(file, samples):
    """With the least milliseconds that a call took."""
    from ai_edge_litert.interpreter import Interpreter

    runner, results, times = Interpreter(str(file), num_threads=1).get_signature_runner(), [], []
    for x in samples:
        for _ in range(1 if len(samples) > TEST_SAMPLES else 3):
            start = time.process_time()
            (y,) = runner(x=x).values()
            times.append(1e3 * (time.process_time() - start))
        results.append(y)
    return np.array(results), min(times)


def quality(file, data):
    """The relative RMS error, the latency and, where there are labels, the accuracy."""
    data = np.load(data)
    actual, latency = answers(file, data["test"])
    error = max(100 * np.linalg.norm(actual - data["expected"]) / np.linalg.norm(data["expected"]), FLOAT_NOISE)
    return error, latency, *([100 * np.mean(actual.argmax(-1).ravel() == data["labels"])] if "labels" in data else [])


def random_data(name, root):
    folder, sample = models.saved(name, root)
    draws = np.random.default_rng(0).standard_normal((CALIBRATION_SAMPLES + TEST_SAMPLES, *sample["x"].shape), "f")
    return folder, {"calibration": draws[TEST_SAMPLES:], "test": draws[:TEST_SAMPLES]}


def digits(name, root):
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(images))
    images, labels, train, test = np.float32(images[order, None] / 16), labels[order], np.s_[:1200], np.s_[1200:]
    if not (folder := root / name).exists():
        import keras
        import tensorflow as tf

        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input((64,)), *DIGITS[name](keras.layers), keras.layers.Dense(10)])
        model.compile(keras.optimizers.Adam(0.01), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        model.fit(images[train, 0], labels[train], batch_size=64, epochs=40, verbose=0)
        model.export(str(folder), input_signature=[tf.TensorSpec((1, 64), name="x")], verbose=False)
    return folder, {"calibration": images[:200], "test": images[test], "labels": labels[test]}


def rows(name, root, modes, seconds):
    folder, arrays = (digits if name in DIGITS else random_data)(name, root)
    data, file = root / "samples.npz", root / "model.tflite"
    file.write_bytes(with_atoll()(folder, "", ()))
    np.savez(data, **arrays, expected=answers(file, arrays["test"])[0])
    float_accuracy = quality(file, data)[2:] if name in DIGITS else ()
    for mode in modes:
        costs = {tool: {} for tool in CONVERTERS}
        for tool, own in costs.items():
            times = in_child(conversion_times, tool, folder, mode, data, file, seconds=seconds)
            if times and (scores := in_child(quality, file, data, seconds=seconds)):
                figures = (*times, *scores[:2], file.stat().st_size / 1000, *scores[2:])
                own.update(zip((*COLUMNS, "accuracy"), figures, strict=False))
        cells = [f"`{name}`", mode, *(race.cell(costs, column) for column in COLUMNS)]
        for accuracy in float_accuracy:
            both = " / ".join(f"{own['accuracy']:.1f}" if own else "-" for own in costs.values())
            cells.append(f"{both}, float {accuracy:.1f}")
        yield cells


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="models or groups; by default all")
    parser.add_argument("--modes", default="dynamic,int8")
    parser.add_argument("--seconds", type=int, default=600, help="after which a conversion counts as failed")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    titles = ["Model", "Mode", *(f"{column.capitalize()}, {unit}" for column, unit in COLUMNS.items()), "Accuracy, %"]
    print("|", " | ".join(titles), "|\n" + "| --- " * len(titles) + "|")
    for group, names in {"loops": models.GROUPS["loops"], "nets": models.GROUPS["nets"], "digits": DIGITS}.items():
        for name in names:
            if not args.names or {group, name} & set(args.names):
                for cells in rows(name, args.folder, args.modes.split(","), args.seconds):
                    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
