"""Lowering of core ops to what a runtime executes. Each target offers `passes(options)`."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """What a user may ask of a target."""

    runtime: str = "litert"  # or "micro"
    max_list_size: int | None = None  # room for a value that grows, where a target needs fixed shapes
    pad_outputs: bool = False  # there too, an output whose shape depends on data is padded, and its shape added
