"""A table that nothing writes becomes a search in constants. One with string keys keeps a table for the search."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from atoll.analysis.handles import Handles, is_reader
from atoll.dialects import func, resources, tf_saved_model
from atoll.ir import Array, Effect, Op, Type, Value, module_pass
from atoll.ir.types import I32, I64, RESOURCE, STRING
from atoll.ops import Builder
from atoll.ops.inference import infer_block
from atoll.ops.state.tables import value_shape

from .handles import drop_handles

_FIXED_TABLE, _FIND, _SIZE = "tf.HashTableV2", "tf.LookupTableFindV2", "tf.LookupTableSizeV2"
_IMPORTS = ("tf.LookupTableImportV2", "tf.InitializeTableV2")


def fill_at_start(module: Op, table: Op, operands: Sequence[Any], keys: Array, values: Array) -> None:
    """Has the initialiser fill the table that an op like `table` gives."""
    b = Builder(tf_saved_model.last_initializer(module).body.terminator)
    b.loc = table.loc
    constants = [b.const(operand, table["key_dtype"]) for operand in operands]
    handle = b.create(table.name, constants, [Type(RESOURCE, ())], table.attrs.copy()).result
    b.op("LookupTableImportV2", handle, keys, values)


@module_pass("tf-freeze-tables")
def freeze_tables(module: Op) -> None:
    """Turns lookups in tables that are filled once with constants into tensor ops."""
    tables = {resources.shared_name(op): op for op in module.walk(*resources.TABLES)}
    if not tables:
        return
    for function in func.functions(module):
        infer_block(function.body)
    handles = Handles(module)
    first = tf_saved_model.initializers(module)
    for name, table in tables.items():
        if name not in handles.mingled and _freeze(module, table, handles.users[name], first):
            drop_handles([handle for handle, origins in handles.origins.items() if origins == (name,)])
    left = (op for function in tf_saved_model.initializers(module) for op in function.body.ops[:-1])
    if all(op.effect < Effect.WRITE for op in left):
        tf_saved_model.drop_initializers(module)


def _freeze(module: Op, table: Op, users: list[Op], initializers: list[Op]) -> bool:
    """Replaces all users of a table, if it can."""
    writers = [op for op in users if not is_reader(op)]
    if users and not writers and table.name == _FIXED_TABLE:
        raise table.error("gives a table that nothing fills; convert a SavedModel whose init op does")
    at_start = all(op.owner in initializers for op in writers)
    contents = _contents(table, writers) if at_start or table.name == _FIXED_TABLE else None
    is_native = (table.name, table["key_dtype"], table["value_dtype"]) == (_FIXED_TABLE, STRING, I64)
    if contents is None or (is_native and at_start and len(contents[0])):
        return False
    keys, values = contents
    locate = _by_index_table(module, table, keys) if table["key_dtype"] is STRING and len(keys) else _by_search(keys)
    for op in users:
        with Builder(op) as b:
            if op.name == _FIND:
                op.replace_with([_find(b, locate, values, *op.operands[1:])])
            elif op.name == _SIZE:
                op.replace_with([b.const(len(keys), I64)])
            else:
                op.replace_with([b.const(array) for array in contents] if op.results else [])
    return True


def _contents(table: Op, writers: list[Op]) -> tuple[Array, Array] | None:
    """Its keys in rising order, and their values."""
    if not writers:
        return np.empty(0, table["key_dtype"].numpy), np.empty((0, *value_shape(table)), table["value_dtype"].numpy)
    if len(writers) > 1 or writers[0].name not in _IMPORTS:
        return None
    keys, values = (operand.constant for operand in writers[0].operands[1:])
    if keys is None or values is None:
        return None
    keys, order = np.unique(keys, return_index=True)
    return keys, values.reshape(-1, *value_shape(table))[order]


Locate = Callable[[Builder, Value], Value]  # the position of each wanted key, or else the number of keys


def _by_search(keys: Array) -> Locate:
    def locate(b: Builder, wanted: Value) -> Value:
        if not len(keys):
            return b.ZerosLike(b.arange(b.Size(wanted)))
        known, low, length = b.const(keys), b.const([0]), len(keys)
        while length > 1:  # the last key that is not above the wanted one is among `length` keys from `low` on
            middle = low + length // 2
            low = b.where(b.GatherV2(known, middle, 0) <= wanted, middle, low)
            length -= length // 2
        return b.where(b.Equal(b.GatherV2(known, low, 0), wanted), low, len(keys))

    return locate


def _by_index_table(module: Op, table: Op, keys: Array) -> Locate:
    name = "/".join(filter(None, (*(resources.shared_name(table) or ()), "index")))
    attrs = {"shared_name": name, "key_dtype": STRING, "value_dtype": I64}
    index = Op(_FIXED_TABLE, (), [Type(RESOURCE, ())], attrs, loc=table.loc)
    fill_at_start(module, index, (), keys, np.arange(len(keys), dtype=np.int64))

    def locate(b: Builder, wanted: Value) -> Value:
        return b.cast(b.LookupTableFindV2(*b.copy(index, {}), wanted, b.const(len(keys), I64)), I32)

    return locate


def _find(b: Builder, locate: Locate, values: Array, wanted: Value, default: Value) -> Value:
    count, entry = len(values), list(values.shape[1:])
    positions = locate(b, b.Reshape(wanted, [-1]))
    if default.constant is not None and default.constant.ndim <= len(entry):
        found = b.GatherV2(np.concatenate([values, np.broadcast_to(default.constant, [1, *entry])]), positions, 0)
    else:
        found = b.GatherV2(np.resize(values, [count + 1, *entry]), positions, 0)
        found = b.where(b.Reshape(positions < count, [-1, *[1] * len(entry)]), found, b.Reshape(default, [-1, *entry]))
    return b.Reshape(found, b.concat([b.Shape(wanted), entry], 0) if entry else b.Shape(wanted))
