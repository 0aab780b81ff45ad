"""`dense<...>` cannot hold TensorFlow's quantised integers, so it writes those as a TensorProto's text, in hex."""

from __future__ import annotations

import re

import numpy as np

from ..numbers import constant_shape
from ..types import Array, Type, dtype_of

_ATTRIBUTE = re.compile(r'#tf_type<tensor_proto\s*:\s*"0x((?:[0-9A-Fa-f]{2})*+)">')
_CONTENT = re.compile(rb'tensor_content: "((?:[^"\\]|\\[0-3][0-7]{2}|\\[nrt"\'\\])*+)"')
_SOLE_VALUE = re.compile(rb"[^\"]*?\}\s*int_val: (-?\d{1,10})\s*")


def proto_text(array: Array) -> str:
    dims = "".join(f" dim {{ size: {dim} }}" for dim in array.shape)
    content = "".join(f"\\{byte:03o}" for byte in array.tobytes())
    proto = f'tftensor$dtype: DT_{dtype_of(array).label.upper()} tensor_shape {{{dims} }} tensor_content: "{content}"'
    return f'#tf_type<tensor_proto : "0x{proto.encode().hex().upper()}">'


def proto_array(text: str, type: Type) -> Array | None:
    """None for any other attribute."""
    if type.dtype.kind != "quantized" or (match := _ATTRIBUTE.fullmatch(text)) is None:
        return None
    proto, shape = bytes.fromhex(match[1]), constant_shape(type)
    if content := _CONTENT.search(proto):
        data = content[1].decode("unicode_escape").encode("latin-1")
        return np.frombuffer(data, type.dtype.numpy).reshape(shape) if len(data) == type.nbytes else None
    if value := _SOLE_VALUE.fullmatch(proto):
        return np.broadcast_to(np.array(int(value[1])).astype(type.dtype.numpy), shape)
    return None
