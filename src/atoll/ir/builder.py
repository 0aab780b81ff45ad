"""Creating ops at a moving insertion point."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import Token
from typing import Any, Self

from .diagnostics import NOWHERE, Loc
from .graph import Block, Op, Value
from .operators import active_builder
from .types import Type


class Builder:
    """Inserts ops before an op, or at the end of a block. Inside `with builder:`, operators on values use it."""

    def __init__(self, place: Op | Block | None = None, loc: Loc = NOWHERE) -> None:
        self.block, self.loc = Block(), loc
        self.before: Op | None = None
        self._tokens: list[Token[Builder]] = []
        if place is not None:
            self.move(place)

    def __enter__(self) -> Self:
        self._tokens.append(active_builder.set(self))
        return self

    def __exit__(self, *_: object) -> None:
        active_builder.reset(self._tokens.pop())

    def move(self, place: Op | Block) -> Self:
        """Goes before an op, and takes its location; or goes to the end of a block."""
        if isinstance(place, Block):
            self.block, self.before = place, None
        else:
            assert place.parent is not None
            self.block, self.before, self.loc = place.parent, place, place.loc
        return self

    @contextmanager
    def at(self, place: Op | Block) -> Iterator[Self]:
        """Builds somewhere else for a while."""
        saved = self.block, self.before, self.loc
        try:
            yield self.move(place)
        finally:
            self.block, self.before, self.loc = saved

    def create(
        self,
        name: str,
        operands: Iterable[Value] = (),
        types: Iterable[Type] = (),
        attrs: dict[str, Any] | None = None,
        regions: Sequence[Block] = (),
    ) -> Op:
        """Inserts exactly this op."""
        return self.block.insert(Op(name, operands, types, attrs, regions, self.loc), self.before)

    def refresh(self, op: Op) -> None:
        """Brings what is known of an op's results up to date. The rewrite driver calls it before any rule."""

    def operator(self, symbol: str, *operands: Any) -> Value:
        """Builds one of Python's operators, for a dialect that has them."""
        raise TypeError(f"{type(self).__name__} has no operator {symbol}")
