"""The way a model travels: the passes of each conversion, in order."""

from __future__ import annotations

import importlib

from atoll.ir import UsageError
from atoll.ir.passes import Pass
from atoll.passes import containers, executor, resources
from atoll.passes.control_flow.inline import inline
from atoll.passes.control_flow.remove_unused_results import remove_unused_results
from atoll.passes.control_flow.to_regions import functional_to_regions
from atoll.passes.devices import remove_devices
from atoll.passes.drop_checks import drop_checks
from atoll.passes.loops import optimize_loops
from atoll.passes.shapes.simplify import simplify
from atoll.passes.shapes.sizes import recompute_sizes
from atoll.targets import Options

# From any source to one function a signature, whose text order is the order of execution.
INLINED: list[Pass] = [
    *executor.TO_FUNCTIONAL,
    functional_to_regions,
    remove_devices,
    inline,
    drop_checks,
    remove_unused_results,
]

# From there to core ops on plain tensors.
TO_CORE: list[Pass] = [
    *resources.FREEZE,
    simplify,
    *containers.TO_TENSORS,
    *resources.TO_VALUES,
    simplify,
    recompute_sizes,
    optimize_loops,
]


def passes(target: str, options: Options) -> list[Pass]:
    if target == "mlir":
        return [*INLINED, *TO_CORE]
    lowering: list[Pass] = importlib.import_module(f"atoll.targets.{target}").passes(options)
    # TensorFlow runs any op as it is, so a GraphDef needs only some of the way.
    return lowering if target == "graphdef" else [*INLINED, *TO_CORE, *lowering]


def passes_from_tflite(target: str, options: Options) -> list[Pass]:
    """For a module that is in LiteRT's ops already."""
    from atoll.targets.tflite import passes_for_builtins
    from atoll.targets.tflite.raising import raise_to_tf

    if options.runtime == "micro" and not options.quantize:
        raise UsageError("a .tflite file keeps its builtins, so --runtime micro needs the model that it was made from")
    if target == "tflite":
        return passes_for_builtins(options)
    return [] if target == "mlir" else [raise_to_tf, *passes(target, options)]
