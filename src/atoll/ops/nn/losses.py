"""Losses, and ops that judge or decode predictions."""

from __future__ import annotations

import math

from atoll.ir import Op, Value
from atoll.ir.types import I32, I64

from ..builder import Builder
from ..table import expands


@expands("L2Loss")
def _l2_loss(b: Builder, x: Value) -> Value:
    return b.Sum(b.Square(x), list(range(x.rank))) * 0.5


@expands("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(b: Builder, logits: Value, labels: Value) -> list[Value]:
    if logits.shape != labels.shape:
        logits = b.BroadcastTo(logits, b.BroadcastArgs(b.Shape(logits), b.Shape(labels)))
    return [-b.Sum(labels * b.LogSoftmax(logits), 1), b.Softmax(logits) - labels]


def _is_class(b: Builder, scores: Value, labels: Value) -> Value:
    return b.Equal(b.expand_dims(labels, 1), b.cast(b.arange(scores.shape[1]), labels.dtype))


@expands("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy(b: Builder, logits: Value, labels: Value) -> list[Value]:
    """It selects where a product would turn a masked logit of -inf into NaN."""
    is_class = _is_class(b, logits, labels)
    return [-b.Sum(b.where(is_class, b.LogSoftmax(logits), 0), 1), b.Softmax(logits) - b.cast(is_class, logits.dtype)]


@expands("InTopKV2")
def _in_top_k(b: Builder, scores: Value, targets: Value, k: Value) -> Value:
    """A target out of range, or a score in its row that is not finite, makes the answer false."""
    is_class = _is_class(b, scores, targets)
    own = b.Sum(b.where(is_class, scores, 0), 1, keep_dims=True)
    is_valid = b.Any(is_class, 1) & b.All(b.Abs(scores) < math.inf, 1)
    return is_valid & (b.Sum(b.cast(scores > own, I32), 1) < b.cast(k, I32))


@expands("InTopK")
def _in_top_k_v1(b: Builder, scores: Value, targets: Value, *, k: int) -> Value:
    return b.InTopKV2(scores, targets, k)


@expands("CTCGreedyDecoder")
def _greedy_decode(b: Builder, logits: Value, lengths: Value, *, op: Op, blank_index: int) -> list[Value]:
    """The best class of each step, without blanks, as a sparse tensor; and the negated sum of their logits."""
    steps, batch, classes = logits.shape
    logits = b.transpose(logits, [1, 0, 2])
    best, is_live = b.ArgMax(logits, 2, output_type=I32), b.arange(steps) < b.expand_dims(lengths, 1)
    is_kept = is_live & b.NotEqual(best, blank_index + classes if blank_index < 0 else blank_index)
    if op["merge_repeated"]:
        is_kept &= b.NotEqual(best, b.slice(b.pad(best, [(0, 0), (1, 0)], -1), 1, 0, steps))
    places, counts = b.Where(is_kept), b.Cumsum(b.cast(is_kept, I32), 1)
    indices = b.Pack(places[:, 0], b.cast(b.GatherNd(counts, places) - 1, I64), axis=1)
    shape = b.value([batch, b.Maximum(b.Max(counts, [0, 1]), 0)], I64)
    cost = -b.Sum(b.where(is_live, b.Max(logits, 2), 0), 1, keep_dims=True)
    return [indices, b.cast(b.GatherNd(best, places), I64), shape, cost]
