"""Preprocessing of numbers and categories, with the state that `adapt` left."""

from __future__ import annotations

from typing import Any

import numpy as np

from atoll.dialects import resources
from atoll.ir import Array, DType, Type, Unsupported, Value
from atoll.ir.types import F32, I32, I64, RESOURCE, STRING, as_array
from atoll.ops import shapes
from atoll.passes.resources.tables import fill_at_start

from ..builder import LayerBuilder
from ..nests import as_list
from ..table import REFUSED, Config, layer
from .core import EPSILON
from .normalization import along_axes

_CROSSING_KEY = 0xDECAFCAFFE  # the default of `tf.sparse.cross_hashed`
REFUSED["TextVectorization"] = "stock ops cannot split and standardise text"
REFUSED["CategoryCrossing"] = "stock ops cannot join text"


@layer("Rescaling", keeps_mask=True)
def _rescaling(b: LayerBuilder, x: Value, *, scale: Any, offset: Any = 0) -> Value:
    x, scale = b.cast(x, b.dtype), np.asarray(scale)
    if scale.ndim == 1 and x.rank == 4 and x.shape[1] == len(scale) != x.shape[-1]:  # the config gives no layout
        scale = scale.reshape(-1, 1, 1)
    return b.AddV2(b.Mul(x, scale), np.asarray(offset))


def _adapted_moments(config: Config) -> list[str]:
    return ["mean", "variance", "count"] if config.get("mean") is None else []


@layer("Normalization", statistics=_adapted_moments, keeps_mask=True)
def _normalization(
    b: LayerBuilder, x: Value, *, mean: Any, variance: Any, axis: Any = -1, invert: bool = False
) -> Value:
    x = b.cast(x, b.dtype)
    axes = shapes.axes_of([] if axis is None else as_list(axis), x.rank)

    def placed(moment: Any) -> Array:
        array = np.asarray(moment, b.dtype.numpy)
        return along_axes(array, x, axes[max(len(axes) - array.ndim, 0) :])

    centre, spread = placed(mean), np.maximum(np.sqrt(placed(variance)), EPSILON)
    return b.AddV2(b.Mul(x, spread), centre) if invert else b.RealDiv(b.Sub(x, centre), spread)


def _encoded(b: LayerBuilder, ids: Value, mode: str, depth: int, dtype: DType, weights: Value | None = None) -> Value:
    if mode == "int":
        return b.cast(ids, dtype)
    ids = b.cast(ids, I32)
    if mode == "one_hot" and ids.rank > 1 and ids.shape[-1] == 1:
        ids = b.reshape(ids, ids.shape[:-1])
    hot = b.OneHot(ids, depth, 1.0, 0.0)
    if mode == "one_hot":
        return b.cast(hot, dtype)
    if weights is not None:
        hot *= b.expand_dims(b.cast(weights, F32), -1)
    counts = b.Sum(hot, min(ids.rank - 1, 1))
    return b.cast(b.Minimum(counts, 1) if mode in ("multi_hot", "binary") else counts, dtype)


@layer("CategoryEncoding", ignores=["sparse"], autocast=False)
def _category_encoding(
    b: LayerBuilder, ids: Value, count_weights: Value | None = None, *, num_tokens: int, output_mode: str
) -> Value:
    return _encoded(b, ids, output_mode, num_tokens, b.layer.dtype or F32, count_weights)


@layer(
    "Discretization",
    statistics=lambda config: ["summary"] if config.get("bin_boundaries") is None else [],
    ignores=["sparse", "epsilon"],
    autocast=False,
)
def _discretization(
    b: LayerBuilder,
    x: Value,
    *,
    bin_boundaries: list[float] | None = None,
    summary: Array | None = None,
    num_bins: int | None = None,
    output_mode: str = "int",
) -> Value:
    if bin_boundaries is None:  # Keras 2 keeps values and their weights, and takes the quantiles as it loads
        assert summary is not None and num_bins
        values, weights = summary
        if len(values) >= num_bins:
            values = np.interp(np.arange(1, num_bins + 1) / num_bins, weights.cumsum() / weights.sum(), values)
        bin_boundaries = values[:-1].astype(np.float32).tolist()
    ids = b.Bucketize(x if x.dtype.is_float else b.cast(x, F32), boundaries=[float(each) for each in bin_boundaries])
    dtype = I32 if output_mode == "int" and b.release.since(3) else b.layer.dtype or I32
    return _encoded(b, ids, output_mode, len(bin_boundaries) + 1, dtype)


def _hashed(b: LayerBuilder, x: Value, buckets: int, salt: Any) -> Value:
    text = x if x.dtype is STRING else b.AsString(x)
    if salt is None:
        return b.StringToHashBucketFast(text, num_buckets=buckets)
    return b.StringToHashBucketStrong(text, num_buckets=buckets, key=(as_list(salt) * 2)[:2])


def _key(x: Value, token: Any) -> Array:
    return as_array(token.encode() if isinstance(token, str) else token, x.dtype)


@layer("Hashing", ignores=["sparse"], autocast=False)
def _hashing(
    b: LayerBuilder, x: Value, *, num_bins: int, mask_value: Any = None, salt: Any = None, output_mode: str = "int"
) -> Value:
    x = b.cast(x, I64) if x.dtype.is_float else x
    if mask_value is None or num_bins == 1:
        ids = _hashed(b, x, num_bins, salt)
    else:
        ids = b.where(b.Equal(x, _key(x, mask_value)), 0, _hashed(b, x, num_bins - 1, salt) + 1)
    return _encoded(b, ids, output_mode, num_bins, b.layer.dtype or I64)


@layer("HashedCrossing", ignores=["sparse"], autocast=False)
def _hashed_crossing(b: LayerBuilder, inputs: list[Value], *, num_bins: int, output_mode: str = "int") -> Value:
    columns = [b.reshape(x if x.dtype is STRING else b.cast(x, I64), [x.shape[0], 1]) for x in inputs]
    types = {
        "N": 0,
        "sparse_types": [],
        "dense_types": [x.dtype for x in columns],
        "out_type": I64,
        "internal_type": I64,
    }
    hashing = {"hashed_output": True, "num_buckets": num_bins, "hash_key": _CROSSING_KEY}
    cross = b.create("tf.SparseCross", columns, [Type(I64)] * 3, {**types, **hashing})
    return _encoded(b, b.reshape(cross.results[1], inputs[0].shape), output_mode, num_bins, b.layer.dtype or I64)


def _found(b: LayerBuilder, x: Value, keys: Array, values: Array, default: Array) -> Value:
    value = b.const(default)
    attrs = {"shared_name": f"{b.loc.name}/table", "key_dtype": x.dtype, "value_dtype": value.dtype}
    table = b.create(resources.TABLES[0], [], [Type(RESOURCE, ())], attrs)
    if not any(op["shared_name"] == attrs["shared_name"] for op in b.module.walk(resources.TABLES[0])):
        fill_at_start(b.module, table, (), keys, values)
    return b.reshape(b.LookupTableFindV2(table.result, x, value), x.shape)


def _tokens(b: LayerBuilder, vocabulary: Any, special: list[Any], dtype: DType) -> Array:
    """Those of a vocabulary, without the mask and the unknown token that it may start with."""
    if vocabulary is None and (text := b.layer.asset("vocabulary.txt")) is not None:
        vocabulary = text.decode().splitlines()
    if vocabulary is None or isinstance(vocabulary, str):
        raise Unsupported("the file does not hold its vocabulary", "Give the layer its tokens, and save a .keras file.")
    tokens = [str(token) if dtype is STRING else int(token) for token in vocabulary]
    tokens = tokens[len(special) :] if tokens[: len(special)] == special else tokens
    return as_array([token.encode() if isinstance(token, str) else token for token in tokens], dtype)


@layer(
    "IntegerLookup",
    "StringLookup",
    statistics=lambda config: (
        ["idf"] if config.get("output_mode") == "tf_idf" and not config.get("idf_weights") else []
    ),
    ignores=("sparse", "vocabulary_dtype", "vocabulary_size", "encoding", "has_input_vocabulary"),
    autocast=False,
)
def _lookup(
    b: LayerBuilder,
    x: Value,
    *,
    oov_token: Any,
    vocabulary: Any = None,
    mask_token: Any = None,
    num_oov_indices: int = 1,
    invert: bool = False,
    output_mode: str = "int",
    max_tokens: int | None = None,
    pad_to_max_tokens: bool = False,
    oov_method: str = "floormod",
    salt: Any = None,
    idf_weights: Any = None,
    idf: Array | None = None,
) -> Value:
    token_type = STRING if b.layer.kind == "StringLookup" else I64
    masks = [mask_token] * (mask_token is not None and output_mode == "int")
    special = [*masks, *[oov_token] * num_oov_indices]
    tokens = _tokens(b, vocabulary, special, token_type)
    count = len(special) + len(tokens)
    positions = np.arange(len(special), count, dtype=np.int64)
    if invert:
        known = np.concatenate([_key(b.const(tokens), each).reshape(1) for each in masks] + [tokens])
        places = np.concatenate([np.zeros(len(masks), np.int64), positions])
        return _found(b, b.cast(x, I64), places, known, _key(b.const(tokens), oov_token))
    x = b.cast(x, token_type)
    ids = _found(b, x, tokens, positions, np.array(len(masks) if num_oov_indices == 1 else -1, np.int64))
    if num_oov_indices > 1:
        is_hashed = token_type is STRING or oov_method == "farmhash"
        bucket = _hashed(b, x, num_oov_indices, salt) if is_hashed else x % num_oov_indices
        ids = b.where(ids < 0, bucket + len(masks), ids)
    if mask_token is not None:
        ids = b.where(b.Equal(x, _key(x, mask_token)), 0 if masks else -1, ids)
    depth = max_tokens if pad_to_max_tokens and max_tokens else count
    if output_mode != "tf_idf":
        return _encoded(b, ids, output_mode, depth, I64 if b.release.since(3) or output_mode == "int" else F32)
    if idf is None:  # unknown tokens weigh as much as the others do on average
        idf = np.pad(idf_weights, (count - len(idf_weights), 0), constant_values=np.mean(idf_weights))
    return _encoded(b, ids, "count", depth, F32) * np.pad(idf, (0, depth - len(idf)))
