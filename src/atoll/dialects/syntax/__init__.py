"""The custom text forms of ops and types, a module a dialect. Importing this package registers them."""

from . import func, quant, scf, tf, tf_device, tf_executor, tfl

__all__ = ["func", "quant", "scf", "tf", "tf_device", "tf_executor", "tfl"]
