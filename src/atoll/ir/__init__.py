"""The intermediate representation, with no knowledge of any dialect."""

from .attributes import UNIT, FunctionType, ShapeAttr, Symbol, Verbatim
from .builder import Builder
from .diagnostics import AtollError, Diagnostic, Loc, ModelError, Refusal, Unsupported, UsageError
from .graph import Block, Op, Value, dominates
from .passes import function_pass, module_pass
from .rewrite import Rules, remove_dead_ops, rewrite
from .sizes import Dim, Size, Undecided
from .spec import Effect
from .types import Array, DType, PartialShape, Shape, Type

__all__ = [
    "UNIT", "Array", "AtollError", "Block", "Builder", "DType", "Diagnostic", "Dim", "Effect", "FunctionType", "Loc",
    "ModelError", "Op", "PartialShape", "Refusal", "Rules", "Shape", "ShapeAttr", "Size", "Symbol", "Type",
    "Undecided", "Unsupported", "UsageError", "Value", "Verbatim", "dominates", "function_pass", "module_pass",
    "remove_dead_ops", "rewrite",
]  # fmt: skip
