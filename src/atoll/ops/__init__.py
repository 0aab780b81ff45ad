"""What each TensorFlow op means, a module a family. Importing this package fills the table."""

from atoll.dialects.tf import declare

from . import containers, elementwise, layout, math, matmul, nn, reductions, slicing, state  # noqa: F401
from .builder import Builder, decompose
from .table import expands, fallback, kernel, shape_rule

__all__ = ["Builder", "declare", "decompose", "expands", "fallback", "kernel", "shape_rule"]
