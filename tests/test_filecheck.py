"""Runs each file under tests/filecheck by its RUN lines, in this process."""

from __future__ import annotations

from pathlib import Path

import pytest
from filecheck.matcher import Matcher
from filecheck.options import parse_argv_options

from tests.support.lit import FILES, ROOT, opt, run_lines


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(ROOT).with_suffix("")))
def test_file(path: Path, tmp_path: Path) -> None:
    lines = run_lines(path)
    assert lines, "the file has no RUN line"
    for commands in lines:
        piped = ""
        for command in commands:
            match command:
                case ["atoll", "opt", *args]:
                    result = opt(*args, input=piped)
                    assert result.exit_code == 0, result.stderr
                    piped = result.stdout
                case ["not", "atoll", "opt", *args]:
                    result = opt(*(arg for arg in args if arg != "2>&1"), input=piped)
                    assert result.exit_code != 0, "the command should have failed"
                    piped = result.stderr
                case ["FileCheck", *_]:
                    (tmp_path / "output").write_text(piped, encoding="utf-8")
                    options = parse_argv_options([*command, "--input-file", str(tmp_path / "output")])
                    assert Matcher.from_opts(options).run() == 0, piped
                case _:
                    pytest.fail(f"unknown command: {command}")
