"""Lists, TensorArrays, stacks and optionals."""

from . import arrays, list_shapes, lists  # noqa: F401
