"""Lookup tables, as the interpreter runs them."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from atoll.dialects import resources, tf_saved_model
from atoll.ir import Array, DType, Op, PartialShape, Undecided, Unsupported, Value

from ..builder import Builder
from ..table import fallback, shape_rule, stateful_kernel
from .variables import State, shared

_LINE_NUMBER, _WHOLE_LINE = -1, -2


@dataclass
class Table:
    key_dtype: DType
    value_dtype: DType
    value_shape: tuple[int, ...]
    unused_keys: list[Any]  # what marks the empty buckets of a dense table
    entries: dict[Any, Any] = field(default_factory=dict)

    def insert(self, keys: Array, values: Array) -> None:
        self.entries.update(zip(keys.ravel().tolist(), values.reshape(-1, *self.value_shape).tolist(), strict=True))
        for key in self.unused_keys:
            self.entries.pop(key, None)

    def export(self) -> list[Array]:
        """Its keys in rising order, and their values."""
        keys = np.array(list(self.entries), self.key_dtype.numpy)
        values = np.array(list(self.entries.values()), self.value_dtype.numpy).reshape(-1, *self.value_shape)
        order = keys.argsort()
        return [keys[order], values[order]]


def value_shape(table: Op) -> tuple[int, ...]:
    """The shape of one entry's value."""
    return tuple(table.attrs["value_shape"].dims or ()) if "value_shape" in table.attrs else ()


shape_rule(*resources.TABLES, "LookupTableSizeV2")(lambda *operands: ())


@stateful_kernel(*resources.TABLES)
def _table(state: State, *unused_keys: Array, op: Op) -> Array:
    if any(key.ndim for key in unused_keys):
        raise Unsupported("its keys are vectors")
    return shared(
        state, op, Table(op["key_dtype"], op["value_dtype"], value_shape(op), [k.item() for k in unused_keys])
    )


@fallback(*(name for name in resources.TABLES if "Mutable" in name))
def _written_table(b: Builder, *operands: Value) -> None:
    raise Unsupported(
        "the model changes this table as it runs, and only fixed tables convert",
        "keep the entries in a tf.Variable, or leave out the signatures that change them with --signature",
    )


@shape_rule("LookupTableFindV2")
def _found_shape(table: Value, keys: Value, default: Value) -> PartialShape:
    if (maker := table.made_by(*resources.TABLES)) is None:
        raise Undecided("the shape of the table's values is unknown")
    return (*keys.shape, *value_shape(maker))


@stateful_kernel("LookupTableFindV2")
def _find(state: State, handle: Array, keys: Array, default: Array) -> Array:
    table: Table = handle.item()
    found = np.broadcast_to(default, (*keys.shape, *table.value_shape)).copy()
    for position, key in np.ndenumerate(keys):
        if key in table.entries:
            found[position] = table.entries[key]
    return found


@stateful_kernel("LookupTableSizeV2")
def _size(state: State, handle: Array) -> Array:
    return np.array(len(handle.item().entries), np.int64)


@stateful_kernel("LookupTableExportV2")
def _export(state: State, handle: Array) -> list[Array]:
    table: Table = handle.item()
    return table.export()


@stateful_kernel("LookupTableInsertV2")
def _insert(state: State, handle: Array, keys: Array, values: Array) -> None:
    handle.item().insert(keys, values)


@stateful_kernel("LookupTableRemoveV2")
def _remove(state: State, handle: Array, keys: Array) -> None:
    for key in keys.ravel().tolist():
        handle.item().entries.pop(key, None)


@stateful_kernel("LookupTableImportV2", "InitializeTableV2")
def _import(state: State, handle: Array, keys: Array, values: Array) -> None:
    handle.item().entries.clear()
    handle.item().insert(keys, values)


@stateful_kernel("InitializeTableFromTextFileV2")
def _import_file(state: State, handle: Array, filename: Array, *, op: Op, vocab_size: int) -> None:
    table: Table = handle.item()
    lines = _read_asset(op, os.fsdecode(filename.item())).replace(b"\r", b"").splitlines()
    if vocab_size > len(lines):
        raise ValueError(f"the vocabulary has {len(lines)} lines, not {vocab_size}")
    lines = lines if vocab_size < 0 else lines[:vocab_size]
    keys = _column(op, lines, op["key_index"], table.key_dtype)
    _import(state, handle, keys, _column(op, lines, op["value_index"], table.value_dtype))


def _read_asset(op: Op, path: str) -> bytes:
    """A model may name any path, and what is read here ends up in the output. So only its own assets are read."""
    *_, module = op.ancestors()
    if all(asset["filename"] != path for asset in module.body.ops if asset.name == tf_saved_model.ASSET):
        raise ValueError(f"the file {path!r} is not among the model's assets; save it as a tf.saved_model.Asset")
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise ValueError(f"the asset {path!r} cannot be read: {error.strerror}") from error


def _column(op: Op, lines: list[bytes], index: int, dtype: DType) -> Array:
    if index == _LINE_NUMBER:
        return np.arange(len(lines)) + int(op["offset"])
    delimiter = os.fsencode(op["delimiter"])
    fields = lines if index == _WHOLE_LINE else [line.split(delimiter)[index] for line in lines]
    return np.array(fields, object) if dtype.kind == "string" else np.array(fields).astype(dtype.numpy)
