"""`--min-runtime`, and the line of the summary that names the oldest release which runs a file."""

from __future__ import annotations

import re

from atoll.dialects import quant, tfl
from atoll.formats.tflite import releases
from atoll.formats.tflite.releases import Release, text
from atoll.ir import Op, Unsupported, UsageError
from atoll.ir.diagnostics import NOWHERE, report
from atoll.passes.refusal import refuse

OLDEST_TESTED: Release = (2, 14)
# The release of TensorFlow Lite whose ops each release of LiteRT has, up to the next in this table.
_LITERT: dict[Release, Release] = {(1, 0): (2, 17), (1, 4): (2, 20), (2, 4): (2, 23)}
_FORM = re.compile(r"(?P<litert>litert[- ]?)?(?P<major>\d{1,3})\.(?P<minor>\d{1,3})(\.\d+)?", re.IGNORECASE)


def parse_release(given: object) -> Release | None:
    """A release of TensorFlow Lite, such as 2.14, or of LiteRT, such as 1.4 or litert-2.1."""
    if given is None:
        return None
    if (found := _FORM.fullmatch(str(given).strip())) is not None:
        release = int(found["major"]), int(found["minor"])
        is_litert = found["litert"] is not None or release[0] == 1
        if is_litert and release >= min(_LITERT):
            return _LITERT[max(since for since in _LITERT if since <= release)]
        if not is_litert and release >= OLDEST_TESTED:
            return release
    raise UsageError(
        f"--min-runtime takes a release of TensorFlow Lite from {text(OLDEST_TESTED)} on, or one of LiteRT, "
        f"such as litert-1.4 or litert-2.1, and not '{given}'"
    )


def check_release(module: Op, *, asked: Release | None) -> None:
    """Refuses the ops that are newer than the release asked for, and says which one the file needs."""
    needed, newest = releases.newest_op(module)
    if asked and needed > asked:
        too_new = (op for op in module.walk() if tfl.builtin(op.name) and releases.release_of(op) > asked)
        refuse({op: _too_new(op, asked) for op in too_new})
    report(NOWHERE, f"Needs {describe(needed, newest)}")


def describe(needed: Release, newest: Op | None) -> str:
    litert = next((f" (LiteRT {text(since)})" for since, has in _LITERT.items() if has >= needed > OLDEST_TESTED), "")
    cause = f", for {_with_type(newest)}" if newest and needed > releases.OLDEST else ""
    return f"TensorFlow Lite {text(needed)}{litert} or later{cause}"


def _with_type(op: Op) -> str:
    """A builtin, with the narrowest type of its data, which is what a newer version mostly adds."""
    dtypes = [quant.storage(x.dtype) for x in (*op.results, *op.operands[:2]) if tfl.is_real(x.dtype)]
    narrow = [dtype.label.replace("i4", "int4") for dtype in dtypes if dtype.label != "float32"]
    return " ".join([*narrow[-1:], op.name[4:].upper()])


def _too_new(op: Op, asked: Release) -> Unsupported:
    needed = text(releases.release_of(op))
    cause = f"TensorFlow Lite has this {_with_type(op)} only from {needed} on, and --min-runtime asks for {text(asked)}"
    return Unsupported(cause, f"Give --min-runtime {needed}, or compute this step in float32.")
