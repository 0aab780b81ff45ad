"""The passes from core ops to builtin ops, in order."""

from __future__ import annotations

import functools

from atoll.frontends.tflite.screened import undo_screening
from atoll.ir import UsageError
from atoll.ir.passes import Pass
from atoll.passes.cse import cse
from atoll.passes.loops import unroll_loops
from atoll.passes.narrowing.pages import page_caches
from atoll.passes.recognize.layers import find_layers
from atoll.passes.recognize.normalization import find_layer_norms
from atoll.passes.round_float64 import round_float64
from atoll.passes.shapes.simplify import simplify

from . import REFINEMENTS, Options
from .aliasing import protect_aliases
from .approximations import guard_approximations
from .attention import shape_attention
from .control_flow import legalize_tf_while, outline_control_flow, reduce_while
from .doubles import keep_exact
from .empty_batches import guard_output_shapes
from .empty_layers import feed_layers
from .first_shapes import FirstShapes
from .fuse import fuse
from .legalize import legalize
from .lstm import fuse_lstms, renew_state
from .micro import require_elements, require_fixed_shapes
from .min_runtime import parse_release
from .packing import pack_weights_once, restore_layers
from .quirks.passes import (
    avoid_gpu_faults,
    avoid_gpu_faults_at_seams,
    avoid_quantized_gpu_faults,
    avoid_xnnpack_faults,
    unfuse_transposed_convolutions,
)
from .rescale import scale_next_layers
from .screening import leave_fallbacks_unpacked, screen_logits, shortlist_logits
from .select import select_builtins
from .state import lower_state
from .subgraphs import copy_dynamic_outputs, guard_loops, isolate_subgraphs

_FOUR_BIT_LOOKUPS = (2, 18)
_TO_BUILTINS: list[Pass] = [select_builtins, cse, legalize_tf_while, reduce_while, fuse]
_TO_SUBGRAPHS: list[Pass] = [renew_state, outline_control_flow, isolate_subgraphs]


def lowering(options: Options) -> list[Pass]:
    return _for_micro(options) if options.runtime == "micro" else _for_litert(options)


def _for_litert(options: Options) -> list[Pass]:
    """The file may meet XNNPACK, the GPU accelerator or an older release, whichever of them it is made for."""
    marking, quantizing = _quantization(options)
    avoiding, withholding = _gpu_safety(options)
    first_shapes = FirstShapes()
    return [
        *_rounding(options, keep_edges=True),
        *marking,
        *(_preparing_for_gpu(options) if options.runtime == "gpu" else _preparing_for_cpu(options)),
        guard_loops,
        feed_layers,
        functools.partial(legalize, runtime=options.runtime),
        functools.partial(guard_approximations, for_gpu=options.runtime == "gpu"),
        first_shapes.choose_first_shapes,
        *_TO_BUILTINS,
        avoid_gpu_faults,
        *quantizing,
        *avoiding,
        scale_next_layers,
        *([] if options.runtime == "gpu" else [pack_weights_once]),
        avoid_xnnpack_faults,
        unfuse_transposed_convolutions,
        guard_output_shapes,
        copy_dynamic_outputs,
        *_TO_SUBGRAPHS,
        avoid_gpu_faults_at_seams,
        first_shapes.store_first_shapes,
        protect_aliases,
        leave_fallbacks_unpacked,
        *withholding,
    ]


def _preparing_for_cpu(options: Options) -> list[Pass]:
    """An LSTM stays a loop, which XNNPACK runs faster than LiteRT runs the fused op."""
    in_float = options.quantize not in ("int8", "int16x8")
    padding = [_fixing_shapes(options, "--pad-outputs")] if options.pad_outputs else []
    layers = [find_layers, *([find_layer_norms] if in_float else [])]
    shaping = functools.partial(shape_attention, in_float=in_float)
    return [
        *padding,
        unroll_loops,
        *([page_caches] if in_float else []),
        lower_state,
        *layers,
        *_screening(options),
        shaping,
    ]


def _screening(options: Options) -> list[Pass]:
    if options.no_screening or options.quantize not in (None, "dynamic"):
        return []
    if options.quantize is None:
        return [screen_logits]
    release = parse_release(options.min_runtime)
    return [] if options.per_tensor or (release and release < _FOUR_BIT_LOOKUPS) else [shortlist_logits]


def _preparing_for_gpu(options: Options) -> list[Pass]:
    from .gpu.float16 import keep_within_float16
    from .gpu.loops import write_out_loops

    fixing = _fixing_shapes(options, "--runtime gpu")
    return [write_out_loops, fixing, unroll_loops, lower_state, find_layers, keep_within_float16]


def _for_micro(options: Options) -> list[Pass]:
    """On a microcontroller, code is dearer than iterations."""
    from .arena import report_arena
    from .ordering import order_for_memory

    marking, quantizing = _quantization(options)
    return [
        *_rounding(options, keep_edges=False),
        *marking,
        functools.partial(fuse_lstms, for_integers=bool(options.quantize)),
        simplify,
        *([_fixing_shapes(options, "--pad-outputs")] if options.pad_outputs else []),
        require_fixed_shapes,
        lower_state,
        find_layers,
        guard_loops,
        functools.partial(legalize, runtime="micro"),
        *_TO_BUILTINS,
        *quantizing,
        scale_next_layers,
        *_TO_SUBGRAPHS,
        require_elements,
        order_for_memory,
        report_arena,
    ]


def amending(options: Options) -> list[Pass]:
    """For a model that was read from a .tflite file."""
    if options.pad_outputs or (options.runtime in ("micro", "gpu") and not options.quantize):
        flag = "--pad-outputs" if options.pad_outputs else f"--runtime {options.runtime}"
        raise UsageError(f"a .tflite file keeps its builtins, so {flag} needs the model that it was made from")
    _, quantizing = _quantization(options)
    if not quantizing:
        return []
    from .quantize.preparation import reopen

    avoiding, withholding = _gpu_safety(options)
    return [
        undo_screening,
        reopen,
        restore_layers,
        *quantizing,
        *avoiding,
        *_TO_SUBGRAPHS,
        protect_aliases,
        *withholding,
    ]


def _gpu_safety(options: Options) -> tuple[list[Pass], list[Pass]]:
    """For a quantised file: the passes right after quantisation, and the last."""
    if not options.quantize or options.runtime == "micro":
        return [], []
    from .gpu.faults import keep_faults_from_gpu

    return [avoid_quantized_gpu_faults], [keep_faults_from_gpu]


def _rounding(options: Options, keep_edges: bool) -> list[Pass]:
    return [keep_exact, functools.partial(round_float64, keep_edges=keep_edges)] if options.round_float64 else []


def _fixing_shapes(options: Options, asker: str) -> Pass:
    from .fixed_shapes import fix_shapes

    return functools.partial(fix_shapes, asker=asker, pad_outputs=options.pad_outputs, limit=options.max_list_size)


def _quantization(options: Options) -> tuple[list[Pass], list[Pass]]:
    """The passes on `tf` ops, and those on builtins."""
    if all(getattr(options, name) is None for name in ("quantize", *REFINEMENTS)):
        return [], []
    from .quantize.passes import passes

    return passes(options)
