"""Ops on variables and lookup tables."""

from . import optimizers, tables, variables  # noqa: F401
