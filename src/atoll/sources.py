"""Opening a model of any kind that atoll reads."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias, TypedDict, Unpack

from atoll.ir import ModelError, Op, UsageError

PathLike: TypeAlias = str | os.PathLike[str]


class Selection(TypedDict, total=False):
    """Which part of a model to take."""

    signatures: Sequence[str]  # keys; by default all
    inputs: Sequence[str]  # tensors to feed
    outputs: Sequence[str]  # tensors to fetch
    input_shapes: Mapping[str, Sequence[int | None]]  # -1 and None are open
    tags: Sequence[str] | None  # of the MetaGraph, where a SavedModel has several


def read(model: PathLike, *, keep_edges: bool = False, **selection: Unpack[Selection]) -> Op:
    """A SavedModel, a GraphDef, a .tflite file or MLIR text, as a module. `keep_edges` keeps all control edges."""
    path = Path(model)
    if path.suffix not in (".tflite", ".mlir") or path.is_dir():
        from atoll.formats.models import read_model

        return read_model(path, keep_edges=keep_edges, **selection)
    if given := [name for name, value in selection.items() if value]:
        raise UsageError(f"{path} is converted whole: '{given[0]}' applies to SavedModels and GraphDefs")
    if path.suffix == ".tflite":
        from atoll.formats import tflite

        return tflite.read(path)
    return _read_text(path)


def _read_text(path: Path) -> Op:
    import atoll.dialects.syntax
    import atoll.dialects.verifiers  # noqa: F401
    from atoll.ir.text import parse
    from atoll.ir.verify import verify

    try:
        module = parse(path.read_text(encoding="utf-8-sig"), str(path))
    except (OSError, UnicodeError) as error:
        raise ModelError(f"{path} cannot be read as MLIR text: {error}") from None
    verify(module)
    return module
