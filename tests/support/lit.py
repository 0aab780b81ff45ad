"""`atoll opt` in this process, and the RUN lines of the files under tests/filecheck."""

from __future__ import annotations

import re
import shlex
from pathlib import Path

from click.testing import CliRunner, Result

from atoll.cli import atoll

ROOT = Path(__file__).parents[1] / "filecheck"
FILES = sorted(ROOT.rglob("*.mlir"))


def opt(*args: str, input: str | bytes = "") -> Result:
    return CliRunner().invoke(atoll, ["opt", *args], input=input, catch_exceptions=False)


def run_lines(path: Path) -> list[list[list[str]]]:
    """For each line the commands of its pipe, and for each command its words."""
    lines = "".join(re.findall(r"// RUN:(.*\n)", path.read_text(encoding="utf-8"))).replace("\\\n", " ").splitlines()
    return [
        [[str(path) if word == "%s" else word for word in shlex.split(command)] for command in line.split(" | ")]
        for line in lines
    ]
