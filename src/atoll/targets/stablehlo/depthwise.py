"""Depthwise convolutions as sums of shifted products, which XLA fuses into one loop.

On the CPU, its grouped convolution makes EfficientNet five times slower.
"""

from __future__ import annotations

import functools

from atoll.ir import Op, Rules, Value
from atoll.ir.types import F32
from atoll.ops import Builder, shapes
from atoll.ops.nn.windows import paddings_of, window_indices, windows_of

RULES = Rules()
MAX_TAPS = 49  # each is three ops


@RULES.on("tf.DepthwiseConv2dNative")
def shifted_products(b: Builder, op: Op) -> Value | None:
    x, filter = op.operands
    is_plain = x.dtype is F32 and op["data_format"] == "NHWC" and op["padding"] != "EXPLICIT"
    if not (is_plain and x.type.is_static and filter.type.is_static and shapes.size(op.result)):
        return None
    *extents, channels, multiplier = filter.shape
    if multiplier != 1 or (taps := shapes.product(extents)) > MAX_TAPS:
        return None
    windows, weights = windows_of(op, extents), b.reshape(filter, [taps, channels])
    padded = b.pad(x, paddings_of(x.shape, windows))
    products = (padded[index] * weights[tap] for tap, index in enumerate(window_indices(x.shape, windows)))
    return functools.reduce(b.AddV2, products)
