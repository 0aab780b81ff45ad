"""Lists, TensorArrays, stacks and optionals."""

from . import list_shapes, lists  # noqa: F401
