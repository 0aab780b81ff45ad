"""Reads a portable artifact of StableHLO: MLIR's bytecode, of version 0 to 6, with ops of the VHLO dialect."""

from __future__ import annotations

from typing import Any

from atoll.ir import Block, ModelError, Op, Value
from atoll.ir.numbers import BadLiteral
from atoll.ir.text.scanner import MAX_DEPTH

from . import MAGIC, vhlo
from .cursor import Cursor, text_of
from .entries import UNREAD, Entries

_STRINGS, _DIALECTS, _ENTRIES, _ENTRY_SIZES, _OPS, _PROPERTIES = 0, 1, 2, 3, 4, 8  # the sections
_HAS_ATTRS, _HAS_RESULTS, _HAS_OPERANDS, _HAS_SUCCESSORS, _HAS_REGIONS, _HAS_USE_ORDERS, _HAS_PROPERTIES = (
    1 << bit for bit in range(7)
)
# The versions of the bytecode from which on it has each of these.
_DIALECT_VERSIONS, _NESTED_SECTIONS, _USE_ORDERS, _OPTIONAL_LOCATIONS, _NATIVE_PROPERTIES, _NEWEST = 1, 2, 3, 4, 5, 6
_DAMAGE = (ArithmeticError, BadLiteral, LookupError, RecursionError, TypeError, ValueError)


def read_module(data: memoryview, name: str) -> Op:
    """Its weights are views of `data`. `name` stands for it in messages."""
    if data[: len(MAGIC)] != MAGIC:
        raise ModelError(f"{name} is no portable artifact of StableHLO: it does not begin as MLIR's bytecode does")
    file, producer = Cursor(data), ""
    try:
        file.take(len(MAGIC))
        version, producer = file.number(), file.terminated()
        if version > _NEWEST:
            raise vhlo.TooNew(f"bytecode of version {version}")
        return _Reader(file, version, name).module()
    except vhlo.TooNew as novelty:
        known = vhlo.tables()["version"]
        raise ModelError(
            f"{name} was written by {producer[:40]}, and holds {novelty}. atoll reads StableHLO up to {known}: "
            f"upgrade it, or export for an earlier version."
        ) from None
    except _DAMAGE as error:
        raise ModelError(f"{name} is damaged ({type(error).__name__}: {error})") from None


class _Reader:
    def __init__(self, file: Cursor, version: int, name: str) -> None:
        self.version, self.name = version, name
        self.sections: dict[int, Cursor] = {}
        while not file.is_done:
            code, section = file.section()
            self.sections[code] = section
        strings = self._strings(self.sections[_STRINGS])
        dialects, self.op_names = self._dialects(self.sections[_DIALECTS], strings)
        self.entries = Entries(strings, dialects, self.sections[_ENTRY_SIZES], self.sections[_ENTRIES])
        stored = self.sections.get(_PROPERTIES)
        self.properties = stored.several(stored.blob) if stored else []
        self._kinds: dict[tuple[int, int | None, int | None], tuple[str, dict[str, Any]]] = {}
        self._depth = 0

    @staticmethod
    def _strings(c: Cursor) -> list[str]:
        return [text_of(c.take(size)[:-1]) for size in reversed(c.several(c.number))]

    def _dialects(self, c: Cursor, strings: list[str]) -> tuple[list[str], list[tuple[str, str]]]:
        def dialect() -> str:
            index, has_version = c.flagged() if self.version >= _DIALECT_VERSIONS else (c.number(), 0)
            if has_version:
                c.section()
            return strings[index]

        def op_name() -> str:
            return strings[c.flagged()[0] if self.version >= _NATIVE_PROPERTIES else c.number()]

        dialects, op_names = c.several(dialect), list[tuple[str, str]]()
        if "stablehlo" in dialects or "mhlo" in dialects:
            raise ModelError(
                f"{self.name} is MLIR's bytecode, but no portable artifact, and only the MLIR that wrote it can read "
                f"it. Save `exported.mlir_module_serialized`, or the module's text."
            )
        if self.version >= _OPTIONAL_LOCATIONS:
            c.number()  # how many names follow
        while not c.is_done:
            owner = dialects[c.number()]
            op_names += [(owner, name) for name in c.several(op_name)]
        return dialects, op_names

    def module(self) -> Op:
        top = self._block(self.sections[_OPS], {}, 0, 0)
        if top.first is None or top.first is not top.last or top.first.name != "builtin.module":
            raise ValueError("it holds no module")
        return top.first.detach()

    def _region(self, c: Cursor, values: dict[int, Value], first: int) -> Block:
        """Its values are numbered from `first` on, and those of the regions in it after all of them."""
        blocks = c.number()
        if blocks > 1 or self._depth == MAX_DEPTH:
            raise ValueError("a region has several blocks, or lies too deep")
        if not blocks:
            return Block()
        self._depth += 1
        outer = len(values)
        block = self._block(c, values, first, first + c.number())
        while len(values) > outer:
            values.popitem()
        self._depth -= 1
        return block

    def _block(self, c: Cursor, values: dict[int, Value], first: int, end: int) -> Block:
        block, (count, has_args) = Block(), c.flagged()
        for _ in range(c.number() if has_args else 0):
            type, has_location = c.flagged() if self.version >= _OPTIONAL_LOCATIONS else (c.number(), 1)
            if has_location:
                c.number()
            block.add_arg(self.entries.type(type))
        if has_args and self.version >= _USE_ORDERS and c.byte():
            _skip_use_orders(c, len(block.args))
        values.update(enumerate(block.args, first))
        first += len(block.args)
        for _ in range(count):
            results = block.insert(self._op(c, values, end)).results
            values.update(enumerate(results, first))
            first += len(results)
        return block

    def _op(self, c: Cursor, values: dict[int, Value], end: int) -> Op:
        index, mask, loc = c.number(), c.byte(), self.entries.location(c.number())
        kind = index, c.number() if mask & _HAS_ATTRS else None, c.number() if mask & _HAS_PROPERTIES else None
        if kind not in self._kinds:
            self._kinds[kind] = self._name_and_attrs(*kind)
        name, attrs = self._kinds[kind]
        types = list(map(self.entries.type, c.several(c.number))) if mask & _HAS_RESULTS else []
        operands = [values[number] for number in c.several(c.number)] if mask & _HAS_OPERANDS else []
        if mask & _HAS_SUCCESSORS:
            raise ValueError("an op branches to a block")
        if mask & _HAS_USE_ORDERS:
            _skip_use_orders(c, len(types))
        regions = self._regions(c, values, end) if mask & _HAS_REGIONS else []
        if name == "func.func" and regions and regions[0].last and regions[0].last.name == "stablehlo.return":
            regions[0].last.rename("func.return")
        return Op(name, operands, types, attrs.copy(), regions, loc)

    def _regions(self, c: Cursor, values: dict[int, Value], first: int) -> list[Block]:
        count, is_isolated = c.flagged()
        if is_isolated:
            values, first = {}, 0
            if self.version >= _NESTED_SECTIONS:
                _, c = c.section()
        return [self._region(c, values, first) for _ in range(count)]

    def _name_and_attrs(self, index: int, dictionary: int | None, properties: int | None) -> tuple[str, dict[str, Any]]:
        dialect, name = self.op_names[index]
        attrs = {} if dictionary is None else dict(self.entries.attribute(dictionary))
        if dialect != "vhlo":
            return f"{dialect}.{name}", attrs
        own = vhlo.attribute_names(name)
        if properties is not None:
            c = Cursor(self.properties[properties])
            attrs |= {key: self.entries.attribute(c.number()) for key in own}
        return vhlo.unversioned(name, {key: value for key, value in attrs.items() if value is not UNREAD})


def _skip_use_orders(c: Cursor, values: int) -> None:
    """The order in which each value lists its users."""
    for _ in range(c.number() if values > 1 else 1):
        if values > 1:
            c.number()
        for _ in range(c.flagged()[0]):
            c.number()
