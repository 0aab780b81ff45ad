"""Drops the ops that only watch a program."""

from __future__ import annotations

from atoll.ir import Op, function_pass


@function_pass("tf-drop-checks")
def drop_checks(function: Op) -> None:
    """Drops assertions, numeric checks and prints, since no target can fail with a message or print."""
    for op in function.walk("tf.Assert", "tf.CheckNumerics", "tf.CheckNumericsV2", "tf.Print", "tf.PrintV2"):
        op.replace_with(op.operands[: len(op.results)])
