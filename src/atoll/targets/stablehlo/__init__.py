"""The StableHLO target: pure StableHLO, with the variables that a model writes as arguments and results."""

from __future__ import annotations

from functools import partial

from atoll.dialects import tf_saved_model
from atoll.ir import Op, function_pass
from atoll.ir.passes import Pass
from atoll.ir.rewrite import Rules, rewrite
from atoll.ops import Builder
from atoll.passes.refusal import refuse
from atoll.passes.resources.promotion import promote_resources
from atoll.passes.shapes.simplify import MAX_SWEEPS

from .. import Options
from . import interface, open_shapes, prepare
from .lower import lower
from .padding import pad


def passes(options: Options) -> list[Pass]:
    lowering = partial(legalize, max_list_size=options.max_list_size, pad_outputs=options.pad_outputs)
    return [promote_resources, lowering, interface.name_interface]


@function_pass("tf-to-stablehlo")
def legalize(function: Op, *, max_list_size: int | None = None, pad_outputs: bool = False) -> None:
    """Lowers `tf` ops to StableHLO. Where the inputs have fixed shapes, so has every value of the result."""
    interface.check_inputs(function)
    prepare.settle_types(function.body.args)
    _prepare(function, prepare.RULES)
    if any(map(open_shapes.is_open, function.walk())):
        if all(arg.type.is_static for arg in tf_saved_model.inputs(function).values()):
            interface.check_state(function)
            _prepare(function, prepare.RULES + open_shapes.RULES, MAX_SWEEPS)
            pad(function, max_list_size, pad_outputs)
            _prepare(function, prepare.RULES)
        else:
            _prepare(function, prepare.RULES + open_shapes.RULES + open_shapes.WITHOUT_BOUNDS, MAX_SWEEPS)
    lower(function)


def _prepare(function: Op, rules: Rules, sweeps: int = 1) -> None:
    refuse(rewrite(function, rules, Builder(), sweeps))
