"""`tf_device.replicate`, as far as its text depends on it."""

from __future__ import annotations

import numpy as np

from atoll.dialects import tf_device
from atoll.ir import Op
from atoll.ir.spec import verifies

from .common import attribute, counts, ending, require


@verifies("tf_device.replicate")
def _replicate(op: Op) -> None:
    counts(op, regions=1)
    replicas = int(attribute(op, "n", np.int32, "an i32"))
    require(op, replicas >= 2, "needs at least 2 replicas")
    sizes = attribute(op, "operandSegmentSizes", tuple, "an array")
    fits = len(sizes) == 2 and sum(sizes) == len(op.operands) and min(sizes) >= 0 and sizes[0] % replicas == 0
    require(op, fits, f"needs {replicas} operands for each replicated input, and one for each packed input")
    end = ending(op, op.body, tf_device.RETURN, args=int(sizes[0] // replicas + sizes[1]))
    counts(op, results=replicas * len(end.operands), regions=1)
