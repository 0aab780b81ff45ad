"""The arguments and options that several commands share."""

from __future__ import annotations

import importlib
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])
PATH = click.Path(path_type=Path, readable=False)  # what is wrong with a path is for its reader to say


def _names(ctx: click.Context, param: click.Parameter, lists: tuple[str, ...]) -> list[str]:
    return [name.strip() for names in lists for name in names.split(",") if name.strip()]


def _shapes(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[int]]:
    shapes = {}
    for text in texts:
        name, _, dims = text.rpartition("=")
        try:
            shapes[name] = [
                -1 if dim in ("?", "None") else int(dim) for dim in dims.strip("[]() ").replace(",", " ").split()
            ]
        except ValueError:
            name = ""
        if not name or min(shapes[name], default=0) < -1:
            raise click.BadParameter(f"{text!r} is not of the form NAME=1,-1,3")
    return shapes


def _load_plugins(ctx: click.Context, param: click.Parameter, names: tuple[str, ...]) -> None:
    for name in names:
        try:
            runpy.run_path(name) if name.endswith(".py") else importlib.import_module(name)
        except (ImportError, OSError) as error:
            raise click.BadParameter(str(error)) from None


plugin_option = click.option(
    "--plugin", multiple=True, metavar="MODULE", callback=_load_plugins, expose_value=False,
    help="A module or .py file of your own that defines ops or passes.",
)  # fmt: skip
_SELECTION = (
    click.option("--signature", "signatures", multiple=True, metavar="KEY", help="A signature to take. [default: all]"),
    click.option("--inputs", multiple=True, metavar="A,B", callback=_names, help="The tensors to feed."),
    click.option("--outputs", multiple=True, metavar="C,D", callback=_names, help="The tensors to fetch."),
    click.option(
        "--input-shape", "input_shapes", multiple=True, metavar="NAME=1,-1,3", callback=_shapes,
        help="An input's shape: -1 is open, and no sizes make a scalar.",
    ),
    click.option("--tags", multiple=True, metavar="A,B", callback=_names, help="The tags of a SavedModel's graph."),
    plugin_option,
)  # fmt: skip
_TARGET = (
    click.option("--runtime", type=click.Choice(["litert", "micro"]), help="What is to run a .tflite file."),
    click.option("--quantize", type=click.Choice(["float16", "dynamic", "int8", "int16x8"]), help="Shrink a .tflite."),
    click.option("--calibration", type=PATH, metavar="FILE", help="Typical inputs for int8, as .npy or .npz."),
    click.option("--io-type", type=click.Choice(["int8", "uint8", "int16"]), help="Quantise inputs and outputs too."),
    click.option("--max-list-size", type=click.IntRange(1), help="For StableHLO: room for what grows in a loop."),
    click.option("--pad-outputs", is_flag=True, help="For StableHLO: pad an output whose shape depends on data."),
)
data_option = click.option(
    "--data", type=PATH, metavar="FILE", help="Inputs: .npy for one, or .npz by name.  [default: drawn at random]"
)
seed_option = click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="The seed of drawn inputs.")


def _all_of(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


selection_options = _all_of(*_SELECTION)  # their values make a `sources.Selection`
settings_options = _all_of(*_SELECTION, *_TARGET)  # and these a `conversion.Settings`
