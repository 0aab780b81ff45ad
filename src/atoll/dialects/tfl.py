"""The `tfl` dialect: LiteRT's builtin ops, from its schema.

An op is named after its builtin in lower case, and its attributes after the fields of its options. Enumerations are
strings, such as `padding = "SAME"`, and element types are `DType`s. An attribute that is absent has its default.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from atoll.ir import Array, Block, Builder, DType, Effect, Op, Symbol, Type, Value
from atoll.ir import types as t
from atoll.ir.spec import Spec, define, define_dialect

from . import func, quant, tf

CONST, QCONST, NO_VALUE, VARIABLE = "tfl.pseudo_const", "tfl.pseudo_qconst", "tfl.no_value", "tfl.pseudo_variable"
IF, WHILE, YIELD = "tfl.if", "tfl.while", "tfl.yield"
SPARSE_CONST = "tfl.pseudo_sparse_const"  # its value is the bytes that are stored
CONSTANTS = (CONST, QCONST, *tf.CONSTANTS)
NOT_OPERATORS = frozenset((*CONSTANTS, SPARSE_CONST, NO_VALUE, VARIABLE, "func.return"))  # in a file
ACTIVATION = "fused_activation_function"
NONE = t.bare("none")  # the type of an optional operand that is left out
ROLES = {WHILE: ("cond", "body"), IF: ("then", "else")}  # of their regions
# Fields of the schema's Tensor that a type does not give: a dictionary on an argument or a returned value, and a list
# of them on an op. An input's `shape` holds until it is resized.
TENSOR = "tfl.tensor"
KEEPS_ORIGINS = "tfl.keeps_origins"  # on a module: whether its file lists the source nodes of its ops
SCHEMA_VERSION = "tfl.schema_version"  # on a module that was read from a file

# By the schema's TensorType enum.
TENSOR_TYPES: tuple[DType, ...] = (
    t.F32, t.F16, t.I32, t.U8, t.I64, t.STRING, t.BOOL, t.I16, t.C64, t.I8, t.F64, t.C128, t.U64, t.RESOURCE,
    t.VARIANT, t.U32, t.U16, t.dtype_named("i4"), t.BF16, t.dtype_named("i2"), t.dtype_named("ui4"),
    t.dtype_named("f8E4M3FN"), t.dtype_named("f8E5M2"),
)  # fmt: skip

# The options that are not named after their builtin.
_OPTIONS = {
    "Pool2DOptions": ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"),
    "ReducerOptions": ("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL"),
    "RandomOptions": ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"),
    "L2NormOptions": ("L2_NORMALIZATION",),
    "SequenceRNNOptions": ("UNIDIRECTIONAL_SEQUENCE_RNN",),
    "Conv3DOptions": ("CONV_3D_TRANSPOSE",),
}
_ENUMS = {
    "padding": "Padding", ACTIVATION: "ActivationFunctionType", "mode": "MirrorPadMode", "combiner": "CombinerType",
    "weights_format": "FullyConnectedOptionsWeightsFormat", "kernel_type": "LSTMKernelType",
}  # fmt: skip
_DTYPE_FIELDS = ("output_type", "out_type", "idx_out_type", "key_dtype", "value_dtype", "quantized_bias_type")
_EFFECTS = {
    Effect.READ: ("read_variable", "hashtable_find", "hashtable_size", "random_uniform", "random_standard_normal",
                  "multinomial"),
    Effect.WRITE: ("assign_variable", "hashtable_import", "call_once", "custom"),
}  # fmt: skip

define(CONST, Effect.NONE, properties=frozenset({"value"}))
define(QCONST, Effect.NONE, properties=frozenset({"qtype", "value"}))
define(SPARSE_CONST, Effect.NONE, properties=frozenset({"value"}))
define(NO_VALUE, Effect.NONE, properties=frozenset({"value"}))
define(VARIABLE, Effect.READ)  # a tensor that starts at zero, and in which a recurrent op keeps its state
define("tfl.quantize", Effect.NONE, properties=frozenset({"qtype"}))
define(IF, Effect.NONE)
define(WHILE, Effect.NONE, properties=frozenset({"is_stateless"}))
define(YIELD, terminator=True)


class Field(NamedTuple):
    """A field of a table. Its kind is a `struct` format, `string`, a table, `[KIND]` or `union:NAME`."""

    slot: int
    kind: str
    default: Any


class Builtin(NamedTuple):
    code: int
    options: str | None  # the table that holds its attributes


@functools.cache
def _schema() -> dict[str, dict[str, Any]]:
    schema: dict[str, Any] = json.loads((Path(__file__).parent / "data" / "tflite_schema.json").read_bytes())
    return schema


@functools.cache
def fields(table: str) -> dict[str, Field]:
    return {name: Field(*field) for name, field in _schema()["tables"][table].items()}


def enum(name: str) -> dict[str, int]:
    """The members of an enumeration, or of a union."""
    members: dict[str, int] = _schema()["enums"][name]
    return members


@functools.cache
def enum_names(name: str) -> dict[int, str]:
    return {number: member for member, number in enum(name).items()}


@functools.cache
def builtin(name: str) -> Builtin | None:
    """The builtin behind an op name such as "tfl.conv_2d"."""
    member = name.removeprefix("tfl.").upper()
    if not name.startswith("tfl.") or member not in enum("BuiltinOperator"):
        return None
    wanted = member.replace("_", "") + "OPTIONS"
    tables = (table for table in _schema()["tables"] if table.upper() == wanted or member in _OPTIONS.get(table, ()))
    return Builtin(enum("BuiltinOperator")[member], next(tables, None))


def to_field(name: str, kind: str, attribute: Any) -> Any:
    """An attribute as the options hold it."""
    if kind != "b":
        return attribute
    if name in _ENUMS:
        return enum(_ENUMS[name])[attribute]
    return TENSOR_TYPES.index(attribute) if name in _DTYPE_FIELDS else attribute


def to_attribute(name: str, kind: str, field: Any) -> Any:
    if kind != "b":
        return bool(field) if kind == "?" else field
    if name in _ENUMS:
        return enum_names(_ENUMS[name])[field]
    return TENSOR_TYPES[field] if name in _DTYPE_FIELDS else field


def build(b: Builder, name: str, operands: Sequence[Value], type: Type, **attrs: Any) -> Value:
    """A builtin with one result."""
    return b.create(f"tfl.{name}", operands, (type,), attrs).results[0]


def constant(b: Builder, array: Array, made_from: Value | None = None) -> Value:
    """A weight that is `made_from` another keeps that one's name."""
    op = b.create(CONST, (), (t.type_of(array),), {"value": array})
    if made_from is not None and made_from.op is not None:
        op.loc = made_from.op.loc
    op.results[0].constant = array
    return op.results[0]


def stored_constant(b: Builder, array: Array, dtype: DType) -> Value:
    """The integers of a quantised constant."""
    type = Type(dtype, array.shape)
    value = b.create(QCONST, (), (type,), {"qtype": type, "value": array}).result
    value.constant = array
    return value


def is_constant(value: Value) -> bool:
    """Whether the file holds it. A runtime takes float16 weights for constants too, though an op widens them."""
    if (widening := value.made_by("tfl.dequantize")) and widening.operands[0].dtype is t.F16:
        value = widening.operands[0]
    return value.made_by(*CONSTANTS, SPARSE_CONST) is not None


def is_real(dtype: DType) -> bool:
    """Whether it is a float, or an integer that stands for one."""
    return dtype.is_float or quant.uniform(dtype) is not None


def no_value(b: Builder) -> Value:
    return b.create(NO_VALUE, (), (NONE,)).results[0]


def called(region_owner: Op) -> list[Op]:
    """The one call in each region of an outlined loop or branch."""
    return [region.ops[0] for region in region_owner.regions]


def call_in_regions(op: Op, callees: Sequence[Op], captures: Sequence[Value] = ()) -> None:
    """Gives a loop regions that pass their arguments to these functions, or a branch regions that pass `captures`."""
    op.regions = []
    for callee in callees:
        signature = func.function_type(callee)
        region = Block(() if op.name == IF else signature.inputs)
        b, attrs = Builder(region, op.loc), {"callee": Symbol(callee["sym_name"])}
        b.create(YIELD, b.create("func.call", region.args or captures, signature.results, attrs).results)
        region.owner, op.regions = op, [*op.regions, region]


def _resolve(name: str) -> Spec | None:
    if (found := builtin(name)) is None:
        return None
    options = fields(found.options) if found.options else {}
    defaults = {key: to_attribute(key, field.kind, field.default) for key, field in options.items()}
    effect = next((effect for effect, names in _EFFECTS.items() if name[4:] in names), Effect.NONE)
    return Spec(name, effect, defaults=defaults, properties=frozenset(options))


define_dialect("tfl", _resolve)
