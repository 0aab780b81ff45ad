"""Non-maximum suppression: a loop that takes the best box left, and drops or weakens those that overlap it.

The plain versions all become NonMaxSuppressionV4 with a padded result, which a target may have a kernel for.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from atoll.ir import Dim, Op, PartialShape, Value, sizes
from atoll.ir.types import F32, I32

from .. import shapes
from ..builder import Builder, Operand
from ..math.indices import clip
from ..table import expands, fallback, shape_rule

_NEVER = -math.inf


class _Selection(NamedTuple):
    """For each row of candidates, the indices and scores of those taken, padded with zeros, and their number."""

    indices: Value
    scores: Value
    counts: Value


def _select(
    b: Builder, scores: Value, limit: Dim, threshold: Operand, weaken: Callable[[Value, Value], Value]
) -> _Selection:
    """Selects in each row of `scores`. `weaken(scores, taken)` gives what they are after one more is taken in each."""
    rows, candidates = scores.shape
    given = b.pad(scores, [(0, 0), (0, 1)], _NEVER)  # so that a row without candidates has a maximum too

    def ranked(scores: Value) -> Value:
        """A negative score rises when it is weakened, but keeps its place in TensorFlow's queue."""
        priority = b.Minimum(scores, given)
        return b.where(priority > threshold, priority, _NEVER)

    def goes_on(step: Value, scores: Value, priority: Value, *_: Value) -> Value:
        return (step < limit) & (b.Max(priority, [0, 1]) > _NEVER)

    def take(step: Value, scores: Value, priority: Value, indices: Value, kept: Value, counts: Value) -> list[Value]:
        best, found = b.ArgMax(priority, 1, output_type=I32), b.Max(priority, 1) > _NEVER
        is_best = b.Equal(b.arange(candidates + 1), b.expand_dims(best, 1))
        indices, kept = (
            b.XlaDynamicUpdateSlice(table, b.expand_dims(b.where(found, column, 0), 1), [0, step])
            for table, column in ((indices, best), (kept, b.Sum(b.where(is_best, scores, 0), 1)))
        )
        scores = b.where(is_best | b.Equal(priority, _NEVER), _NEVER, weaken(scores, best))
        return [step + 1, scores, ranked(scores), indices, kept, counts + b.cast(found, I32)]

    width = sizes.maximum(limit, 1)
    tables = [b.full([rows, width], 0), b.full([rows, width], 0, scores.dtype), b.full([rows], 0)]
    *_, indices, kept, counts = b.loop([0, given, ranked(given), *tables], goes_on, take)
    return _Selection(b.slice(indices, 1, 0, limit), b.slice(kept, 1, 0, limit), counts)


def _overlaps(b: Builder, boxes: Value) -> Callable[[Value], Value]:
    """From [rows, candidates, 4], a function that gives the intersection over union with one box of each row."""
    corners = b.op("Unpack", b.pad(boxes, [(0, 0), (0, 1), (0, 0)]), num=4, axis=2)
    low, high = ([pick(corners[axis], corners[axis + 2]) for axis in (0, 1)] for pick in (b.Minimum, b.Maximum))
    areas = (high[0] - low[0]) * (high[1] - low[1])

    def with_box(index: Value) -> Value:
        def own(x: Value) -> Value:
            return b.GatherV2(x, b.expand_dims(index, 1), 1, batch_dims=1)

        height, width = (b.Relu(b.Minimum(p, own(p)) - b.Maximum(q, own(q))) for p, q in zip(high, low, strict=True))
        shared = height * width
        return b.where(shared > 0, shared / (areas + own(areas) - shared), 0)

    return with_box


def _dropping(b: Builder, overlaps: Callable[[Value], Value], threshold: Value) -> Callable[[Value, Value], Value]:
    return lambda scores, taken: b.where(overlaps(taken) > threshold, _NEVER, scores)


def _limit(max_output_size: Value, scores: Value, is_padded: bool) -> Dim:
    limit = shapes.scalar(max_output_size)
    return limit if is_padded else sizes.minimum(limit, scores.shape[0])


def _first(b: Builder, x: Value, count: Value) -> Value:
    return b.Slice(x, [0], [count])


@expands("NonMaxSuppression")
def _v1(b: Builder, boxes: Value, scores: Value, limit: Value, *, iou_threshold: float) -> Value:
    return b.NonMaxSuppressionV2(boxes, scores, limit, b.const(iou_threshold))


@expands("NonMaxSuppressionV2")
def _v2(b: Builder, boxes: Value, scores: Value, limit: Value, iou_threshold: Value) -> Value:
    return b.NonMaxSuppressionV3(boxes, scores, limit, iou_threshold, _NEVER)


@expands("NonMaxSuppressionV3")
def _v3(b: Builder, *operands: Value) -> Value:
    return b.NonMaxSuppressionV4(*operands)


@shape_rule("NonMaxSuppressionV4")
def _v4_shapes(boxes: Value, scores: Value, limit: Value, *_: Value, op: Op) -> list[PartialShape]:
    return [(shapes.scalar(limit) if op["pad_to_max_output_size"] else None,), ()]


@expands("NonMaxSuppressionV4")
def _v4(b: Builder, boxes: Value, scores: Value, limit: Value, *thresholds: Value, op: Op) -> list[Value] | None:
    if op["pad_to_max_output_size"]:
        return None
    operands = [boxes, scores, b.value(_limit(limit, scores, is_padded=False)), *thresholds]
    indices, count = b.like(op, operands, pad_to_max_output_size=True)
    return [_first(b, indices, count), count]


@fallback("NonMaxSuppressionV4")
def _v4_by_loop(b: Builder, boxes: Value, scores: Value, limit: Value, iou: Value, least: Value) -> list[Value]:
    weaken = _dropping(b, _overlaps(b, b.cast(boxes, F32)[None]), b.cast(iou, F32))
    selection = _select(b, b.cast(scores, F32)[None], shapes.scalar(limit), b.cast(least, F32), weaken)
    return [selection.indices[0], selection.counts[0]]


@expands("NonMaxSuppressionV5")
def _v5(
    b: Builder, boxes: Value, scores: Value, limit: Value, iou: Value, least: Value, sigma: Value, *, op: Op
) -> list[Value]:
    """A positive `sigma` weakens the boxes that overlap, and then the threshold on overlap does not count."""
    length = _limit(limit, scores, op["pad_to_max_output_size"])
    if shapes.is_filled_with(sigma, 0):
        indices, count = b.op("NonMaxSuppressionV4", boxes, scores, length, iou, least, pad_to_max_output_size=True)
        kept = b.GatherV2(b.pad(scores, [(0, 1)]), b.where(b.arange(length) < count, indices, scores.shape[0]), 0)
    else:
        overlaps = _overlaps(b, boxes[None])

        def weaken(scores: Value, taken: Value) -> Value:
            overlap = overlaps(taken)
            softly = scores * b.Exp(-0.5 / sigma * overlap * overlap)
            return b.where(sigma > 0, softly, b.where(overlap > iou, _NEVER, scores))

        indices, kept, count = (each[0] for each in _select(b, scores[None], length, least, weaken))
    if op["pad_to_max_output_size"]:
        return [indices, kept, count]
    return [_first(b, indices, count), _first(b, kept, count), count]


@expands("NonMaxSuppressionWithOverlaps")
def _given_overlaps(b: Builder, overlaps: Value, scores: Value, limit: Value, most: Value, least: Value) -> Value:
    table = b.pad(b.transpose(overlaps, [1, 0]), [(0, 1), (0, 1)])
    weaken = _dropping(b, lambda taken: b.GatherV2(table, taken, 0), most)
    selection = _select(b, scores[None], _limit(limit, scores, is_padded=False), least, weaken)
    return _first(b, selection.indices[0], selection.counts[0])


@expands("CombinedNonMaxSuppression")
def _combined(
    b: Builder, boxes: Value, scores: Value, per_class: Value, total: Value, iou: Value, least: Value, *, op: Op
) -> list[Value]:
    """Selects for all classes of all images at once, and then takes the best of each image."""
    batch, candidates, classes = scores.shape
    limit, count = sizes.minimum(shapes.scalar(per_class), candidates), shapes.scalar(total)
    if op["pad_per_class"]:
        count = sizes.minimum(count, shapes.scalar(per_class) * classes)
    boxes = b.BroadcastTo(b.transpose(boxes, [0, 2, 1, 3]), [batch, classes, candidates, 4])
    boxes = b.reshape(boxes, [batch * classes, candidates, 4])
    scores = b.reshape(b.transpose(scores, [0, 2, 1]), [batch * classes, candidates])
    indices, kept, counts = _select(b, scores, limit, least, _dropping(b, _overlaps(b, boxes), iou))

    kept = b.reshape(b.where(b.arange(limit) < b.expand_dims(counts, 1), kept, _NEVER), [batch, classes * limit])
    best, order = b.op("TopKV2", b.pad(kept, [(0, 0), (0, count)], _NEVER), count)
    boxes = b.reshape(b.GatherV2(boxes, indices, 1, batch_dims=1), [batch, classes * limit, 4])
    boxes = b.GatherV2(b.pad(boxes, [(0, 0), (0, count), (0, 0)]), order, 1, batch_dims=1)
    found = best > _NEVER
    return [
        b.where(b.expand_dims(found, 2), clip(b, boxes, 0, 1) if op["clip_boxes"] else boxes, 0),
        b.where(found, best, 0),
        b.where(found, b.cast(order // sizes.maximum(limit, 1), F32), 0),
        b.Sum(b.cast(found, I32), 1),
    ]
