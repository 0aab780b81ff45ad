"""Upper limits on open sizes, which keep IREE from misplacing buffers.

IREE 3.14 finds no range for an aligned number of bytes that might overflow 64 bits, and then takes it for whichever
constant it meets: a loop's value is read at the offset that it had in the first step. So IREE has to see a limit on
each size, in the scalar arithmetic that it does on the host.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from atoll.dialects import control
from atoll.ir import Dim, Op, Size, Unsupported, Value
from atoll.passes.refusal import refuse

LARGEST = 2**31 - 1
_BYTES = 32  # for each element: enough for the indices and wide types that lowerings make of a tensor
_INPUT_SIZE = 2**53  # up to which IREE expects a dimension of an input
_LEAST = 2**14  # that a limit may be, if a real size can reach it
_HUGE = 2**28  # elements


class Limit(NamedTuple):
    size: int
    is_in_reach: bool  # of a tensor below a gigabyte


def limits_in(function: Op) -> dict[Dim, Limit]:
    """For the sizes that need one. A limit in reach is set only where a loop or branch lets the fault show."""
    has_joins = any(function.walk(control.WHILE, *control.BRANCHES))
    limits: dict[Dim, Limit] = {}
    for value in (*function.body.args, *(result for op in function.walk() for result in op.results)):
        for dim, limit in _limits_of(value).items():
            if limit.is_in_reach and not has_joins:
                continue
            if limit.is_in_reach and limit.size < _LEAST:
                _refuse(value)
            limits[dim] = min(limit, limits.get(dim, limit))
    return limits


def _limits_of(value: Value) -> dict[Dim, Limit]:
    sizes = [dim for dim in value.shape if isinstance(dim, Size)]
    fixed = max(math.prod(dim for dim in value.shape if isinstance(dim, int)), 1)
    budget = 2**64 // (_BYTES * fixed)
    if not sizes or (len(sizes) == 1 and budget >= _INPUT_SIZE):
        return {}
    limit = min(int(budget ** (1 / len(sizes))), LARGEST)
    return {dim: Limit(limit, fixed * limit ** sizes.count(dim) < _HUGE) for dim in sizes}


def _refuse(value: Value) -> None:
    count = sum(isinstance(dim, Size) for dim in value.shape)
    cause = f"it has a tensor of {count} open sizes, which IREE may misplace in a model with a loop or a branch"
    op = value.op or next(iter(value.uses), None)
    refuse({op: Unsupported(cause, "Fix one of those sizes with --input-shape.")} if op else {})
