"""Which ops get more precision than the mode gives: those that the user names, and those that the error calls for."""

from __future__ import annotations

import bisect
import enum
import functools
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeAlias

from atoll.ir import Op, UsageError

from .errors import Measurement
from .weights import users_of_weights

_SHOWN = 5
_SLACK = 1.25  # where a default limit is out of reach, an error may be so many times the least


class Level(enum.IntEnum):
    HYBRID = enum.auto()  # float data, and any weights in 8 bits
    FLOAT = enum.auto()


class Exemption(NamedTuple):
    level: Level
    reason: str


Exemptions: TypeAlias = Mapping[Op, Exemption]


def exempt(reasons: Mapping[Op, str], level: Level = Level.HYBRID) -> dict[Op, Exemption]:
    return {op: Exemption(level, reason) for op, reason in reasons.items()}


class Step(NamedTuple):
    """A way to lessen the error, and about how much relative error it removes where the op stands."""

    level: Level
    error: float
    op: Op


def named_ops(module: Op, patterns: Sequence[str]) -> dict[Op, Exemption]:
    """A pattern matches a node's name, or whole parts of it. TensorFlow's converter joins fused names by `;`."""
    if not patterns:
        return {}
    names = {op: [name for node in op.loc.nodes() for name in node.split(";")] for op in module.walk() if op.operands}
    found: dict[Op, str] = {}
    for pattern in patterns:
        parts = f"*/{pattern.strip('/')}/*"
        matched = [op for op, own in names.items() if any(fnmatchcase(f"/{name}/", parts) for name in own)]
        if not matched:
            layers = [op.loc.path for users in users_of_weights(module) for op in users[:1]][:_SHOWN]
            examples = f" Some layers are: {', '.join(map(repr, layers))}." if layers else ""
            raise UsageError(f"--keep-float {pattern!r} matches no node.{examples}")
        found |= {each: "--keep-float names it" for op in matched for each in (op, *op.walk())}
    return exempt(found, Level.FLOAT)


def search(
    measure: Callable[[Exemptions], Measurement],
    given: Exemptions,
    first: Measurement,
    steps: Sequence[Step],
    limit: float,
    is_required: bool,
) -> tuple[Exemptions, Measurement]:
    """Takes as few steps as bring the error within the limit: the cheaper level first, and there the largest error.

    `first` is the measurement before any. A measurement is slow, so this bisects.
    """
    thresholds = sorted({(step.level, -step.error) for step in steps})

    @functools.cache
    def trial(count: int) -> tuple[Exemptions, Measurement]:
        exemptions, taken = dict(given), set(thresholds[:count])
        for level, error, op in steps:
            if (level, -error) in taken and (op not in exemptions or exemptions[op].level < level):
                exemptions[op] = Exemption(level, "it would add too much error")
        return exemptions, measure(exemptions) if count else first

    if (least := trial(len(thresholds))[1].error) > limit:
        limit = least if is_required else _SLACK * least
    return trial(bisect.bisect_left(range(len(thresholds)), True, key=lambda count: trial(count)[1].error <= limit))
