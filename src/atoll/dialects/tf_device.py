"""The `tf_device` dialect: regions that run on a device, on each replica, or side by side."""

from __future__ import annotations

from atoll.ir import Effect
from atoll.ir.spec import define

RETURN = "tf_device.return"

define(RETURN, terminator=True)
define("tf_device.cluster", Effect.NONE, properties=frozenset({"policy"}))
define("tf_device.launch", Effect.NONE, properties=frozenset({"device"}))
define("tf_device.parallel_execute", Effect.NONE)
define("tf_device.replicate", Effect.NONE, properties=frozenset({"n", "devices", "operandSegmentSizes"}))
define("tf_device.cluster_func", properties=frozenset({"func"}))
define("tf_device.launch_func", properties=frozenset({"device", "func"}))
