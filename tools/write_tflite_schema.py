"""Writes LiteRT's flatbuffer schema as data, from the code that `flatc` generated for the installed wheel."""

import ast
import inspect
import json
import re
from pathlib import Path

from ai_edge_litert import schema_py_generated as generated

TARGET = Path(__file__).parents[1] / "src/atoll/dialects/data/tflite_schema.json"
SOURCE = inspect.getsource(generated)
CLASSES = dict(re.findall(r"^class (\w+)\(object\):\n((?:(?: .*)?\n)*)", SOURCE, re.MULTILINE))
SCALARS = {
    "Bool": "?", "Int8": "b", "Uint8": "B", "Int16": "h", "Uint16": "H", "Int32": "i", "Uint32": "I",
    "Int64": "q", "Uint64": "Q", "Float32": "f", "Float64": "d",
}  # fmt: skip


def snake_case(name):
    return re.sub(r"(?<=[a-z0-9A-Z])(?=[A-Z][a-z])|(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def reference_kind(table, field):
    """What an offset points to, told from the field's accessor."""
    accessor = re.search(rf"def {field}\(self(, j)?\):\n((?:        .*\n)+)", CLASSES[table])
    is_vector, body = accessor.groups()
    if "Union(" in body:
        return "union:" + re.search(rf"= (\w+)Creator\(self.{field[0].lower()}{field[1:]}Type", CLASSES[f"{table}T"])[1]
    if made := re.search(r"obj = (\w+)\(\)", body):
        kind = made[1]
    else:
        kind = "string" if "String(" in body else SCALARS[re.search(r"(\w+)Flags, a \+", body)[1]]
    return f"[{kind}]" if is_vector else kind


def fields(table):
    """Each field's slot, kind and default. A scalar's kind is its `struct` format."""
    adders = rf"^def {table}Add(\w+)\(builder, \w+\):\n    builder.Prepend(\w+)Slot\((\d+), .*, (\S+)\)$"
    return {
        snake_case(field): [int(slot), SCALARS[kind], ast.literal_eval(default)]
        if kind in SCALARS
        else [int(slot), reference_kind(table, field), None]
        for field, kind, slot, default in re.findall(adders, SOURCE, re.MULTILINE)
    }


def members(enum):
    return {name: number for name, number in vars(getattr(generated, enum)).items() if isinstance(number, int)}


if __name__ == "__main__":
    tables = {name: fields(name) for name in CLASSES if f"{name}T" in CLASSES}
    enums = {name: members(name) for name in CLASSES if members(name)}
    sections = (
        f'"{section}": {{\n' + ",\n".join(f'"{name}": {json.dumps(entry)}' for name, entry in entries.items()) + "\n}"
        for section, entries in (("tables", tables), ("enums", enums))
    )
    TARGET.write_text("{" + ",\n".join(sections) + "}\n", encoding="utf-8")
