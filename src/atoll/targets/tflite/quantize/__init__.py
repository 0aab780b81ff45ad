"""Quantisation of a module of builtin ops whose loops and branches are still regions."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping

from atoll.dialects import func, tf_saved_model, tfl
from atoll.ir import Array, Op, Unsupported, UsageError, Value
from atoll.ir.diagnostics import NOWHERE, report
from atoll.ir.passes import Pass
from atoll.ir.types import F32, I8, I16
from atoll.passes.refusal import refuse

from ... import Options
from . import summary
from .calibration import Calibration, calibrate, replay, tensor_error
from .cleanup import modify_io_nodes, post_quantize
from .forms import WAS_TRAINED, keep_trained_ranges, rephrase
from .integers import Rewriter
from .kernels import TRAINED, floats
from .planning import Goal, Plan
from .ranges import delicate_ops, loops_steered_by_floats, useful_ranges
from .weights import Weights, to_float16, to_int8

# Each mode, with the integer types that its inputs and outputs may have.
MODES = {"float16": (), "dynamic": (), "int8": ("int8", "uint8"), "int16x8": ("int16",)}
MAX_DRIFT = 0.03  # the relative error that rounding inside a loop may give its results
_DRIFT_PROBES = 4


def passes(options: Options) -> tuple[list[Pass], list[Pass]]:
    """Those that run on `tf` ops, and those that run on builtins."""
    _check(options)
    marking: list[Pass] = [keep_trained_ranges] if options.quantize in ("dynamic", "int8") else []
    return marking, [functools.partial(quantize, options=options)] if options.quantize else []


def _check(options: Options) -> None:
    mode = options.quantize
    if mode is not None and mode not in MODES:
        raise UsageError(f"'{mode}' is no way to quantise. Choose one of: {', '.join(MODES)}.")
    for name in _io_types(options):
        modes = [each for each, names in MODES.items() if name in names]
        if name != "float32" and mode not in modes:
            fix = f"needs --quantize {modes[0]}" if modes else "is none of float32, int8, uint8 and int16"
            raise UsageError(f"--io-type {name} {fix}")
    if mode is None and options.calibration is not None:
        raise UsageError("--calibration has no use without --quantize")
    if options.runtime == "micro" and mode in ("float16", "dynamic"):
        raise UsageError(f"TFLite Micro has no kernels for --quantize {mode}. Use int8 or int16x8.")


def quantize(module: Op, *, options: Options) -> None:
    """Quantises a module, and reports the outcome."""
    mode, samples, io_types = options.quantize, options.calibration, _io_types(options)
    assert mode is not None
    trained = module.attrs.pop(WAS_TRAINED, None) is not None
    goal = Goal(I16 if mode == "int16x8" else I8, options.runtime == "micro", "float32" not in io_types, trained)
    has_marks, is_calibrated = any(module.walk(TRAINED)), bool(MODES[mode])
    if is_calibrated and samples is None and not has_marks:
        raise UsageError(
            f"--quantize {mode} needs samples of the inputs: pass --calibration FILE.npz. "
            "Without any, use --quantize dynamic or float16."
        )
    if is_calibrated or has_marks:
        rephrase(module, goal.strict)
    bytes_before, weights = summary.weight_bytes(module), Weights(trained)
    seen = Calibration({}, {}, []) if samples is None else calibrate(module, samples, only_probes=not is_calibrated)
    reasons = {}
    if is_calibrated or has_marks:
        reasons = _to_integers(module, goal, seen if is_calibrated else Calibration({}, {}, []), weights, io_types)
    if mode == "float16":
        to_float16(module)
    elif not goal.micro:
        to_int8(module, weights)
    modify_io_nodes(module, test_io_types=io_types)
    post_quantize(module, keep_float_io=True)
    if goal.strict:
        _refuse_floats(module, reasons)
    _check_io(module, io_types)
    summary.report_size(module, mode, bytes_before)
    summary.report_floats(reasons)
    summary.report_errors(module, mode, seen.probes)


def _io_types(options: Options) -> tuple[str, str]:
    given = options.io_type or "float32"
    return (given, given) if isinstance(given, str) else given


def _to_integers(module: Op, goal: Goal, seen: Calibration, weights: Weights, io: tuple[str, str]) -> dict[Op, str]:
    """Gives the ops that stay float, each with the reason."""
    ranges = useful_ranges(module, seen.ranges, goal.storage)
    barred = {} if goal.strict else delicate_ops(module, ranges, goal.storage)
    barred |= _inside(loops_steered_by_floats(module), "its loop ends by a test of floats, which rounding could upset")
    plan = Plan(module, ranges, goal, barred)
    if not goal.strict and (drifting := _drifting_loops(module, plan, seen)):
        plan = Plan(module, ranges, goal, barred | _inside(drifting, "what its loop carries would drift on a grid"))
    rewriter, signatures = Rewriter(plan, weights, seen.cells), tf_saved_model.signatures(module)
    for function in func.functions(module):
        rewriter.function(function, *(name != "float32" and function in signatures.values() for name in io))
    if seen.probes:
        _warn_of_blind_spots(module, seen)
    return plan.reasons


def _inside(loops: Iterable[Op], reason: str) -> dict[Op, str]:
    return {op: reason for loop in loops for op in (loop, *loop.walk())}


def _drifting_loops(module: Op, plan: Plan, seen: Calibration) -> list[Op]:
    """Found by trial: the float model runs again, and rounds in its loops as the plan would."""
    loops, probes = list(module.walk(tfl.WHILE)), seen.probes[:_DRIFT_PROBES]
    blocks = {region for loop in loops for op in (loop, *loop.walk()) for region in op.regions}
    grids = {value: plan.grid(value) for value in plan.values if value.block in blocks}
    if not grids or not probes:
        return []

    def rounded(value: Value, array: Array) -> Array:
        return uniform.decode(uniform.encode(array)) if (uniform := grids.get(value)) else array

    replayed = replay(module, probes, rounded)
    return [loop for loop in loops if any(tensor_error(x, replayed, probes) > MAX_DRIFT for x in floats(loop.results))]


def _warn_of_blind_spots(module: Op, seen: Calibration) -> None:
    for branch in module.walk(tfl.IF):
        reached = [any(x in seen.ranges for op in region.walk() for x in op.results) for region in branch.regions]
        computes = [any(op.operands and floats(op.results) for op in region.walk()) for region in branch.regions]
        if any(does and not was for does, was in zip(computes, reached, strict=True)):
            report(
                NOWHERE,
                f"no sample took one of the branches of {branch.loc}, so what follows may be clipped",
                "warning",
            )


def _refuse_floats(module: Op, reasons: Mapping[Op, str]) -> None:
    fix = "Leave out --io-type, so that such ops may stay float, or cut them off with --inputs and --outputs."
    failures = {
        op: Unsupported(f"it would stay float, since {reasons.get(op, 'it has no integer form')}", fix)
        for op in summary.float_ops(module)
    }
    refuse(failures)


def _check_io(module: Op, io_types: tuple[str, str]) -> None:
    for key, function in tf_saved_model.signatures(module).items():
        for side, wanted in zip((tf_saved_model.inputs, tf_saved_model.outputs), io_types, strict=True):
            for name, value in side(function).items():
                if value.dtype is F32 and wanted != "float32":
                    raise UsageError(f"'{name}' of '{key}' cannot be {wanted}: no sample gave it a finite range")
