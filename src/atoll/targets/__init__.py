"""Lowering of core ops to what a runtime executes. Each target offers `passes(options)`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from atoll.ir import Array


@dataclass(frozen=True)
class Options:
    """What a user may ask of a target."""

    runtime: str = "litert"  # or "micro"
    max_list_size: int | None = None  # room for a value that grows, where a target needs fixed shapes
    pad_outputs: bool = False  # there too, an output whose shape depends on data is padded, and its shape added
    quantize: str | None = None  # "float16", "dynamic", "int8" or "int16x8"
    calibration: Iterable[tuple[str, Mapping[str, Array]]] | None = None  # samples: a signature's key and its inputs
    io_type: str | tuple[str, str] | None = None  # of a quantised model's inputs and outputs, or one for each
