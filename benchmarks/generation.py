"""Races published decoders' whole `generate` against TensorFlow's converter: the table of docs/transformers.md.

    python -m benchmarks.generation FOLDER [MODEL ...] [--modes float,dynamic,int4]

The models are downloaded and exported to FOLDER, once. That needs transformers==4.49.0, tf-keras, and espeak-ng to
speak the sentences. Run it on an idle machine.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import numpy as np

from atoll.runtime.litert import LiteRT

from .race import METER, python

SENTENCES = [
    "The library opens at nine and closes late on the first Friday of each month.",
    "She planted apple trees along the fence, although the soil there was full of stones.",
    "Please bring a warm coat, because the evenings in the mountains are often cold.",
    "After the storm the fishermen repaired their boats and went back out to sea.",
    "The committee will publish its report as soon as all the members have signed it.",
    "My brother bakes bread every morning and sells it at the market near the river.",
    "Nobody in the village could remember when the bridge had last been painted.",
    "If the weather stays dry, we can finish the roof before the end of the week.",
]
PROMPT, SOURCE_LENGTH = 12, 32  # tokens


class Decoder(NamedTuple):
    repository: str
    kind: str  # "speech", "text" or "translation"
    new_tokens: int
    beams: int = 1


DECODERS = {
    "whisper_tiny": Decoder("openai/whisper-tiny", "speech", 223),
    "whisper_base": Decoder("openai/whisper-base", "speech", 223),
    "distilgpt2": Decoder("distilbert/distilgpt2", "text", 64),
    "gpt2": Decoder("openai-community/gpt2", "text", 240),
    "t5_small": Decoder("google-t5/t5-small", "translation", 48),
    "t5_small_beams": Decoder("google-t5/t5-small", "translation", 48, beams=4),
}
RIVAL = """
import pathlib, sys, tensorflow as tf
converter = tf.lite.TFLiteConverter.from_saved_model(sys.argv[1])
converter.optimizations = [tf.lite.Optimize.DEFAULT] * (sys.argv[3] != "float")
pathlib.Path(sys.argv[2]).write_bytes(converter.convert())
"""
ONE_CALL = """
import sys, numpy
from ai_edge_litert.interpreter import Interpreter
Interpreter(sys.argv[1], num_threads=1).get_signature_runner()(x=numpy.load(sys.argv[2])["x"][0])
"""


def spoken(sentence):
    """At 16 kHz. espeak-ng gives 16-bit samples at 22,050 Hz, after a header of 44 bytes."""
    wave = subprocess.run(["espeak-ng", "--stdout", "-s", "150", sentence], capture_output=True, check=True).stdout
    samples = np.frombuffer(wave[44:], np.int16) / 2**15
    return np.interp(np.arange(0, len(samples), 22050 / 16000), np.arange(len(samples)), samples)


def export(decoder, folder):
    """The model, with an input for each sentence and TensorFlow's tokens for it."""
    import tensorflow as tf
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(decoder.repository)
    settings = {"max_new_tokens": decoder.new_tokens, "num_beams": decoder.beams}
    if decoder.kind == "speech":
        model = transformers.TFWhisperForConditionalGeneration.from_pretrained(decoder.repository)
        inputs = transformers.WhisperFeatureExtractor()(list(map(spoken, SENTENCES)), sampling_rate=16000)
        x = np.float32(inputs.input_features)
        settings["forced_decoder_ids"] = tokenizer.get_decoder_prompt_ids(task="transcribe", language="en")
    elif decoder.kind == "text":
        model = transformers.TFAutoModelForCausalLM.from_pretrained(decoder.repository)
        x = np.int32([ids[:PROMPT] for ids in tokenizer(SENTENCES).input_ids])
        settings["pad_token_id"] = tokenizer.eos_token_id
    else:
        model = transformers.TFAutoModelForSeq2SeqLM.from_pretrained(decoder.repository)
        tasks = [f"translate English to French: {sentence}" for sentence in SENTENCES]
        x = np.int32(tokenizer(tasks, padding="max_length", max_length=SOURCE_LENGTH, truncation=True).input_ids)

    serve = tf.function(lambda x: {"y": model.generate(x, **settings)})
    root, signature = tf.Module(), serve.get_concrete_function(tf.TensorSpec(x[:1].shape, x.dtype, "x"))
    root.weights = model.weights
    tf.saved_model.save(root, str(folder), signatures=signature)
    np.savez(folder / "calls.npz", x=x[:, None], y=[signature(tf.constant(each[None]))["y"][0] for each in x])


def edit_distance(first, second):
    row = list(range(len(second) + 1))
    for count, word in enumerate(first, 1):
        above, row = row, [count]
        for place, other in enumerate(second):
            row.append(min(above[place] + (word != other), above[place + 1] + 1, row[place] + 1))
    return row[-1]


def quality(decoder, tokens, expected):
    """Against what was said, or else against the source's own output. A free text parts from that for good."""
    if decoder.kind == "text":
        return f"{np.cumprod(tokens == expected, 1)[:, PROMPT:].sum(1).mean():.0f} tokens"
    from tokenizers import Tokenizer

    def words(text):
        return "".join(letter if letter.isalnum() else " " for letter in text.lower()).split()

    decode = Tokenizer.from_pretrained(decoder.repository).decode_batch
    wanted = list(map(words, SENTENCES if decoder.kind == "speech" else decode(expected.tolist())))
    errors = sum(map(edit_distance, map(words, decode(tokens.tolist())), wanted))
    return f"{100 * errors / sum(map(len, wanted)):.1f}%"


def converted(tool, mode, folder, file):
    """Seconds and MiB, or None if the converter gives no model."""
    command = [sys.executable, "-c", RIVAL, folder, file, mode]
    if tool == "atoll":
        command = [Path(sys.executable).with_name("atoll"), "convert", folder, "-o", file]
        command += [] if mode == "float" else ["--quantize", mode]
    return python(METER, *command, seconds=600)


def measured(decoder, folder, files):
    """For each file its quality, and the median milliseconds of a call, with the files taking turns."""
    calls, models = np.load(folder / "calls.npz"), {tool: LiteRT(file) for tool, file in files.items()}
    tokens, times = {tool: [] for tool in files}, {tool: [] for tool in files}
    for x in calls["x"]:
        for tool, model in models.items():
            start = time.perf_counter()
            tokens[tool].append(model.run({"x": x})["y"][0])
            times[tool].append(1e3 * (time.perf_counter() - start))
    return {
        tool: (quality(decoder, np.array(tokens[tool]), calls["y"]), statistics.median(times[tool])) for tool in files
    }


def rows(name, root, modes):
    decoder, folder = DECODERS[name], root / name
    if not (folder / "calls.npz").exists():
        export(decoder, folder)
    costs = {}
    for mode in modes:
        own_modes = {"tensorflow": "float" if mode == "float" else "dynamic", "atoll": mode}
        files = {tool: root / f"{name}.{tool}.{own}.tflite" for tool, own in own_modes.items()}
        for tool, file in files.items():
            if file not in costs:
                costs[file] = converted(tool, own_modes[tool], folder, file)
        made = {tool: file for tool, file in files.items() if costs[file]}
        cells = {tool: ["-"] * 6 for tool in files}
        for tool, (score, latency) in measured(decoder, folder, made).items():
            (seconds, memory), size = costs[made[tool]], made[tool].stat().st_size / 2**20
            _, footprint = python(METER, sys.executable, "-c", ONE_CALL, made[tool], folder / "calls.npz", seconds=600)
            cells[tool] = [
                score,
                *(f"{x:,.0f}" for x in (latency, footprint, size)),
                f"{seconds:.3g}",
                f"{memory:,.0f}",
            ]
        yield f"`{name}`", mode, *map(" / ".join, zip(*cells.values(), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(DECODERS), help=", ".join(DECODERS))
    parser.add_argument("--modes", default="float,dynamic,int4")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    columns = [
        "Model",
        "Mode",
        "Quality",
        "Latency, ms",
        "Memory, MiB",
        "Size, MiB",
        "Conversion, s",
        "Its memory, MiB",
    ]
    print("|", " | ".join(columns), "|\n" + "| --- " * len(columns) + "|")
    for name in args.names:
        for cells in rows(name, args.folder, args.modes.split(",")):
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
