"""Quantisation of a module of builtin ops whose loops and branches are still regions."""

from __future__ import annotations

import dataclasses
import functools

from atoll.interface import signatures_of
from atoll.ir import Op, UsageError
from atoll.ir.diagnostics import NOWHERE, report
from atoll.ir.passes import Pass
from atoll.samples import Data, calls_from

from .. import Options
from . import inputs, refusals, summary
from .cleanup import IO_TYPES
from .halves import widen_halves
from .precision import Level
from .preparation import keep_trained_ranges
from .quantizer import Quantizer
from .recipe import TRAINED_MODES, Recipe, recipe_from
from .volumes import flatten_volumes
from .weights import users_of_weights


def passes(options: Options) -> tuple[list[Pass], list[Pass]]:
    """Those that run on `tf` ops, and those that run on builtins."""
    if options.input_range and options.quantize != "int8":
        return _with_integer_inputs(options)
    recipe = recipe_from(options)
    integer_inputs, integer_outputs = (name != "float32" for name in recipe.io_types)
    marking: list[Pass] = [functools.partial(widen_halves, inputs=integer_inputs, outputs=integer_outputs)]
    if recipe.mode in TRAINED_MODES:
        marking.append(keep_trained_ranges)
    if recipe.takes_ranges:
        marking += [flatten_volumes, inputs.dequantize_bytes]
    given = functools.partial(inputs.mark_input_ranges, ranges=inputs.parse_ranges(options.input_range or ()))
    return marking, [given, functools.partial(quantize, recipe=recipe, data=options.calibration)]


def _with_integer_inputs(options: Options) -> tuple[list[Pass], list[Pass]]:
    """For a model that computes in float."""
    if options.io_type not in (("uint8", "float32"), ("int8", "float32")) or options.quantize == "int16x8":
        raise UsageError("--input-range needs --quantize int8")
    ranges, storage = inputs.parse_ranges(options.input_range), IO_TYPES[options.io_type[0]]
    others = dataclasses.replace(options, input_range=None, io_type=None)
    marking, quantizing = passes(others) if options.quantize else ([], [])
    return marking, [*quantizing, functools.partial(inputs.dequantize_inputs, ranges=ranges, storage=storage)]


def quantize(module: Op, *, recipe: Recipe, data: Data | None) -> None:
    """Quantises a module, and reports the outcome."""
    if recipe.takes_ranges and data is None and not (recipe.default_range or recipe.keeps_trained_ranges_of(module)):
        fix = "pass --calibration FILE.npz. Without any, use --quantize dynamic or float16."
        raise UsageError(f"--quantize {recipe.mode} needs samples of the inputs: {fix}")
    bytes_before = summary.weight_bytes(module)
    quantizer = Quantizer(module, recipe, None if data is None else calls_from(data, signatures_of(module), once=True))
    measured = quantizer.meet_the_limit()
    reasons = quantizer.plan(quantizer.exemptions).reasons if quantizer.has_integer_ops else {}
    notes = [*summary.exceptions("stayed float", reasons), *_wider_weights(quantizer), *summary.errors(measured)]
    joined = refusals.joined_outputs(module)
    quantizer.rewrite()
    if recipe.goal.strict:
        refusals.refuse_floats(module, reasons, recipe.io_types)
    refusals.check_io(module, recipe.io_types)
    for output in measured.outputs if measured else ():
        refusals.check_error(output, recipe, joined.get((output.signature, output.name)))
    for line in (*summary.size(module, recipe.mode, bytes_before), *notes):
        report(NOWHERE, line)
    if measured:
        summary.warn_if_far(measured, recipe.mode, recipe.limit)


def _wider_weights(quantizer: Quantizer) -> list[str]:
    layers = [op for users in users_of_weights(quantizer.module) for op in users if op in quantizer.exemptions]
    exemptions = {op: quantizer.exemptions[op] for op in layers}
    eight, floats = ({op: each.reason for op, each in exemptions.items() if each.level is level} for level in Level)
    lines = summary.exceptions("kept 8-bit weights", eight) if quantizer.recipe.mode == "int4" else []
    return lines + summary.exceptions("kept float weights", floats)
