"""The `tf_executor` dialect: a dataflow graph with control edges, as TensorFlow's executor runs it."""

from __future__ import annotations

from atoll.ir import Effect
from atoll.ir.spec import define
from atoll.ir.types import bare

CONTROL = bare("!tf_executor.control")
TOKEN = bare("!tf_executor.token")

for _name in ("graph", "island", "Switch", "_SwitchN", "Merge", "Exit", "LoopCond", "ControlTrigger"):
    define(f"tf_executor.{_name}", Effect.WRITE)
for _name in ("NextIteration.Source", "NextIteration.Sink"):
    define(f"tf_executor.{_name}", Effect.WRITE)
define(
    "tf_executor.Enter",
    defaults={"is_constant": False, "parallel_iterations": 10},
    properties=frozenset({"frame_name", "is_constant", "parallel_iterations"}),
)
define("tf_executor.fetch", terminator=True)
define("tf_executor.yield", terminator=True)
