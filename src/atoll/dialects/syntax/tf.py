"""Ops of the `tf` dialect have the generic form, but some name their results.

TensorFlow's dialect defines only a part of its registry. It reads the attributes of any other op from the plain
dictionary alone, so which attributes are properties comes from a table of its own definitions.
"""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

from atoll.dialects import tf
from atoll.ir import Op
from atoll.ir.text import Syntax
from atoll.ir.text.syntax import DIALECTS, ResultNames

from .common import named


@functools.cache
def _defined() -> dict[str, dict[str, bool]]:
    """For each op its properties, and whether it must have each."""
    lines = (Path(__file__).parents[1] / "data" / "tf_properties.tsv").read_text(encoding="utf-8").splitlines()
    return {name: {word.rstrip("!"): "!" in word for word in words} for name, *words in map(str.split, lines)}


def _shown_attrs(op: Op) -> dict[str, Any]:
    """A model may leave out a default that the dialect does not know."""
    required = (name for name, must in _defined().get(op.name, {}).items() if must)
    return {name: op.spec.defaults[name] for name in required if name in op.spec.defaults} | op.attrs


def _result_names(op: Op) -> ResultNames:
    """An op with several outputs calls them as the registry does."""
    if len(op.results) == 1:
        return [("cst", 1)] if op.name == "tf.Const" else ()
    entry = tf.op_def(op.name.removeprefix("tf.")) if op.name in _defined() else None
    if entry is None or len(entry.outputs) == 1:
        return ()
    if isinstance(sizes := op.attrs.get("resultSegmentSizes"), tuple):
        return [(output.name, int(size)) for output, size in zip(entry.outputs, sizes, strict=False)]
    return named(*("*" * output.is_list + output.name for output in entry.outputs))(op)


DIALECTS["tf"] = Syntax(
    result_names=_result_names, shown_attrs=_shown_attrs, properties=lambda op: _defined().get(op.name, ())
)
