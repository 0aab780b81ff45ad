"""TensorFlow 1's TensorArrays and stacks on NumPy: each is a list behind a handle."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from atoll.ir import Array, Op, ShapeAttr

from ..table import stateful_kernel
from .lists import TensorList, rows_of, split_rows

_FLOW = np.zeros((), np.float32)  # a flow only puts accesses in order


@dataclass
class TensorArray:
    content: TensorList
    resizes: bool = False
    accumulates: bool = False
    gradients: dict[str, TensorArray] = field(default_factory=dict)

    def write(self, indices: Any, rows: Any) -> Array:
        self.content = self.content.written(indices, rows, self.resizes, self.accumulates)
        return _FLOW


@stateful_kernel("TensorArrayV3")
def _new_array(state: Any, size: Array, *, element_shape: ShapeAttr, dynamic_size: bool) -> list[Array]:
    return [np.asarray(TensorArray(TensorList((None,) * size.item(), element_shape.dims), dynamic_size)), _FLOW]


@stateful_kernel("TensorArrayGradV3")
def _gradient(state: Any, handle: Array, flow: Array, *, source: str) -> list[Array]:
    array: TensorArray = handle.item()
    if source not in array.gradients:
        array.gradients[source] = TensorArray(array.content.zeros(), accumulates=True)
    return [np.asarray(array.gradients[source]), _FLOW]


@stateful_kernel("TensorArrayReadV3")
def _read(state: Any, handle: Array, index: Array, flow: Array, *, op: Op) -> Any:
    return handle.item().content.read([index.item()], None, op.result.dtype)


@stateful_kernel("TensorArrayGatherV3")
def _gather(state: Any, handle: Array, indices: Array, flow: Array, *, op: Op, element_shape: ShapeAttr) -> Any:
    return handle.item().content.stack(indices.tolist(), element_shape.dims, op.result.dtype)


@stateful_kernel("TensorArrayConcatV3")
def _concat(state: Any, handle: Array, flow: Array, *, op: Op, element_shape_except0: ShapeAttr) -> Any:
    rest = element_shape_except0.dims
    return handle.item().content.concat(None if rest is None else (None, *rest), (), op.results[0].dtype)


@stateful_kernel("TensorArrayWriteV3")
def _write(state: Any, handle: Array, index: Array, item: Array, flow: Array) -> Any:
    return handle.item().write([index.item()], [item])


@stateful_kernel("TensorArrayScatterV3")
def _scatter(state: Any, handle: Array, indices: Array, tensor: Array, flow: Array) -> Any:
    return handle.item().write(indices.tolist(), rows_of(tensor))


@stateful_kernel("TensorArraySplitV3")
def _split(state: Any, handle: Array, tensor: Array, lengths: Array, flow: Array) -> Any:
    return handle.item().write(range(len(lengths)), split_rows(tensor, lengths))


stateful_kernel("TensorArraySizeV3")(lambda state, handle, flow: np.array(len(handle.item().content.items), np.int32))
stateful_kernel("TensorArrayCloseV3", "StackCloseV2")(lambda state, handle: [])
stateful_kernel("StackV2")(lambda state, limit: np.asarray(TensorArray(TensorList(()), resizes=True)))


@stateful_kernel("StackPushV2")
def _push(state: Any, handle: Array, item: Array) -> Array:
    handle.item().write([len(handle.item().content.items)], [item])
    return item


@stateful_kernel("StackPopV2")
def _pop(state: Any, handle: Array, *, op: Op) -> Array:
    stack: TensorArray = handle.item()
    stack.content, item = stack.content.popped(None, op.result.dtype)
    return item
