"""The LiteRT target: core ops become builtin ops."""

from __future__ import annotations

import functools

from atoll.ir.passes import Pass
from atoll.passes.cse import cse
from atoll.passes.loops import unroll_loops

from .. import Options
from . import meaning  # noqa: F401
from .control_flow import legalize_tf_while, outline_control_flow, reduce_while
from .first_shapes import choose_first_shapes
from .fuse import fuse
from .legalize import legalize
from .patterns import find_layers
from .select import select_builtins
from .state import lower_state
from .subgraphs import guard_loops, isolate_subgraphs


def passes(options: Options) -> list[Pass]:
    return [
        unroll_loops,
        lower_state,
        find_layers,
        guard_loops,
        functools.partial(legalize, runtime=options.runtime),
        choose_first_shapes,
        select_builtins,
        cse,
        fuse,
        legalize_tf_while,
        reduce_while,
        outline_control_flow,
        isolate_subgraphs,
    ]
