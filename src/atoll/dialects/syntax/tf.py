"""Ops of the `tf` dialect have the generic form, but some name their results."""

from __future__ import annotations

import functools
from collections.abc import Callable

from atoll.dialects import tf
from atoll.ir import Op
from atoll.ir.text import Syntax, syntax
from atoll.ir.text.syntax import DIALECTS, ResultNames

from .common import named


@functools.cache
def _namer(name: str) -> Callable[[Op], ResultNames]:
    """An op with several outputs calls them as the registry does."""
    entry = tf.op_def(name.removeprefix("tf."))
    outputs = entry.outputs if entry and len(entry.outputs) > 1 else ()
    return named(*("*" * output.is_list + output.name for output in outputs))


DIALECTS["tf"] = Syntax(result_names=lambda op: _namer(op.name)(op) if len(op.results) > 1 else ())
syntax("tf.Const", result_names=named("cst"))
