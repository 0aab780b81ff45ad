"""One run of the command: parse, verify, run the passes, print, and report on the way."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import click

import atoll.dialects.verifiers  # noqa: F401
from atoll.dialects.syntax import KNOWN_DIALECTS
from atoll.ir import Diagnostic, Loc, Op, Refusal
from atoll.ir.diagnostics import listening, printable
from atoll.ir.text import parse, to_text
from atoll.ir.text.scanner import excerpt
from atoll.ir.verify import verify

from .expectations import mismatches, place_in, with_notes
from .pipelines import Step

_SEPARATOR = re.compile(r"^[ \t]*// -----[ \t\r]*$", re.MULTILINE)


@dataclass(frozen=True)
class Settings:
    """The options of the command, which describes them."""

    split: bool
    verify_diagnostics: bool
    allow_unregistered: bool
    verify_each: bool
    generic: bool
    debug_info: bool
    elide_over: int | None
    before: str
    after: str
    before_all: bool
    after_all: bool
    after_change: bool
    after_failure: bool
    timing: bool


class Session:
    def __init__(self, steps: Sequence[Step], settings: Settings) -> None:
        self.steps, self.settings = steps, settings
        self.failed = False
        self._seconds: dict[str, float] = defaultdict(float)

    def run(self, text: str, filename: str) -> str:
        """The text after the passes. All else goes to standard error."""
        outputs, first_line = [], 1
        for part in _SEPARATOR.split(text) if self.settings.split else [text]:
            output, diagnostics = self._run_part(part, filename, first_line)
            if self.settings.verify_diagnostics:
                diagnostics = mismatches(diagnostics, part, filename, first_line)
            self.failed |= any(diagnostic.severity == "error" for diagnostic in diagnostics)
            _show(diagnostics, part, filename, first_line)
            outputs.append(output)
            first_line += part.count("\n")
        if self.settings.timing:
            self._report_times()
        return "\n// -----\n".join(outputs)

    def _run_part(self, text: str, filename: str, first_line: int) -> tuple[str, list[Diagnostic]]:
        with listening() as heard:
            try:
                with self._timed("Parser"):
                    module = parse(text, filename, first_line)
                self._check_dialects(module)
                self._verify(module)
                for step in self.steps:
                    self._run_step(step, module)
            except Refusal as refusal:
                return "", heard + list(refusal.diagnostics or [Diagnostic(Loc(), str(refusal))])
        with self._timed("Output"):
            return self._text(module), heard

    def _check_dialects(self, module: Op) -> None:
        for op in () if self.settings.allow_unregistered else module.walk():
            if not op.spec.registered and op.name.partition(".")[0] not in KNOWN_DIALECTS:
                raise op.error("is of an unknown dialect; pass --allow-unregistered-dialect if that is meant")

    def _run_step(self, step: Step, module: Op) -> None:
        settings = self.settings
        if settings.before_all or step.flag in settings.before.split(","):
            _dump(f"Before {step.flag}", self._text(module))
        old_text = self._text(module) if settings.after_change else None
        try:
            with self._timed(step.flag):
                step.run(module)
            if settings.verify_each:
                self._verify(module)
        except Refusal:
            if settings.after_failure:
                _dump(f"After {step.flag} Failed", to_text(module, generic=True, elide_over=settings.elide_over))
            raise
        is_chosen = step.flag in settings.after.split(",") if settings.after else settings.after_change
        if (is_chosen or settings.after_all) and (text := self._text(module)) != old_text:
            _dump(f"After {step.flag}", text)

    def _verify(self, module: Op) -> None:
        with self._timed("Verifier"):
            verify(module)

    def _text(self, module: Op) -> str:
        settings = self.settings
        return to_text(module, generic=settings.generic, debug_info=settings.debug_info, elide_over=settings.elide_over)

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[name] += time.perf_counter() - start

    def _report_times(self) -> None:
        total = sum(self._seconds.values())
        click.echo("  ----Wall Time----  ----Name----", err=True)
        for name, seconds in (*self._seconds.items(), ("Total", total)):
            click.echo(f"  {seconds:8.4f} ({seconds / (total or 1):6.1%})  {name}", err=True)


def _dump(when: str, text: str) -> None:
    click.echo(f"// -----// IR Dump {when} //----- //\n{text}", err=True)


def _show(diagnostics: Sequence[Diagnostic], text: str, filename: str, first_line: int) -> None:
    lines = dict(enumerate(text.split("\n"), first_line)) if diagnostics else {}
    for diagnostic in with_notes(diagnostics):
        place = place_in(filename, diagnostic.loc)
        where = f"{filename}:{place.line}:{place.column}" if place.file else str(diagnostic.loc)
        for line in f"{where}: {diagnostic.severity}: {diagnostic.message}".split("\n"):
            click.echo(printable(line), err=True)
        if place.line in lines:
            click.echo(excerpt(lines[place.line], place.column), err=True)
