"""Hashes of integers. TensorFlow hashes an integer's decimal digits, which arithmetic can find with no string.

A word is an int64 that stands for the same 64 bits without a sign. Sums and products wrap around alike in both.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from atoll.ir import Array, Op, Unsupported, Value
from atoll.ir.types import I32, I64, STRING, U64

from . import shapes
from .array.indices import clip, flatten
from .builder import Builder
from .sparse.ragged import runs
from .strings import AT_RUN_TIME
from .table import expands, shape_rule

_DIGITS = 19  # of the largest int64
_MAX_LENGTH = 32  # of a string, up to which FarmHash has no loop and few cases


def _signed(word: int) -> int:
    return (word + 2**63) % 2**64 - 2**63


_K0, _K1, _K2 = map(_signed, (0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F))  # FarmHash's
_CROSS = _signed(0xC6A4A7935BD1E995)
_SIP = np.frombuffer(b"somepseudorandomlygeneratedbytes", ">i8").astype(np.int64)


class _Text(NamedTuple):
    """Strings as numbers: a row of bytes for each, padded with zeros, and a column of their lengths."""

    bytes: Value
    lengths: Value

    def words(self, b: Builder, starts: Value, width: int = 8) -> Value:
        """What each row holds at its row of `starts`, lowest byte first."""
        places = b.cast(b.expand_dims(starts, 2), I32) + list(range(width))
        last = self.bytes.shape[1] - 1  # which is always padding
        return b.Sum(
            b.GatherV2(self.bytes, clip(b, places, 0, last), 1, batch_dims=1) * _power_of_two(8 * np.arange(width)), 2
        )


def _text(b: Builder, strings: Value) -> _Text:
    if strings.constant is not None:
        items = strings.constant.ravel().tolist()
        if (longest := max(map(len, items), default=0)) > _MAX_LENGTH:
            raise Unsupported(*AT_RUN_TIME)
        rows = np.frombuffer(b"".join(item.ljust(longest + 1, b"\0") for item in items), np.uint8)
        return _Text(b.const(rows.reshape(-1, longest + 1), I64), b.const(np.c_[list(map(len, items))], I64))
    if op := strings.made_by("tf.Reshape", "tf.Identity"):
        return _text(b, op.operands[0])
    if (op := strings.made_by("tf.GatherV2")) and op.operands[0].rank == 1:
        return _Text(*(b.GatherV2(part, flatten(b, op.operands[1]), 0) for part in _text(b, op.operands[0])))
    if (op := strings.made_by("tf.AsString")) and op["width"] < 0 and op["T"].is_integer and op["T"] is not U64:
        return _decimal(b, b.cast(b.expand_dims(flatten(b, op.operands[0]), 1), I64))
    raise Unsupported(*AT_RUN_TIME)


def _decimal(b: Builder, numbers: Value) -> _Text:
    leading = b.TruncateDiv(numbers, 10 ** np.arange(_DIGITS, dtype=np.int64))
    digits = b.Abs(leading - 10 * b.pad(leading[:, 1:], [(0, 0), (0, 1)]))
    has_sign = b.cast(numbers < 0, I32)
    lengths = b.Maximum(b.Sum(b.cast(b.NotEqual(leading, 0), I32), 1, keep_dims=True), 1) + has_sign
    places = b.arange(_DIGITS + 2)
    letters = b.GatherV2(digits, clip(b, lengths - 1 - places, 0, _DIGITS - 1), 1, batch_dims=1) + ord("0")
    return _Text(b.where(places < has_sign, ord("-"), b.where(places < lengths, letters, 0)), b.cast(lengths, I64))


def _power_of_two(exponent: int | Sequence[int] | Array) -> Array:
    return np.asarray(2 ** np.asarray(exponent, np.int64))


def _shifted(x: Value, count: int | Sequence[int]) -> Value:
    """To the right, by 2 to 62 bits."""
    return x // _power_of_two(count) % _power_of_two(64 - np.array(count))


def _rotated(x: Value, count: int | Sequence[int]) -> Value:
    return _shifted(x, count) + x * _power_of_two(64 - np.array(count))


def _mixed(b: Builder, x: Value) -> Value:
    return b.BitwiseXor(x, _shifted(x, 47))


def _bucket(b: Builder, word: Value, count: int) -> Value:
    rest = word % count
    lost = 2**64 % count  # by taking the word for a negative number
    return b.where(word < 0, (rest + (lost - count)) % count, rest)


def _fingerprint(b: Builder, text: _Text) -> Value:
    """FarmHash's, which has a formula for each range of lengths. It gives a column."""
    length = text.lengths
    factor = _K2 + 2 * length
    head, second, before, tail = b.op("Split", 1, text.words(b, length * [0, 0, 1, 1] + [0, 8, -16, -8]), num_split=4)
    short_head, short_tail = b.op("Split", 1, text.words(b, length * [0, 1] + [0, -4], 4), num_split=2)
    first, middle, last = b.op("Split", 1, text.words(b, (length * [0, 1, 2] + [0, 0, -2]) // 2, 1), num_split=3)
    medium, long, scaled = head + _K2, head * _K1, tail * factor
    turned = _rotated(b.concat([tail, medium, long + second, scaled, second + _K2], 1), [37, 25, 43, 30, 18])
    r = b.op("Split", 1, turned, num_split=5)

    def by_length(up_to_7: Value, up_to_16: Value, beyond: Value) -> Value:
        return b.where(length < 8, up_to_7, b.where(length <= 16, up_to_16, beyond))

    u = by_length(length + short_head * 8, r[0] * factor + medium, r[2] + r[3] + before * _K2)
    v = by_length(short_tail, (r[1] + tail) * factor, long + r[4] + scaled)
    word = _mixed(b, b.BitwiseXor(v, _mixed(b, b.BitwiseXor(u, v) * factor)) * factor) * factor
    tiny = _mixed(b, b.BitwiseXor((first + middle * 256) * _K2, (length + last * 4) * _K0)) * _K2
    return b.where(length > 3, word, b.where(length > 0, tiny, _K2))


def _sip_hash(b: Builder, text: _Text, key: Sequence[int]) -> Value:
    """SipHash-2-4. Its four words of state are two pairs, which each half of a round treats alike."""
    count = shapes.static(text.bytes.shape[1] - 1) // 8 + 1
    blocks, last = b.cast(b.arange(count), I64), text.lengths // 8
    message = text.words(b, last * 0 + blocks * 8) + b.where(b.Equal(blocks, last), text.lengths * 2**56, 0)

    def one_round(_: Value, even: Value, odd: Value) -> list[Value]:
        for left_turns in ([13, 16], [17, 21]):
            even += odd
            odd = b.BitwiseXor(_rotated(odd, [64 - turn for turn in left_turns]), even)
            even = b.concat([even[:, 1:], _rotated(even[:, :1], 32)], 1)
        return [even, odd]

    def two_rounds(index: Value, even: Value, odd: Value) -> list[Value]:
        """Each block of the message takes two, and the end four."""
        ahead = b.cast(index, I64) - last
        block = b.where(ahead <= 0, b.GatherV2(message, [b.Minimum(index, count - 1)], 1), 0)
        ending = b.cast(b.Equal(ahead, 1), I64) * [0, 0xFF]
        new = b.repeat(2, [b.BitwiseXor(even, ending), b.BitwiseXor(odd, block * [0, 1])], one_round)
        return [b.where(ahead > 2, even, b.BitwiseXor(new[0], block * [1, 0])), b.where(ahead > 2, odd, new[1])]

    first = _SIP ^ np.tile([_signed(part) for part in key], 2)
    folded = b.BitwiseXor(*b.repeat(count + 2, [last * 0 + first[start::2] for start in (0, 1)], two_rounds))
    return b.BitwiseXor(folded[:, :1], folded[:, 1:])


shape_rule("StringToHashBucketFast", "StringToHashBucketStrong")(lambda strings: strings.shape)


@expands("StringToHashBucketFast", "StringToHashBucketStrong")
def _to_bucket(b: Builder, strings: Value, *, num_buckets: int, op: Op) -> Value:
    text = _text(b, strings)
    word = _sip_hash(b, text, op["key"]) if "key" in op.attrs else _fingerprint(b, text)
    return b.reshape(_bucket(b, word, num_buckets), strings.shape)


def _feature(b: Builder, values: Value) -> Value:
    """An integer stands for itself."""
    return flatten(b, _fingerprint(b, _text(b, values)) if values.dtype is STRING else values)


@expands("SparseCross")
def _cross(b: Builder, *operands: Value, op: Op) -> list[Value]:
    """In each row, a hash for each way to take a value from every column. The last column changes fastest."""
    if not op["hashed_output"]:
        raise Unsupported(*AT_RUN_TIME)
    n = op["N"]
    indices, sparse, sparse_shapes, dense = (
        operands[:n],
        operands[n : 2 * n],
        operands[2 * n : 3 * n],
        operands[3 * n :],
    )
    batch = shapes.contents(sparse_shapes[0])[0] if n else dense[0].shape[0]
    counts = [b.UnsortedSegmentSum(b.full(each.shape[:1], 1), each[:, 0], batch) for each in indices]
    counts += [b.full([batch], column.shape[1]) for column in dense]
    if n:
        totals = b.Prod(b.Pack(*counts), 0)
        rows, places = runs(b, totals)[1]
        widest = b.Maximum(b.Max(totals, 0), 0)
    else:
        total = shapes.product(column.shape[1] for column in dense)
        entries, widest = b.arange(batch * total), b.value(total) * b.cast(b.value(batch) > 0, I32)
        rows, places = entries // b.Maximum(widest, 1), entries % b.Maximum(widest, 1)
    features, rest = [], places
    for values, count in reversed(list(zip((*sparse, *dense), counts, strict=True))):
        start, own = (b.GatherV2(each, rows, 0) for each in (b.Cumsum(count, 0) - count, count))
        features.append(b.GatherV2(_feature(b, values), start + rest % own, 0))
        rest //= own
    word = b.const(_signed(op["hash_key"]), I64)
    for feature in reversed(features):
        word = b.BitwiseXor(b.BitwiseXor(word, _CROSS), _mixed(b, feature * _CROSS) * _CROSS) * _CROSS
        word = _mixed(b, _mixed(b, word) * _CROSS)
    buckets = _bucket(b, word, op["num_buckets"] or 2**63 - 1)
    return [b.cast(b.Pack(rows, places, axis=1), I64), buckets, b.value([batch, widest], I64)]
