"""Finds a decoder's best token without reading all of its float head, which is half of the weights of a small one.

An 8-bit copy of the head gives an upper bound of each logit. The few highest are then computed in float. If the best of
them beats the bounds of all others, it is the token. If not, the whole product is taken, so the token is always exact.
"""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from atoll.analysis.ranking import Ranking, ranking_of
from atoll.dialects import control
from atoll.formats.tflite.undelegated import UNDELEGATED
from atoll.frontends.tflite.screened import SCREENING, fallbacks
from atoll.ir import UNIT, Array, Loc, Op, Value, function_pass, remove_dead_ops
from atoll.ir.diagnostics import NOWHERE, report
from atoll.ir.types import F32
from atoll.ops import Builder, shapes

if TYPE_CHECKING:
    from .quantize.matrices import Balance

MIN_BYTES = 1 << 24  # of a head that takes far longer to read than the screening's own ops take
CANDIDATES = 128
_INPUT_STEPS = 255  # to which the kernel rounds its input, from the least to the most, and zero
_UNIT = 2.0**-7  # the integers' one scale in the file: every release takes that, and float16 holds the sums
_ROUNDING = 0.51  # of a step: half, and room for the rounding of floats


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
    by_weights = defaultdict(list)
    for op in function.walk("tf.BatchMatMulV2"):
        if _is_large_head(op) and (ranking := ranking_of(op.result)):
            by_weights[op.operands[1], op["adj_y"]].append((op, ranking))
    for (weights, by_rows), heads in by_weights.items():
        is_in_loop = any(each.name == control.WHILE for head, _ in heads for each in head.ancestors())
        if is_in_loop and (screen := _screen_of(weights, by_rows)):
            for head, ranking in heads:
                _screen(head, ranking, screen)
            remove_dead_ops(function)
            size = f"{shapes.constant(screen.integers).nbytes / 1e6:.1f} MB"
            report(NOWHERE, f"an 8-bit copy of the head ({size}) finds the same tokens faster; see --no-screening")


def leave_fallbacks_unpacked(module: Op) -> None:
    """A delegate would copy the float head into memory, for a branch that hardly ever runs."""
    for function in fallbacks(module).values():
        function.attrs[UNDELEGATED] = UNIT


def _is_large_head(op: Op) -> bool:
    x, weights = op.operands
    if not weights.made_by("tf.Const") or weights.rank != 2 or x.type.shape is None or op["adj_x"]:
        return False
    array = weights.op["value"]
    return x.dtype is F32 and array.nbytes >= MIN_BYTES and array.shape[0 if op["adj_y"] else 1] >= 8 * CANDIDATES


def _screen_of(weights: Value, by_rows: bool) -> Screen | None:
    from .quantize import matrices
    from .quantize.parameters import slabs

    table = shapes.constant(weights) if by_rows else shapes.constant(weights).T
    with np.errstate(all="ignore"):
        balance = matrices.standardizing(table)
        integers, parameters = matrices.in_8_bits(table, balance)
    if not np.isfinite(scales := np.array(parameters.scales, np.float32)).all():
        return None
    integers = np.asarray(integers)
    lengths = np.concatenate([abs(integers[index]).sum(1, np.int32) for index in slabs(integers)])
    b = Builder(weights.op)
    return Screen(weights if by_rows else b.const(table), b.const(integers), scales, lengths, balance)


def _screen(head: Op, ranking: Ranking, screen: Screen) -> None:
    argmax, (count, depth) = ranking.argmax, screen.table.shape

    def from_all_logits() -> list[Value]:
        b.loc = argmax.loc
        return b.like(argmax, [_scores(b, ranking, b.copy(head, {})[0]), argmax.operands[1]])

    with Builder(argmax) as b:
        b.loc = Loc(f"{head.loc.path}/{SCREENING}", head.loc.function)
        x = b.reshape(head.operands[0], [shapes.size(head.result) // count, depth])
        flat = (x.shape[0], count)
        bounds, tokens = b.op("TopKV2", b.reshape(_scores(b, ranking, _upper_bounds(b, x, screen)), flat), CANDIDATES)
        scores = b.reshape(_scores(b, ranking, _logits_of(b, x, screen.table, tokens)), flat)
        scores = b.GatherV2(scores, tokens, 1, batch_dims=1)
        best = b.Max(scores, 1, keep_dims=True)
        first = b.Min(b.where(scores >= best, tokens, count), 1)
        found = b.reshape(b.cast(first, argmax.result.dtype), argmax.result.shape)
        is_proven = b.All((best > bounds[:, -1:]) & (scores <= bounds), [0, 1])  # the second checks the runtime
        argmax.result.replace_with(b.cond(is_proven, lambda: [found], from_all_logits)[0])


def _scores(b: Builder, ranking: Ranking, logits: Value) -> Value:
    mapping = {ranking.logits: b.reshape(logits, ranking.logits.shape)}
    for op in ranking.steps:
        b.copy(op, mapping)
    return mapping[ranking.scores]


def _upper_bounds(b: Builder, x: Value, screen: Screen) -> Value:
    """The product in 8 bits, and all that it loses if each input and each weight is rounded the worst way."""
    scaled = x * (1 / screen.balance.gains)
    (estimates,) = b.op("_HybridDense", scaled, screen.integers, scale=_UNIT)
    span = b.Relu(b.Max(scaled, 1, keep_dims=True)) + b.Relu(b.Max(-scaled, 1, keep_dims=True))
    by_inputs = span * (screen.lengths * (_ROUNDING * _UNIT / _INPUT_STEPS))
    by_weights = b.Sum(b.Abs(scaled), 1, keep_dims=True) * (_ROUNDING * _UNIT)
    common = b.Sum(x * screen.balance.offsets, 1, keep_dims=True)
    return (estimates + by_inputs + by_weights) * (screen.scales / _UNIT) + common


def _logits_of(b: Builder, x: Value, table: Value, tokens: Value) -> Value:
    """Those of some tokens in each row, and zero for the others."""
    rows, count = x.shape[0], table.shape[0]
    logits = b.Sum(b.GatherV2(table, tokens, 0) * b.expand_dims(x, 1), 2)
    places = tokens + b.expand_dims(b.arange(rows) * count, 1)
    return b.ScatterNd(b.Reshape(places, [-1, 1]), b.Reshape(logits, [-1]), [rows * count])
