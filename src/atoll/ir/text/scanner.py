"""A position in MLIR text, and the smallest things that can be read there."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeVar

from ..diagnostics import Diagnostic, Loc, Refusal, printable
from .attribute_text import IDENTIFIER

T = TypeVar("T")
MAX_DEPTH = 64  # a level takes up to ten of the thousand frames that Python allows
SPACE = r"\s*+(?://[^\n]*+\s*+)*+"
STRING = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"'
_EXCERPT_REACH = 80  # characters shown on either side of a caret


def token(pattern: str) -> re.Pattern[str]:
    """Matches `pattern` as group 1, and the space and comments after it."""
    return re.compile(f"({pattern}){SPACE}", re.ASCII)


_SPACE = re.compile(SPACE, re.ASCII)
_STRING = token(STRING)
_IDENTIFIER = token(IDENTIFIER)
_INTEGER = token(r"-?\d{1,19}(?!\d)")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_ESCAPED = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}
_BRACKETS = re.compile(rf"{STRING}|->|[<>]")


def excerpt(line: str, column: int) -> str:
    """A line of text, or the part of it that matters, and under it a caret."""
    before = printable(line[max(0, column - 1 - _EXCERPT_REACH) : column - 1].replace("\t", " "))
    return f"{before}{printable(line[column - 1 : column + _EXCERPT_REACH].rstrip())}\n{' ' * len(before)}^"


class Scanner:
    """`at` is always at the start of a token. `accept` methods may find nothing; the others then raise."""

    def __init__(self, text: str, filename: str, first_line: int) -> None:
        self.text, self.filename = text, filename
        self.at = 0
        self._depth = 0
        self._counted, self._line, self._line_start = 0, first_line, 0
        self._remembered: dict[str, Any] = {}
        self.advance(0)

    def advance(self, count: int) -> None:
        self.at = _SPACE.match(self.text, self.at + count).end()  # type: ignore[union-attr]

    def loc(self, at: int) -> Loc:
        """Lines are counted on from the last call, which keeps a whole file linear."""
        if at < self._counted:
            self._line -= self.text.count("\n", at, self._counted)
            self._line_start = self.text.rfind("\n", 0, at) + 1
        elif lines := self.text.count("\n", self._counted, at):
            self._line += lines
            self._line_start = self.text.rfind("\n", self._counted, at) + 1
        self._counted = at
        return Loc("", "", self.filename, self._line, at - self._line_start + 1)

    def error(self, message: str, at: int | None = None) -> Refusal:
        at = min(self.at if at is None else at, len(self.text.rstrip()))
        loc = self.loc(at)
        line = self.text[self._line_start : at + _EXCERPT_REACH + 1].partition("\n")[0]
        return Refusal(Diagnostic(loc, message), summary=f"{loc}: error: {message}\n{excerpt(line, loc.column)}")

    def sees(self, punctuation: str) -> bool:
        return self.text.startswith(punctuation, self.at)

    def accept(self, punctuation: str) -> bool:
        if not self.text.startswith(punctuation, self.at):
            return False
        self.at = _SPACE.match(self.text, self.at + len(punctuation)).end()  # type: ignore[union-attr]
        return True

    def expect(self, punctuation: str) -> None:
        if not self.accept(punctuation):
            raise self.error(f"expected '{punctuation}'")

    def accept_token(self, pattern: re.Pattern[str]) -> str | None:
        if (match := pattern.match(self.text, self.at)) is None:
            return None
        self.at = match.end()
        return match[1]

    def token(self, pattern: re.Pattern[str], what: str) -> str:
        if (match := pattern.match(self.text, self.at)) is None:
            raise self.error(f"expected {what}")
        self.at = match.end()
        return match[1]

    def accept_keyword(self, keyword: str) -> bool:
        match = _IDENTIFIER.match(self.text, self.at)
        if match is None or match[1] != keyword:
            return False
        self.at = match.end()
        return True

    def keyword(self, keyword: str) -> None:
        if not self.accept_keyword(keyword):
            raise self.error(f"expected '{keyword}'")

    def identifier(self, what: str = "a name") -> str:
        return self.token(_IDENTIFIER, what)

    def integer(self) -> int:
        return int(self.token(_INTEGER, "an integer"))

    def bytes(self) -> bytes:
        start = self.at

        def unescape(match: re.Match[bytes]) -> bytes:
            if len(match[1]) == 1 and match[1] not in _ESCAPED:
                raise self.error("unknown escape in this string", start)
            return _ESCAPED.get(match[1]) or bytes.fromhex(match[1].decode())

        return _ESCAPE.sub(unescape, self.token(_STRING, "a string")[1:-1].encode("utf-8", "surrogateescape"))

    def string(self) -> str:
        start = self.at
        if "\\" not in (quoted := self.token(_STRING, "a string")):
            return quoted[1:-1]
        self.at = start
        return self.bytes().decode("utf-8", "surrogateescape")

    def name(self, what: str = "a name") -> str:
        """An identifier, or a string in its place."""
        return self.string() if self.sees('"') else self.identifier(what)

    def angled(self) -> str:
        """`<...>` as it stands, or nothing."""
        if not self.sees("<"):
            return ""
        start, depth = self.at, 0
        for match in _BRACKETS.finditer(self.text, start):
            depth += (match[0] == "<") - (match[0] == ">")
            if depth == 0:
                self.advance(match.end() - start)
                return self.text[start : match.end()]
        raise self.error("this '<' is never closed")

    def separated(self, read: Callable[[], T]) -> list[T]:
        """One or more, with commas between."""
        items = [read()]
        while self.accept(","):
            items.append(read())
        return items

    def enclosed(self, opening: str, read: Callable[[], T], closing: str) -> list[T]:
        """Any number, with commas between."""
        self.expect(opening)
        if self.accept(closing):
            return []
        items = self.nested(lambda: self.separated(read))
        if not self.accept(closing):
            raise self.error(f"expected ',' or '{closing}'")
        return items

    def nested(self, read: Callable[[], T]) -> T:
        """Whatever can contain itself is read through this."""
        if self._depth == MAX_DEPTH:
            raise self.error(f"nested more than {MAX_DEPTH} levels deep")
        self._depth += 1
        result = read()
        self._depth -= 1
        return result

    def remembered(self, pattern: re.Pattern[str], read: Callable[[], T]) -> T:
        """Reads each text only once. `pattern` guesses where it ends, and a wrong guess costs only time."""
        match = pattern.match(self.text, self.at)
        if match is None:
            return read()
        if (known := self._remembered.get(match[1])) is not None:
            self.at = match.end()
            return known  # type: ignore[no-any-return]
        result = read()
        if self.at == match.end():
            self._remembered[match[1]] = result
        return result
