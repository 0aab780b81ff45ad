"""Finds a decoder's best token without reading all of its head, which is half of the weights of a small one.

A coarse form of the head picks a few candidates, and only their logits are computed in full.

In float, an 8-bit copy gives an upper bound of each logit. If the best candidate beats the bounds of all other tokens,
it is the one. If not, the whole product is taken, so the token is always exact.

With 8-bit weights, the coarse form is their upper four bits, which the quantiser stores apart from the lower four.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from atoll.analysis.ranking import Ranking, ranking_of
from atoll.dialects import control
from atoll.formats.tflite.undelegated import UNDELEGATED
from atoll.frontends.tflite.screened import SCREENING, fallbacks
from atoll.ir import UNIT, Array, Dim, Loc, Op, Value, function_pass, remove_dead_ops
from atoll.ir.diagnostics import NOWHERE, report
from atoll.ir.types import F32
from atoll.ops import Builder, shapes
from atoll.ops.inference import infer

if TYPE_CHECKING:
    from .quantize.matrices import Balance

MANY_ROWS = 8  # of a layer's input, from which XNNPACK is faster with 8 bits than with 4
MIN_BYTES = 1 << 24  # of a head that takes far longer to read than the screening's own ops take
CANDIDATES, SHORTLIST = 128, 32  # tokens whose logits are computed in full: in float, and with 8-bit weights
_INPUT_STEPS = 255  # to which the kernel rounds its input, from the least to the most, and zero
_UNIT = 2.0**-7  # the integers' one scale in the file: every release takes that, and float16 holds the sums
_ROUNDING = 0.51  # of a step: half, and room for the rounding of floats


class Head(NamedTuple):
    product: Op
    ranking: Ranking


class Screen(NamedTuple):
    """table = offsets + scales (integers + errors) / gains, where no error is above a half."""

    table: Value  # with a row for each token
    integers: Value
    scales: Array
    lengths: Array  # of the rows of integers, as sums of magnitudes
    balance: Balance


@function_pass("tfl-screen-logits")
def screen_logits(function: Op) -> None:
    """Where a loop takes the largest logit of a large float head, computes only those that may be the largest."""
    for heads in _heads_in_loops(function):
        if screen := _screen_of(_table_of(heads[0].product)):
            for head in heads:
                _choose_exactly(head, screen)
            size = f"{shapes.constant(screen.integers).nbytes / 1e6:.1f} MB"
            report(NOWHERE, f"an 8-bit copy of the head ({size}) finds the same tokens faster; see --no-screening")
        remove_dead_ops(function)


@function_pass("tfl-shortlist-logits")
def shortlist_logits(function: Op) -> None:
    """As --tfl-screen-logits, for a head that is going to be quantised: computes the highest logits once more."""
    for heads in _heads_in_loops(function):
        table, rows = _table_of(heads[0].product), [_rows_of(head.product) for head in heads]
        if table.shape[1] % 2 == 0 and not any(isinstance(count, int) and count >= MANY_ROWS for count in rows):
            for head in heads:
                _choose_from_shortlist(head, table)
        remove_dead_ops(function)


def _heads_in_loops(function: Op) -> list[list[Head]]:
    """Those with the same weights together, where a loop has one of them."""
    for constant in function.walk("tf.Const"):  # in text, it has not been inferred yet
        infer(constant)
    products = filter(_is_large_head, function.walk("tf.BatchMatMulV2"))
    found = [Head(op, ranking) for op in products if (ranking := ranking_of(op.result))]
    by_weights, heads_of = defaultdict(list), Counter(head.ranking.choice for head in found)
    for head in found:
        if heads_of[head.ranking.choice] == 1:  # an ensemble adds the logits of several
            by_weights[head.product.operands[1], head.product["adj_y"]].append(head)
    return [
        heads
        for heads in by_weights.values()
        if any(op.name == control.WHILE for head in heads for op in head.product.ancestors())
    ]


def leave_fallbacks_unpacked(module: Op) -> None:
    """A delegate would copy the float head into memory, for a branch that hardly ever runs."""
    for function in fallbacks(module).values():
        function.attrs[UNDELEGATED] = UNIT


def _is_large_head(op: Op) -> bool:
    x, weights = op.operands[0], op.operands[1].made_by("tf.Const")
    if weights is None or weights.result.rank != 2 or x.type.shape is None or op["adj_x"] or x.dtype is not F32:
        return False
    return bool(weights["value"].nbytes >= MIN_BYTES and weights["value"].shape[not op["adj_y"]] >= 8 * CANDIDATES)


def _table_of(product: Op) -> Value:
    """Its weights, with a row for each token."""
    weights = product.operands[1]
    return weights if product["adj_y"] else Builder(weights.op).const(shapes.constant(weights).T)


def _rows_of(product: Op) -> Dim:
    return shapes.product(product.operands[0].shape[:-1])


def _screen_of(table: Value) -> Screen | None:
    from .quantize import matrices
    from .quantize.parameters import slabs

    with np.errstate(all="ignore"):
        balance = matrices.standardizing(shapes.constant(table))
        integers, scales = matrices.in_8_bits(shapes.constant(table), balance)
    if not np.isfinite(scales).all():
        return None
    lengths = np.concatenate([abs(integers[index]).sum(1, np.int32) for index in slabs(integers)])
    return Screen(table, Builder(table.op).const(integers), scales, lengths, balance)


@contextmanager
def _choosing(head: Head) -> Iterator[tuple[Builder, Value]]:
    """Builds in place of its argmax. Gives its input too, as a matrix."""
    with Builder(head.ranking.choice) as b:
        x, loc = head.product.operands[0], head.product.loc
        b.loc = Loc(f"{loc.path}/{SCREENING}", loc.function)
        yield b, b.reshape(x, [_rows_of(head.product), x.shape[-1]])


def _choose_exactly(head: Head, screen: Screen) -> None:
    product, ranking = head

    def from_all_logits() -> list[Value]:
        mapping: dict[Value, Value] = {}
        for op in (product, *ranking.steps, *ranking.ending):
            b.copy(op, mapping)
        return [mapping[ranking.choice.result]]

    with _choosing(head) as (b, x):
        all_bounds = _scores(b, ranking, _upper_bounds(b, x, screen))
        bounds, tokens = b.op("TopKV2", all_bounds, CANDIDATES)
        scores = _scores_of(b, ranking, x, screen.table, tokens)
        best = b.Max(scores, 1, keep_dims=True)
        found = _first_best(b, ranking, scores < best, tokens)
        total = b.Sum(all_bounds, 1, keep_dims=True)
        is_sound = (scores <= bounds) & b.Equal(total, total)  # the runtime keeps to the bounds, and none is NaN
        is_proven = b.All((best > bounds[:, -1:]) & is_sound, [0, 1])
        ranking.choice.result.replace_with(b.cond(is_proven, lambda: [found], from_all_logits)[0])


def _choose_from_shortlist(head: Head, table: Value) -> None:
    with _choosing(head) as (b, x):
        _, tokens = b.op("TopKV2", _scores(b, head.ranking, b.BatchMatMulV2(x, table, adj_y=True)), SHORTLIST)
        scores = _scores_of(b, head.ranking, x, table, tokens)
        found = _first_best(b, head.ranking, scores < b.Max(scores, 1, keep_dims=True), tokens)
        head.ranking.choice.result.replace_with(found)


def _first_best(b: Builder, ranking: Ranking, is_beaten: Value, tokens: Value) -> Value:
    """As the argmax would give it."""
    first, like = b.Min(b.where(is_beaten, ranking.logits.shape[-1], tokens), 1), ranking.choice.result
    return b.reshape(b.cast(first, like.dtype), like.shape)


def _scores(b: Builder, ranking: Ranking, logits: Value) -> Value:
    """As a matrix."""
    mapping = {ranking.logits: b.reshape(logits, ranking.logits.shape)}
    for op in ranking.steps:
        b.copy(op, mapping)
    *rows, count = ranking.logits.shape
    return b.reshape(mapping[ranking.scores], [shapes.product(rows), count])


def _upper_bounds(b: Builder, x: Value, screen: Screen) -> Value:
    """The product in 8 bits, and all that it loses if each input and each weight is rounded the worst way."""
    scaled = x * (1 / screen.balance.gains)
    (estimates,) = b.op("_HybridDense", scaled, screen.integers, scale=_UNIT)
    span = b.Relu(b.Max(scaled, 1, keep_dims=True)) + b.Relu(b.Max(-scaled, 1, keep_dims=True))
    by_inputs = span * (screen.lengths * (_ROUNDING * _UNIT / _INPUT_STEPS))
    by_weights = b.Sum(b.Abs(scaled), 1, keep_dims=True) * (_ROUNDING * _UNIT)
    common = b.Sum(x * screen.balance.offsets, 1, keep_dims=True)
    return (estimates + by_inputs + by_weights) * (screen.scales / _UNIT) + common


def _scores_of(b: Builder, ranking: Ranking, x: Value, table: Value, tokens: Value) -> Value:
    """Those of some tokens in each row. The logits of the others count as zero."""
    rows, count = x.shape[0], table.shape[0]
    logits = b.Sum(b.GatherV2(table, tokens, 0) * b.expand_dims(x, 1), 2)
    places = tokens + b.expand_dims(b.arange(rows) * count, 1)
    spread = b.ScatterNd(b.Reshape(places, [-1, 1]), b.Reshape(logits, [-1]), [rows * count])
    return b.GatherV2(_scores(b, ranking, spread), tokens, 1, batch_dims=1)
