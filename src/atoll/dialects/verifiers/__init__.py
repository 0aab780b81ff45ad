"""The checks of single ops, a module a dialect. Importing this package registers them."""

from . import control, func, module, scf, tf_device, tf_executor

__all__ = ["control", "func", "module", "scf", "tf_device", "tf_executor"]
