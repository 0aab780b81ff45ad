"""Comments such as `// expected-error@+1 {{text}}`, which say what diagnostics a test must give."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from atoll.ir import Diagnostic, Loc, UsageError

_COMMENT = re.compile(r"expected-(error|warning|remark|note)(-re)? *(?:@([+-]\d+|above|below|unknown))? *\{\{(.*)\}\}")


class _Expectation(NamedTuple):
    severity: str
    line: int  # 0 for a diagnostic that has no place in the text
    pattern: re.Pattern[str]
    text: str
    comment: Loc

    def is_met_by(self, diagnostic: Diagnostic) -> bool:
        return diagnostic.severity == self.severity and self.pattern.search(diagnostic.message) is not None


def place_in(filename: str, loc: Loc) -> Loc:
    """The part of a location that lies in this file, if any does."""
    inner = (place_in(filename, part) for part in (*loc.parts, loc.caller) if part)
    return loc if loc.file == filename else next((place for place in inner if place.file == filename), Loc())


def with_notes(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    return [each for diagnostic in diagnostics for each in (diagnostic, *diagnostic.notes)]


def mismatches(diagnostics: Sequence[Diagnostic], text: str, filename: str, first_line: int) -> list[Diagnostic]:
    """An error for each diagnostic that no comment expects, and for each comment that none meets."""
    by_line: dict[int, list[_Expectation]] = {}
    unmet = dict.fromkeys(_expectations(text.split("\n"), filename, first_line))
    for expectation in unmet:
        by_line.setdefault(expectation.line, []).append(expectation)
    errors = []
    for diagnostic in with_notes(diagnostics):
        met = [each for each in by_line.get(place_in(filename, diagnostic.loc).line, ()) if each.is_met_by(diagnostic)]
        for expectation in met:
            unmet.pop(expectation, None)
        if not met:
            errors.append(Diagnostic(diagnostic.loc, f"unexpected {diagnostic.severity}: {diagnostic.message}"))
    return errors + [Diagnostic(e.comment, f'expected {e.severity} "{e.text}" was not produced') for e in unmet]


def _expectations(lines: list[str], filename: str, first_line: int) -> Iterator[_Expectation]:
    comments = {number: match for number, line in enumerate(lines, first_line) if (match := _COMMENT.search(line))}
    for number, match in comments.items():
        severity, has_patterns, offset, text = match.groups()
        if offset in ("above", "below"):
            line = number
            while line in comments:
                line += 1 if offset == "below" else -1
        else:
            line = 0 if offset == "unknown" else number + int(offset or 0)
        comment = Loc(file=filename, line=number, column=match.start() + 1)
        yield _Expectation(severity, line, _pattern(text, bool(has_patterns), comment), text, comment)


def _pattern(text: str, has_patterns: bool, comment: Loc) -> re.Pattern[str]:
    """In the `-re` form, what stands in double braces is a regular expression."""
    pieces = re.split(r"\{\{(.*?)\}\}", text) if has_patterns else [text]
    try:
        return re.compile(
            "".join(f"(?:{piece})" if index % 2 else re.escape(piece) for index, piece in enumerate(pieces))
        )
    except re.error as error:
        raise UsageError(f"{comment}: invalid regular expression: {error}") from None
