"""Logits of which only the place of the largest is read, after any masks, biases and temperatures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from atoll.dialects import control
from atoll.ir import Effect, Op, Value
from atoll.ops import shapes


class Ranking(NamedTuple):
    """argmax(f(logits)) along the last axis. f treats each logit alone, and never lowers a score as its logit rises."""

    logits: Value
    steps: Sequence[Op]  # of f, in order
    scores: Value
    argmax: Op


def ranking_of(logits: Value) -> Ranking | None:
    """None if anything else reads them."""
    values, ends, pending = {logits}, list[tuple[Value, Op]](), [logits]
    while pending:
        value = pending.pop()
        for user in value.uses:
            if argmax := _argmax_at(user):
                ends.append((value, argmax))
            elif (raised := _raised_by(user, value)) is None or not _has_same_rows(raised, logits):
                return None
            elif raised not in values:
                values.add(raised)
                pending.append(raised)
    if len(ends) != 1:
        return None
    ((scores, argmax),), axis = ends, ends[0][1].operands[1].constant
    if argmax.parent is not logits.block or axis is None or axis.item() not in (-1, scores.rank - 1):
        return None
    steps = [op for op in logits.block.ops if op is not logits.op and not values.isdisjoint(op.results)]
    return Ranking(logits, steps, scores, argmax) if all(op.effect is Effect.NONE for op in steps) else None


def _argmax_at(op: Op) -> Op | None:
    """A softmax keeps the order within a row."""
    last = op.result.sole_user if op.name in ("tf.Softmax", "tf.LogSoftmax") else op
    return last if last is not None and last.name == "tf.ArgMax" else None


def _has_same_rows(x: Value, y: Value) -> bool:
    return x.type.shape is not None and x.shape[-1:] == y.shape[-1:] and shapes.size(x) == shapes.size(y)


def _raised_by(op: Op, x: Value) -> Value | None:
    """The op's result, if each of its elements rises or stays when that of `x` rises."""
    others = [each for each in op.operands if each is not x]
    match op.name:
        case "tf.Sub" | "tf.RealDiv" if op.operands[1] is x:
            return None
        case "tf.AddV2" | "tf.Sub" | "tf.SelectV2" | "tf.Reshape" | "tf.Tanh":
            return op.result
        case "tf.Mul" | "tf.RealDiv" if others and (factor := others[0].constant) is not None and (factor > 0).all():
            return op.result
        case control.YIELD if op.owner is not None and op.owner.name == control.IF and not others:
            return op.owner.results[0]
    return None
