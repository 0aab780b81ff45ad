"""The names that text gives to values and blocks."""

from __future__ import annotations

from dataclasses import dataclass

from ..graph import Block, Op, Value
from .syntax import ResultNames, syntax_of


@dataclass(slots=True)
class _Counters:
    value: int = 0
    argument: int = 0
    conflict: int = 0


class Names:
    """Numbers a region before the regions in it. Those each go on from there, so siblings use the same names.

    In the generic form results are only numbered, and no number is used twice.
    """

    def __init__(self, root: Op, generic: bool) -> None:
        self.values: dict[Value, str] = {}
        self.results: dict[Op, str] = {}  # what stands before the `=`
        self.blocks: dict[Block, str] = {}
        self._generic = generic
        self._taken: dict[str, None] = {}  # in the regions around, in order
        counters = _Counters()
        self._name_results(root, counters)
        self._name_regions(list(root.regions), counters)

    def _name_regions(self, regions: list[Block], counters: _Counters) -> None:
        for region in reversed(regions):
            own = counters if self._generic else _Counters(counters.value, counters.argument, counters.conflict)
            self._name_region(region, own)

    def _name_region(self, region: Block, counters: _Counters) -> None:
        outer_names = len(self._taken)
        inner: list[Block] = []
        for index, block in enumerate((region, *region.followers)):
            self.blocks[block] = f"^bb{index}"
            for arg in block.args:
                self._name_argument(arg, index == 0, counters)
            for op in block.ops:
                self._name_results(op, counters)
                inner += op.regions
        self._name_regions(inner, counters)
        while len(self._taken) > outer_names:
            self._taken.popitem()

    def _name_argument(self, arg: Value, of_entry: bool, counters: _Counters) -> None:
        if of_entry:
            self.values[arg] = f"%arg{counters.argument}"
            counters.argument += 1
        else:
            self.values[arg] = f"%{counters.value}"
            counters.value += 1

    def _name_results(self, op: Op, counters: _Counters) -> None:
        if not op.results:
            return
        suggest = None if self._generic else syntax_of(op.name).result_names
        groups: ResultNames = suggest(op) if suggest else ()
        if not groups or sum(max(size, 0) for _, size in groups) != len(op.results):
            self.results[op] = self._name_group(f"%{counters.value}", op.results)
            counters.value += 1
            return
        texts, start = [], 0
        for stem, size in groups:
            if size > 0:
                texts.append(self._name_group(self._unique(stem, counters), op.results[start : start + size]))
                start += size
        self.results[op] = ", ".join(texts)

    def _name_group(self, name: str, values: list[Value]) -> str:
        if len(values) == 1:
            self.values[values[0]] = name
            return name
        self.values.update((value, f"{name}#{index}") for index, value in enumerate(values))
        return f"{name}:{len(values)}"

    def _unique(self, stem: str, counters: _Counters) -> str:
        name = stem
        while name in self._taken:
            name = f"{stem}_{counters.conflict}"
            counters.conflict += 1
        self._taken[name] = None
        return f"%{name}"
