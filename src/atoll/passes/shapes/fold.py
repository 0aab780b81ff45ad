"""Rules that write down what inference knows, and that expand ops."""

from __future__ import annotations

from collections.abc import Sequence

from atoll.dialects import tf
from atoll.ir import Array, Effect, Op, Rules, Value
from atoll.ir.attributes import is_splat
from atoll.ir.rewrite import ANY_OP
from atoll.ops import Builder
from atoll.ops.table import TABLE

MAX_GROWTH = 1 << 17  # bytes that one fold may add to a file
MAX_SPLAT = 1 << 10  # bytes of a constant that repeats one number
FOLDING, EXPANDING = Rules(), Rules()


@FOLDING.on(ANY_OP)
def fold(b: Builder, op: Op) -> list[Value] | None:
    """A result that would bloat the file stays computed. Its users still see its contents, and may fold in turn."""
    if not op.results or op.results[0].constant is None or op.name in tf.CONSTANTS:
        return None
    arrays = [result.constant for result in op.results if result.constant is not None]
    if len(arrays) < len(op.results) or op.effect is Effect.WRITE:
        return None
    stored = sum(v.constant.nbytes for v in set(op.operands) if v.constant is not None and v.made_by(*tf.CONSTANTS))
    growth = sum(array.nbytes for array in arrays) - stored
    if growth > MAX_GROWTH or (growth > 0 and any(a.nbytes > MAX_SPLAT and _is_repetitive(a) for a in arrays)):
        return None
    return [tf.constant(b, array) for array in arrays]


def _is_repetitive(array: Array) -> bool:
    return 0 in array.strides or bool((array == array.flat[:1]).all())


@EXPANDING.on("tf.Const")
def spread_splat(b: Builder, op: Op) -> Value | None:
    array = op.result.constant
    if array is None or array.nbytes <= MAX_SPLAT or not is_splat(array):
        return None
    return b.full(array.shape, array[(*[0] * array.ndim, ...)])


@EXPANDING.on("arith.constant")
def one_kind_of_constant(b: Builder, op: Op) -> Value | None:
    return None if op.result.constant is None else tf.constant(b, op.result.constant)


@EXPANDING.on(ANY_OP)
def expand(b: Builder, op: Op) -> Value | Sequence[Value] | None:
    meaning = TABLE.get(op.name)
    return meaning.expansion(op, b, *op.operands) if meaning and meaning.expansion else None
