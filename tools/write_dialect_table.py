"""Writes which ops TensorFlow's MLIR dialect defines, and their properties, from the installed wheel's headers."""

import importlib.util
import re
from pathlib import Path

TABLE = Path(__file__).parents[1] / "src" / "atoll" / "dialects" / "data" / "tf_properties.tsv"
HEADER = "include/tensorflow/compiler/mlir/tensorflow/ir/tf_all_ops.h.inc"
ONE_OP = re.compile(r'^class \w+GenericAdaptorBase \{(.*?)StringLiteral\("(tf\.\w+)"\)', re.DOTALL | re.MULTILINE)


def lines():
    """An op's name, a tab, and its properties. Those that it must have end in `!`."""
    header = (Path(importlib.util.find_spec("tensorflow").origin).parent / HEADER).read_text(encoding="utf-8")
    for declarations, name in ONE_OP.findall(header):
        properties = re.findall(r"^    using (\w+)Ty = ", declarations, re.MULTILINE)
        required = re.findall(r"this->(\w+);\s+return ::llvm::cast<", declarations)
        yield f"{name}\t{' '.join(each + '!' * (each in required) for each in properties)}\n"


if __name__ == "__main__":
    TABLE.write_text("".join(sorted(lines())), encoding="utf-8")
