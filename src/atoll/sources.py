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
    """A model of any kind as a module. `keep_edges` keeps all control edges."""
    path = Path(model)
    if is_keras(path):
        return _read_keras(path, keep_edges, selection)
    if not is_whole(path):
        from atoll.formats.models import read_model

        return read_model(path, keep_edges=keep_edges, **selection)
    if given := [name for name, value in selection.items() if value]:
        raise UsageError(f"{path} is taken whole: '{given[0]}' applies to SavedModels and GraphDefs")
    if path.suffix.lower() == ".tflite":
        from atoll.formats import tflite

        return tflite.read(path)
    return _read_text(path)


def is_keras(path: Path) -> bool:
    return path.suffix.lower() in (".keras", ".h5", ".hdf5") and not (path / "saved_model.pb").exists()


def is_whole(path: Path) -> bool:
    """Whether no `Selection` applies to this model."""
    return path.suffix.lower() in (".tflite", ".mlir", ".mlirbc") and not path.is_dir()


def _read_keras(path: Path, keep_edges: bool, selection: Selection) -> Op:
    from atoll import exporting
    from atoll.formats.saved_model import DEFAULT_KEY

    selection = {**selection, "signatures": selection.get("signatures") or [DEFAULT_KEY]}
    with exporting.saved_keras(exporting.load_keras(path)) as folder:
        return read(folder, keep_edges=keep_edges, **selection)


def _read_text(path: Path) -> Op:
    import atoll.dialects.syntax
    import atoll.dialects.verifiers  # noqa: F401
    from atoll.ir.text import parse
    from atoll.ir.verify import verify

    try:
        module = parse(
            _artifact_text(path) if path.suffix.lower() == ".mlirbc" else path.read_text("utf-8-sig"), str(path)
        )
    except (OSError, UnicodeError) as error:
        raise ModelError(f"{path} cannot be read as MLIR text: {error}") from None
    if module.body.first is None:
        raise ModelError(f"{path} is empty")
    verify(module)
    return module


def _artifact_text(path: Path) -> str:
    try:
        from jax.interpreters import mlir
        from jaxlib.mlir.dialects import stablehlo
    except ImportError:
        raise UsageError(f"reading {path} needs jax: pip install jax") from None
    try:
        module = stablehlo.deserialize_portable_artifact(mlir.make_ir_context(), path.read_bytes())
    except ValueError:
        raise ModelError(f"{path} is no portable artifact of StableHLO that this jaxlib reads") from None
    return str(module.operation.get_asm(print_generic_op_form=True))
