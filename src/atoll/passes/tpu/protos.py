"""The few fields that the passes need of two messages which attributes hold. Other fields are kept as they come."""

from __future__ import annotations

import functools
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory, text_format

from atoll.ir import Op

MAXIMAL, TUPLE = 1, 2  # kinds of OpSharding
ALLOWED = 2  # a value of enable_xla_sharding

_SCHEMA = """
name: "tpu.proto"
message_type {
  name: "OpSharding"
  field { number: 1 name: "type" type: TYPE_INT32 }
  field { number: 4 name: "tile_assignment_devices" type: TYPE_INT64 label: LABEL_REPEATED }
  field { number: 5 name: "tuple_shardings" type_name: "OpSharding" label: LABEL_REPEATED }
}
message_type {
  name: "TPUCompileMetadataProto"
  field { number: 1 name: "args" type_name: "Arg" label: LABEL_REPEATED }
}
message_type {
  name: "Arg"
  field { number: 6 name: "enable_xla_sharding" type: TYPE_INT32 }
  field { number: 8 name: "retval_index_for_sharding" type: TYPE_INT32 }
}
"""


@functools.cache
def _messages() -> dict[str, Any]:
    file = text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto())
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


def read(op: Op, attribute: str, kind: str) -> Any:
    try:
        return _messages()[kind].FromString(op[attribute].encode(errors="surrogateescape"))
    except message.DecodeError:
        raise op.error(f"has an attribute '{attribute}' that is no {kind}") from None


def write(op: Op, attribute: str, value: Any) -> None:
    op.attrs[attribute] = value.SerializeToString().decode(errors="surrogateescape")
