"""The command line of TensorFlow's `tflite_convert`, said in that of `atoll convert`."""

from __future__ import annotations

import argparse

import click

_MODELS = ("saved_model_dir", "keras_model_file", "graph_def_file")
_RENAMED = {
    "output_file": "--output",
    "saved_model_tag_set": "--tags",
    "saved_model_signature_key": "--signature",
    "input_arrays": "--inputs",
    "output_arrays": "--outputs",
}
_ONLY = {"output_format": "TFLITE", "inference_type": "FLOAT", "inference_input_type": "FLOAT"}
_QUANTIZING = ("post_training_quantize", "quantize_to_float16")
# These choose among TensorFlow's converters, or allow what atoll never needs.
_NEEDLESS = ("enable_v1_converter", "allow_custom_ops", "enable_select_tf_ops", "allow_nonexistent_arrays")
_NEEDLESS_WITH_VALUE = (
    "experimental_new_converter", "experimental_new_quantizer", "target_ops", "experimental_select_user_tf_ops",
    "drop_control_dependency", "reorder_across_fake_quant", "change_concat_input_ranges",
)  # fmt: skip
_INSTEAD = {
    **dict.fromkeys(
        ("mean_values", "std_dev_values", "default_ranges_min", "default_ranges_max"),
        "Ranges come from data: use --quantize int8 --calibration FILE --io-type uint8.",
    ),
    **dict.fromkeys(("dump_graphviz_dir", "dump_graphviz_video", "conversion_summary_dir"), "Use atoll view."),
    "custom_opdefs": "Define the op in a module of your own, and pass --plugin.",
}


def translate(args: list[str]) -> list[str]:
    """Arguments that are none of tflite_convert's stay as they are."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for name in (*_MODELS, *_RENAMED, *_ONLY, "input_shapes"):
        parser.add_argument(f"--{name}")
    for name in (*_QUANTIZING, *_NEEDLESS):
        parser.add_argument(f"--{name}", action="store_true", default=None)
    for name in (*_NEEDLESS_WITH_VALUE, *_INSTEAD):
        parser.add_argument(f"--{name}", nargs="?", const="")
    try:
        flags, words = parser.parse_known_args(args)
    except argparse.ArgumentError as error:
        raise click.UsageError(str(error)) from None
    given = {name: value for name, value in vars(flags).items() if value is not None}
    _refuse_what_differs(given)
    words += [given[name] for name in _MODELS if name in given]
    words += [f"{flag}={given[name]}" for name, flag in _RENAMED.items() if name in given]
    words += ["--to=tflite"] if "output_file" in given else []
    if given.keys() & _QUANTIZING:
        words.append("--quantize=float16" if "quantize_to_float16" in given else "--quantize=dynamic")
    return words + (_shapes(given.get("input_arrays", ""), given["input_shapes"]) if "input_shapes" in given else [])


def _refuse_what_differs(given: dict[str, str]) -> None:
    for name, value in given.items():
        if name in _INSTEAD:
            raise click.UsageError(f"atoll has no --{name}. {_INSTEAD[name]}")
        if name in _ONLY and not value.upper().startswith(_ONLY[name]):
            instead = _INSTEAD["conversion_summary_dir" if name == "output_format" else "mean_values"]
            raise click.UsageError(f"atoll has no --{name}={value}. {instead}")


def _shapes(inputs: str, shapes: str) -> list[str]:
    """There, colons part the shapes, which go by the order of the inputs."""
    names, each = inputs.split(","), shapes.split(":")
    if not inputs or len(names) != len(each):
        raise click.UsageError("--input_shapes needs one shape for each of --input_arrays.")
    return [f"--input-shape={name}={shape}" for name, shape in zip(names, each, strict=True)]
