"""The ops of each dialect: their specs, and helpers for their structure. Importing this package defines them."""

from . import control, func, tf, tf_executor, tf_saved_model, tfl

__all__ = ["control", "func", "tf", "tf_executor", "tf_saved_model", "tfl"]
