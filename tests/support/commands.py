"""The `atoll` command, called in this process, and the example model."""

from pathlib import Path

from click.testing import CliRunner

from atoll import cli

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "lstm"


def atoll_command(*words):
    return CliRunner().invoke(cli.atoll, list(map(str, words)), catch_exceptions=False)
