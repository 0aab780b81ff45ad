"""Losses, and ops that judge predictions."""

from __future__ import annotations

import math

from atoll.ir import Value
from atoll.ir.types import I32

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
