"""Flatbuffers, written by the schema.

The `flatbuffers` builder makes a dozen calls for each field. Here a whole table is one call of `struct.pack`, and
equal strings, vectors and options are stored once.
"""

from __future__ import annotations

import struct
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from atoll.dialects import tfl
from atoll.ir.attributes import fingerprint

ALIGNMENT = 16  # of buffers, and of the whole


class _Layout(NamedTuple):
    """A table with a given set of fields."""

    packing: struct.Struct
    fields: list[tuple[str, int]]  # each with its place in the table if it is a reference, and else 0
    vtable: int
    alignment: int


class Packer:
    """Builds from the end to the start, as references only point forwards.

    An object is known by its position: how many bytes before the end it starts. What follows the flatbuffer in its
    file has a negative position.
    """

    def __init__(self) -> None:
        self.size = 0
        self._parts: list[bytes] = []
        self._layouts: dict[tuple[str, ...], _Layout] = {}
        self._shared: dict[Hashable, int] = {}

    def table(self, name: str, fields: Mapping[str, Any]) -> int:
        """A table of numbers and positions."""
        key = (name, *fields)
        layout = self._layouts.get(key) or self._layouts.setdefault(key, self._lay_out(name, fields))
        if layout.alignment > 4:
            self._align(layout.packing.size - 4, layout.alignment)
        start = self.size + layout.packing.size
        values = [start - place - fields[field] if place else fields[field] for field, place in layout.fields]
        return self._prepend(layout.packing.pack(layout.vtable - start, *values))

    def tables(self, positions: Sequence[int]) -> int:
        """A vector of references."""
        first = self.size + 4 * len(positions)
        offsets = [first - 4 * index - position for index, position in enumerate(positions)]
        return self._prepend(struct.pack(f"<I{len(offsets)}I", len(offsets), *offsets))

    def numbers(self, values: tuple[Any, ...], kind: str = "i") -> int:
        if (position := self._shared.get((kind, values))) is None:
            data = struct.pack(f"<{len(values)}{kind}", *values)
            position = self._shared[kind, values] = self.vector(data, len(values), struct.calcsize(kind))
        return position

    def string(self, text: str) -> int:
        if (position := self._shared.get(text)) is None:
            data = text.encode(errors="surrogateescape")
            position = self._shared[text] = self.vector(data + b"\0", len(data))
        return position

    def vector(self, data: bytes, count: int, alignment: int = 4) -> int:
        data += bytes(-len(data) % 4)
        if alignment > 4:
            self._align(len(data), alignment)
        return self._prepend(count.to_bytes(4, "little") + data)

    def tree(self, name: str, contents: Mapping[str, Any]) -> int:
        """A table of plain values, lists and dictionaries, without those that are None or their default."""
        key = (name, fingerprint(dict(contents)))
        if (position := self._shared.get(key)) is None:
            schema, fields = tfl.fields(name), {}
            for field, value in contents.items():
                _, kind, default = schema[field]
                if value is not None and (default is None or value != default):
                    if kind.startswith("union:"):
                        kind = tfl.enum_names(kind.removeprefix("union:"))[contents[f"{field}_type"]]
                    fields[field] = self.value(kind, value)
            position = self._shared[key] = self.table(name, fields)
        return position

    def finish(self, root: int, identifier: bytes) -> bytes:
        self._align(8, ALIGNMENT)
        self._prepend(struct.pack("<I4s", self.size + 8 - root, identifier))
        return b"".join(reversed(self._parts))

    def value(self, kind: str, value: Any) -> Any:
        """What a table holds for a plain value of this kind."""
        if len(kind) == 1:
            return value
        if kind == "string":
            return self.string(value)
        if not kind.startswith("["):
            return self.tree(kind, value)
        item = kind[1:-1]
        return self.numbers(tuple(value), item) if len(item) == 1 else self.tables([self.tree(item, v) for v in value])

    def _lay_out(self, name: str, present: Mapping[str, Any]) -> _Layout:
        schema = tfl.fields(name)
        formats = {field: schema[field].kind if len(schema[field].kind) == 1 else "I" for field in present}
        order = sorted(formats, key=lambda field: -struct.calcsize(formats[field]))
        slots = [0] * (1 + max((schema[field].slot for field in order), default=-1))
        fields, size = [], 4
        for field in order:
            slots[schema[field].slot] = size
            fields.append((field, size if len(schema[field].kind) > 1 else 0))
            size += struct.calcsize(formats[field])
        vtable = struct.pack(f"<{len(slots) + 2}H", 2 * len(slots) + 4, size, *slots)
        packing = struct.Struct("<i" + "".join(formats[field] for field in order) + "x" * (-size % 4))
        alignment = struct.calcsize(formats[order[0]]) if order else 4
        return _Layout(packing, fields, self._prepend(vtable + bytes(len(vtable) % 4)), alignment)

    def _align(self, following: int, alignment: int) -> None:
        """Pads, so that the next `following` bytes start at a multiple of `alignment`."""
        self._prepend(bytes(-(self.size + following) % alignment))

    def _prepend(self, data: bytes) -> int:
        self._parts.append(data)
        self.size += len(data)
        return self.size
