"""Python's operators on values. They build ops with the builder of the enclosing `with` block or rule."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .builder import Builder
    from .graph import Value

active_builder: ContextVar[Builder] = ContextVar("active_builder")


def _binary(symbol: str) -> Callable[[Any, Any], Value]:
    return lambda left, right: active_builder.get().operator(symbol, left, right)


def _reflected(symbol: str) -> Callable[[Any, Any], Value]:
    return lambda right, left: active_builder.get().operator(symbol, left, right)


def _unary(symbol: str) -> Callable[[Any], Value]:
    return lambda operand: active_builder.get().operator(symbol, operand)


class Operators:
    """`==` is not among them: it tells whether two values are the same one."""

    __slots__ = ()
    __array_ufunc__ = None  # so that `array * value` comes here
    __iter__ = None  # or Python would iterate by indexing

    __add__, __radd__ = _binary("+"), _reflected("+")
    __sub__, __rsub__ = _binary("-"), _reflected("-")
    __mul__, __rmul__ = _binary("*"), _reflected("*")
    __truediv__, __rtruediv__ = _binary("/"), _reflected("/")
    __floordiv__, __rfloordiv__ = _binary("//"), _reflected("//")
    __mod__, __rmod__ = _binary("%"), _reflected("%")
    __pow__, __rpow__ = _binary("**"), _reflected("**")
    __matmul__, __rmatmul__ = _binary("@"), _reflected("@")
    __and__, __or__ = _binary("&"), _binary("|")
    __lt__, __le__, __gt__, __ge__ = _binary("<"), _binary("<="), _binary(">"), _binary(">=")
    __neg__, __invert__ = _unary("neg"), _unary("~")
    __getitem__ = _binary("[]")
