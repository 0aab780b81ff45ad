"""The ops that make and use handles to variables and tables."""

from __future__ import annotations

from atoll.ir import Effect, Op, Type, Value
from atoll.ir.spec import define
from atoll.ir.types import RESOURCE

READ, ASSIGN, VAR_HANDLE = "tf.ReadVariableOp", "tf.AssignVariableOp", "tf.VarHandleOp"
IS_INITIALIZED = "tf.VarIsInitializedOp"
LOCAL_VARIABLE = "tf.MlirLocalVarOp"  # a new variable each time that it runs
VARIABLES = (VAR_HANDLE, LOCAL_VARIABLE)
TABLES = ("tf.HashTableV2", "tf.MutableHashTableV2", "tf.MutableHashTableOfTensorsV2", "tf.MutableDenseHashTableV2")
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # the name by which TensorFlow asks for a resource of its own

define(LOCAL_VARIABLE, Effect.READ)


def is_handle(value: Value) -> bool:
    return value.type.dtype.kind == "resource"


def is_local(handle: Value) -> bool:
    """Whether it is a new variable, which no name leads to."""
    maker = handle.made_by(*VARIABLES)
    return maker is not None and shared_name(maker) is None


def handle_type(held: Type) -> Type:
    return Type(RESOURCE.holding(held), ())


def held_type(handle: Value) -> Type | None:
    """The type of a variable's value, where its handle tells."""
    return next(iter(handle.dtype.subtypes), None)


def shared_name(op: Op) -> tuple[str, str, str] | None:
    """What all ops that give one resource have in common: its kind, container and name. None for a new resource."""
    if op.name != VAR_HANDLE and op.name not in TABLES:
        return None
    name = op.attrs.get("shared_name") or op.loc.name or str(op.loc)
    return None if name == _ANONYMOUS else (op.name, op.attrs.get("container", ""), name)
