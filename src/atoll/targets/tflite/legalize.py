"""The runtimes of a .tflite file, and the pass that fits a model to one."""

from __future__ import annotations

from atoll.dialects import control, func
from atoll.ir import Op, UsageError, module_pass
from atoll.ir.rewrite import Failures
from atoll.legalize import branches, corner_cases, driver, empty_tensors, integers
from atoll.legalize.capabilities import Capabilities
from atoll.ops.math.complex_numbers import TO_REAL
from atoll.passes.refusal import refuse

from . import delegation, detection, doubles, micro, suppression, workarounds
from .capabilities import LITERT
from .quirks import gpu, older, xnnpack

_RULES = (
    driver.TIDYING
    + empty_tensors.RULES
    + branches.RULES
    + corner_cases.RULES
    + workarounds.RULES
    + integers.RULES
    + doubles.RULES
    + TO_REAL
)
_STRUCTURE = ("tf.Const", "tf.Complex", control.IF, control.WHILE, control.YIELD)


def _litert() -> Capabilities:
    quirks = xnnpack.QUIRKS.rules() + gpu.QUIRKS.rules() + older.QUIRKS.rules()
    own = delegation.RULES + suppression.RULES + detection.RULES
    return Capabilities("LiteRT", LITERT, _RULES + quirks + own, _STRUCTURE)


def _gpu() -> Capabilities:
    """What these rules leave, the CPU runs."""
    from atoll.legalize import narrowing

    from .gpu import moves, rules

    cpu = _litert()
    own = narrowing.RULES + moves.RULES + rules.RULES
    return cpu._replace(rules=driver.TIDYING + empty_tensors.RULES + own + cpu.rules)


def _micro() -> Capabilities:
    return Capabilities("TFLite Micro", micro.KERNELS, _RULES + micro.RULES + detection.MICRO_RULES, _STRUCTURE)


RUNTIMES = {"litert": _litert, "gpu": _gpu, "micro": _micro}


@module_pass("tfl-prepare-tf")
def legalize(module: Op, *, runtime: str = "litert") -> None:
    """Lowers each tf op to the types, ranks and forms that LiteRT's kernels take."""
    if runtime not in RUNTIMES:
        raise UsageError(f"'{runtime}' is no runtime. Choose one of: {', '.join(RUNTIMES)}.")
    refuse({op: reason for f in func.functions(module) for op, reason in _fit(f, RUNTIMES[runtime]()).items()})


def _fit(function: Op, runtime: Capabilities) -> Failures:
    failures = driver.legalize(function, runtime)
    if any(function.walk("tf.Complex")):  # until now, its users could reach through it for the parts
        structure = [name for name in runtime.structure if name != "tf.Complex"]
        return driver.legalize(
            function, runtime._replace(rules=workarounds.COMPLEX_AS_PAIRS + runtime.rules, structure=structure)
        )
    return failures
