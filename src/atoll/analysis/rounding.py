"""Where the last bit of a float counts: `floor(sqrt(441))` is 20 if the root is at all too small."""

from __future__ import annotations

from atoll.ir import Op, Value


def _named(tf: str, tfl: str) -> frozenset[str]:
    return frozenset([*(f"tf.{name}" for name in tf.split()), *(f"tfl.{name}" for name in tfl.split())])


_STEPS = _named(
    "Floor Ceil Round Sign FloorDiv FloorMod Bucketize Equal NotEqual Less LessEqual Greater GreaterEqual",
    "floor ceil round floor_mod bucketize equal not_equal less less_equal greater greater_equal",
)
_CASTS = _named("Cast", "cast")
_SCALING = _named("Mul RealDiv", "mul div")
# These keep a whole number on the edge of a step.
_EXACT = _SCALING | _CASTS | _named(
    "AddV2 Sub Neg Abs Maximum Minimum Relu SelectV2 Reshape Transpose BroadcastTo Tile Pack ConcatV2 GatherV2 Slice",
    "add sub neg abs maximum minimum relu select_v2 reshape squeeze expand_dims transpose gather slice strided_slice",
)  # fmt: skip
_MAX_DISTANCE = 6  # in ops


def last_bit_counts(value: Value) -> bool:
    """Whether a float is soon rounded to a whole number, or compared."""
    reached = {value} if value.dtype.is_float else set()
    for _ in range(_MAX_DISTANCE):
        users = {user for each in reached for user in each.uses}
        if any(user.name in _STEPS or (user.name in _CASTS and not user.result.dtype.is_float) for user in users):
            return True
        reached = {user.result for user in users if user.name in _EXACT and not _scales_unevenly(user)}
    return False


def _scales_unevenly(op: Op) -> bool:
    """By a number such as 0.1, whose products are rounded in any case."""
    return op.name in _SCALING and any(x.constant is not None and (x.constant % 2**-8).any() for x in op.operands)
