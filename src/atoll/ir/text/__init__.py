"""MLIR text, read and written. Import `atoll.dialects.syntax` for the custom forms of ops."""

from ..numbers import float_text
from .parser import Parser, parse, parse_type
from .printer import Printer, to_pieces, to_text
from .syntax import SUCCESSORS, Syntax, syntax

__all__ = [
    "SUCCESSORS", "Parser", "Printer", "Syntax", "float_text", "parse", "parse_type", "syntax", "to_pieces", "to_text",
]  # fmt: skip
