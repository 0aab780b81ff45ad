"""The programs of the FileCheck tests compute the same before and after their pass."""

from pathlib import Path

import numpy as np
import pytest

import atoll.dialects.syntax  # noqa: F401
from atoll.ir.text import parse
from atoll.passes.containers.arrays import decompose_tensor_arrays
from atoll.passes.containers.lists import decompose_lists
from atoll.passes.containers.optionals import decompose_optionals
from atoll.passes.containers.stacks import decompose_stacks
from atoll.passes.control_flow.to_regions import functional_to_regions
from atoll.runtime.interpreter import Interpreter

CASES = Path(__file__).parents[1] / "filecheck" / "containers"


@pytest.mark.parametrize(
    ("run", "file", "function", "expected"),
    [
        (decompose_lists, "tensor_lists", "set_and_stack", [[[0, 0], [0, 0], [0, 0], [1, 2]]]),
        (decompose_lists, "tensor_lists", "push_in_a_loop", [[4, 8]]),
        (decompose_tensor_arrays, "tensor_arrays", "write_and_read", [[1, 2]]),
        (decompose_tensor_arrays, "tensor_arrays", "gradient_in_calls", [[2, 4]]),
        (decompose_stacks, "stacks", "push_and_pop", [[1, 2]]),
        (decompose_optionals, "optionals", "wrap_and_unwrap", [[1, 2]]),
        (decompose_optionals, "optionals", "three_kinds", [3, True]),
    ],
)
def test_keeps_the_results(run, file, function, expected):
    cases = (CASES / f"{file}.mlir").read_text(encoding="utf-8").split("// -----")
    module = parse(next(case for case in cases if f"@{function}(" in case))

    def results():
        args = [np.array(3, np.int32), np.array([1, 2], np.float32)]
        functional_to_regions(runnable := module.clone({}))
        return [result.tolist() for result in Interpreter(runnable).call(function, args)]

    assert results() == expected
    run(module)
    assert results() == expected
