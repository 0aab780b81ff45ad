"""Each op of the table gives TensorFlow's answers, at each stage and on each target."""

import importlib
import itertools
from pathlib import Path

import pytest

from tests.ops.harness import ROWS, STAGES, Model

for file in sorted((Path(__file__).parent / "rows").glob("*.py")):
    importlib.import_module(f"tests.ops.rows.{file.stem}")


@pytest.mark.parametrize("name", ROWS)
def test_row(name, tmp_path):
    model = Model(ROWS[name], tmp_path)
    for stage, shapes in itertools.product(STAGES, ("fixed", "open")):
        model.check(stage, shapes)
