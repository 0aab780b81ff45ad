"""LiteRT's flatbuffer, to and from a module of `tfl` ops."""

from .writer import write

__all__ = ["write"]
