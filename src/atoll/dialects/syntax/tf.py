"""Ops of the `tf` dialect have the generic form, but some name their results.

TensorFlow's dialect defines only a part of its registry. It reads the attributes of any other op from the plain
dictionary alone, so which attributes are properties comes from a table of its own definitions.
"""

from __future__ import annotations

import functools
from pathlib import Path

from atoll.dialects import tf
from atoll.ir import Op
from atoll.ir.text import Syntax
from atoll.ir.text.syntax import DIALECTS, ResultNames

from .common import named


@functools.cache
def _defined() -> dict[str, list[str]]:
    lines = (Path(__file__).parents[1] / "data" / "tf_properties.tsv").read_text(encoding="utf-8").splitlines()
    return {name: properties for name, *properties in map(str.split, lines)}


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


DIALECTS["tf"] = Syntax(result_names=_result_names, properties=lambda op: _defined().get(op.name, ()))
