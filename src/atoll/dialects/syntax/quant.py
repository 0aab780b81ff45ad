"""Quantised types are kept as text, so equal types must have one spelling: the one that MLIR prints."""

from __future__ import annotations

import re

from atoll.ir.text import float_text
from atoll.ir.text.syntax import TYPES

_UNIFORM = re.compile(r"!quant\.uniform<([ui])i?(\d{1,2})(?:<(-?\d+):(-?\d+)>)?:(\w+(?::\d+)?),(\{[^{}]*\}|[^{},]*)>")
_SCALE = re.compile(r"(0x\w+|-?\d+\.?\d*(?:[eE][-+]?\d+)?)(?::(-?\d+))?")


def _uniform(text: str) -> str:
    if (match := _UNIFORM.fullmatch("".join(text.split()))) is None:
        return text
    sign, bits, low, high, expressed, scales = match.groups()
    lowest = -(2 ** int(bits) // 2) if sign == "i" else 0
    is_full_range = low is None or (int(low), int(high)) == (lowest, lowest + 2 ** int(bits) - 1)
    storage = sign + bits if is_full_range else f"{sign}{bits}<{low}:{high}>"
    return f"!quant.uniform<{storage}:{expressed}, {_SCALE.sub(_scale, scales)}>"


def _scale(match: re.Match[str]) -> str:
    zero_point = int(match[2] or 0)
    scale = match[1] if match[1].startswith("0x") else float_text(float(match[1]))
    return scale + (f":{zero_point}" if zero_point else "")


TYPES["!quant"] = _uniform
