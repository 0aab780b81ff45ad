"""Logits of which only the place of the largest is read, after any masks, biases and temperatures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from atoll.dialects import control
from atoll.ir import Effect, Op, Value
from atoll.ops import shapes
from atoll.ops.matching import Pattern

_NAN_FIRST = Pattern(  # as JAX has it
    lambda m, x, axis, flags, argmax: m.SelectV2(
        m.Greater(m.Max(m.named(flags, m.Cast(m.NotEqual(x, x))), axis), 0),
        m.ArgMax(flags, axis),
        m.named(argmax, m.ArgMax(x, axis)),
    )
)


class Ranking(NamedTuple):
    """argmax(f(logits)) along the last axis. f treats each logit alone, and never lowers a score as its logit rises."""

    logits: Value
    steps: Sequence[Op]  # of f, in order
    scores: Value
    ending: Sequence[Op]  # the argmax, with any softmax before it, or test for NaN around it

    @property
    def choice(self) -> Op:
        return self.ending[-1]


def ranking_of(logits: Value) -> Ranking | None:
    """None if anything else reads them."""
    values, readers, pending = {logits}, dict[Op, Value](), [logits]
    while pending:
        value = pending.pop()
        for user in value.uses:
            if (raised := _raised_by(user, value)) is None or not _has_same_rows(raised, logits):
                readers[user] = value
            elif raised not in values:
                values.add(raised)
                pending.append(raised)
    if len(read := set(readers.values())) != 1:
        return None
    (scores,), block = read, logits.block
    steps = [op for op in block.ops if op is not logits.op and not values.isdisjoint(op.results)]
    ending = next(filter(None, (_ending_at(reader, scores) for reader in readers)), None)
    if not ending or not set(scores.uses) <= set(ending) or any(op.parent is not block for op in ending):
        return None
    return Ranking(logits, steps, scores, ending) if all(op.effect is Effect.NONE for op in steps) else None


def _ending_at(op: Op, scores: Value) -> list[Op] | None:
    """A softmax keeps the order within a row."""
    argmax = op.result.sole_user if op.name in ("tf.Softmax", "tf.LogSoftmax") else op
    if argmax is None or argmax.name != "tf.ArgMax":
        return None
    if not any(shapes.is_filled_with(argmax.operands[1], axis) for axis in (-1, scores.rank - 1)):
        return None
    choice = argmax.result.sole_user
    if choice is None or choice.name != "tf.SelectV2" or not _NAN_FIRST.match(choice.result, x=scores):
        return list(dict.fromkeys([op, argmax]))
    ending, pending = {choice: None}, [choice]
    while pending:
        makers = [x.op for x in pending.pop().operands if x.op and x is not scores and x.constant is None]
        ending |= dict.fromkeys(makers)
        pending += makers
    is_closed = all(user in ending for each in ending if each is not choice for user in each.result.uses)
    return [each for each in scores.block.ops if each in ending] if is_closed else None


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
