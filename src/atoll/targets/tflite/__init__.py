"""The LiteRT target: core ops become builtin ops."""

from __future__ import annotations

import functools
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from atoll import frontends
from atoll.dialects import tfl
from atoll.interface import is_tflite
from atoll.ir import Array, Op, UsageError
from atoll.ir.passes import Pass

from ..target import (
    Devices,
    OpTime,
    Output,
    Runner,
    Runtime,
    Target,
    Verdict,
    max_list_size_option,
    option,
    pad_outputs_option,
    round_float64_option,
)

if TYPE_CHECKING:
    from atoll.samples import Data


@dataclass(frozen=True)
class Options:
    runtime: str = option("litert", "What is to run a .tflite file.", ("litert", "gpu", "micro"), is_hint=True)
    min_runtime: str | None = option(None, "Keep to what this release runs, such as 2.14.", metavar="RELEASE")
    quantize: str | None = option(None, "Shrink a .tflite.", ("float16", "dynamic", "int8", "int16x8", "int4"))
    calibration: Data | None = option(None, "Typical inputs for int8, as .npy or .npz.", Path)
    # In Python it may be a pair: for the inputs, and for the outputs.
    io_type: str | tuple[str, str] | None = option(None, "Quantise inputs and outputs too.", ("int8", "uint8", "int16"))
    float_ops: str | None = option(None, "In an int8 model. --io-type implies refuse.", ("allow", "refuse"))
    keep_float: Sequence[str] | None = option(None, "Do not quantise these nodes.", metavar="PATTERN", multiple=True)
    max_error: float | None = option(None, "Quantise only as much as keeps the error within this, such as 0.02.", float)
    int4_layers: str | None = option(None, "Those that 4 bits make faster, or all.", ("fast", "all"))
    keep_origins: bool = option(False, "List each op's source nodes, whatever room that takes.", bool, is_hint=True)
    # In Python it may be "dense", for dense layers alone.
    per_tensor: bool | str | None = option(None, "One scale for a layer's weights, not one a channel.", bool)
    quantize_variables: bool | None = option(None, "In an int8 model, even where float ops may stay.", bool)
    # In Python, a range may be a pair, and those of inputs a dictionary.
    input_range: Any = option(None, "An input's range, for int8.", metavar="NAME=LOW,HIGH", multiple=True)
    default_range: Any = option(None, "For int8: the range of each tensor that has none.", metavar="LOW,HIGH")
    sparse: bool = option(False, "Store pruned weights without their zeros.", bool)
    no_screening: bool = option(False, "Compute all logits of a greedy decoder, by one table.", bool, is_hint=True)
    round_float64: bool = round_float64_option()
    max_list_size: int | None = max_list_size_option()
    pad_outputs: bool = pad_outputs_option()


# The options that have no use without `quantize`.
REFINEMENTS = (
    "calibration",
    "io_type",
    "float_ops",
    "keep_float",
    "max_error",
    "int4_layers",
    "per_tensor",
    "quantize_variables",
    "input_range",
    "default_range",
)


def _passes(module: Op, options: Options) -> list[Pass]:
    from .lowering import amending, lowering
    from .min_runtime import check_release, parse_release

    passes = amending(options) if is_tflite(module) else [*frontends.to_core(module), *lowering(options)]
    if options.keep_origins or options.runtime == "micro":  # where flash is dear
        passes.append(_keep_origins if options.keep_origins else _drop_origins)
    if options.sparse:
        from .sparse_weights import store_sparse

        if options.runtime == "micro":
            raise UsageError("TFLite Micro has no kernel for sparse weights. Leave out --sparse.")
        passes.append(store_sparse)
    passes.append(functools.partial(check_release, asked=parse_release(options.min_runtime)))
    if options.runtime == "gpu":
        from .verdicts import report_gpu

        passes.append(report_gpu)
    return passes


def _keep_origins(module: Op) -> None:
    module.attrs[tfl.KEEPS_ORIGINS] = True


def _drop_origins(module: Op) -> None:
    module.attrs.setdefault(tfl.KEEPS_ORIGINS, False)


def _write(module: Op, output: Output) -> None:
    from atoll.formats.tflite import c_array, writer

    if output.path and output.suffix == ".h":
        _drop_origins(module)
        writer.write(module, model := io.BytesIO())
        operators = [op for op in module.walk() if tfl.builtin(op.name)]
        c_array.write(model.getvalue(), output.path.stem, operators, output.file)
    else:
        writer.write(module, output.file)


def _start(path: Path) -> Runner:
    from atoll.runtime.litert import LiteRT

    try:
        return LiteRT(path)
    except (RuntimeError, ValueError) as error:
        raise UsageError(f"LiteRT cannot load {path}: {error}") from None


def _time_ops(path: Path, inputs: Mapping[str, Array], signature: str, calls: int) -> list[OpTime]:
    from .profiling import time_ops

    return time_ops(path, inputs, signature, calls)


def _judge(module: Op, runtime: str) -> Verdict:
    from .verdicts import JUDGES

    return JUDGES[runtime](module)


TARGET = Target(
    "tflite",
    (".tflite", ".h"),
    _passes,
    _write,
    Options,
    reader=frontends.tflite.SOURCE,
    runtime=Runtime("LiteRT", _start, _time_ops, "XNNPACK"),
    devices=Devices("runtime", {"CPU": "litert", "GPU": "gpu", "Micro": "micro"}, _judge),
)
