"""Writes a decoder's caches page by page, for a runtime that copies all that a loop changes in each iteration.

An inner loop carries only the page of rows that its steps write. It reads the rest of each cache from outside, and the
loop around it puts the page back.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from atoll.analysis.loops import inductions, number_in
from atoll.analysis.rows import Rows
from atoll.dialects import control
from atoll.ir import Effect, Op, Undecided, Value, function_pass
from atoll.ops import Builder, shapes
from atoll.ops.array.indices import clip

from ..loops import hoisting
from ..shapes.simplify import SIMPLIFYING, apply_to_fixed_point
from .plans import ARRANGING, arrangement

MIN_ELEMENTS = 3 << 15  # of a cache whose copies cost more than a page's own ops
MIN_ROWS = 32


class Position(NamedTuple):
    """The row that a step writes, of `length`: a carried counter plus an offset."""

    counter: int
    offset: int
    length: int

    @property
    def page(self) -> int:
        """About the root of the length, where a step's copies and the outer loop's are least together."""
        return 8 if self.length < 128 else 16 if self.length < 1024 else 32

    def row(self, b: Builder, carried: Sequence[Value]) -> Value:
        return b.Minimum(b.reshape(carried[self.counter], []) + self.offset, self.length - 1)


class Read(NamedTuple):
    """How a cache gets to be the right factor of a product, through reshapes and transposes."""

    source: Value  # the cache before the step's write, or after it
    axis: int  # of its rows, in that factor
    is_summed: bool  # over them, as with values. With keys, each gives a score


class Cache(NamedTuple):
    slot: control.Carried
    write: Op
    axis: int
    reads: dict[Op, Read]


@function_pass("tf-page-caches")
def page_caches(function: Op) -> None:
    """Lets the steps of a decoder carry only the latest rows of its caches."""
    found = {loop: groups for loop in function.walk(control.WHILE) if (groups := _caches_of(loop))}
    for loop, groups in reversed(found.items()):  # inner loops first, since an outer one is copied
        with Builder(loop) as b:
            loop.replace_with(_Pager(b, loop, *max(groups.items(), key=lambda group: len(group[1]))).build())
    if found:
        apply_to_fixed_point(function, SIMPLIFYING + hoisting.RULES, sweeps=1)


def _caches_of(loop: Op) -> dict[Position, list[Cache]]:
    groups = defaultdict(list)
    if all(op.effect < Effect.WRITE for op in loop.regions[0].ops[:-1]):  # as the test is made twice between pages
        for slot in control.carried(loop):
            try:
                if (cache := _as_cache(slot)) and (position := _position(loop, cache)):
                    groups[position].append(cache)
            except Undecided:
                continue
    return groups


def _as_cache(slot: control.Carried) -> Cache | None:
    """A step writes one row of it, and only multiplies with it."""
    whole, write = slot.in_body, slot.next.made_by("tf.XlaDynamicUpdateSlice")
    if write is None or write.operands[0] is not whole or slot.in_cond.uses or not whole.dtype.is_float:
        return None
    row, end = write.operands[1], whole.block.terminator
    axes = [axis for axis, (dim, own) in enumerate(zip(whole.shape, row.shape, strict=True)) if dim != own]
    least = math.prod(dim for dim in whole.shape if isinstance(dim, int))
    if least < MIN_ELEMENTS or len(axes) != 1 or row.shape[axes[0]] != 1 or slot.next.uses[end] > 1:
        return None
    rows, reads = Rows.along(whole, axes[0]), dict[Op, Read]()
    pending: list[tuple[Value, Op | None]] = [(whole, write), (slot.next, end)]
    while pending:
        x, spared = pending.pop()
        for user in (user for user in x.uses if user is not spared):
            if user.name in ARRANGING and user.parent is whole.block:
                pending.append((user.result, None))
            elif user.parent is whole.block and (read := _read_by(user, x, slot, rows)):
                reads[user] = read
            else:
                return None
    return Cache(slot, write, rows.axis, reads) if reads and shapes.static(rows.count) >= MIN_ROWS else None


def _read_by(product: Op, y: Value, slot: control.Carried, rows: Rows) -> Read | None:
    if product.name != "tf.BatchMatMulV2" or product.operands[0] is y or product["adj_x"]:
        return None
    for axis in (y.rank - 2, y.rank - 1):
        for cache in (slot.in_body, slot.next):
            if arrangement(y, Rows.along(y, axis)).inputs == [(cache, rows)]:
                return Read(cache, axis, is_summed=(axis == y.rank - 1) == product["adj_y"])
    return None


def _position(loop: Op, cache: Cache) -> Position | None:
    row = shapes.contents(cache.write.operands[2])[cache.axis]
    for slot, _, step in inductions(loop):
        if step == 1 and (now := number_in(slot.in_body)) is not None and isinstance(offset := row - now, int):
            return Position(slot.in_body.index, offset, shapes.static(cache.slot.in_body.shape[cache.axis]))
    return None


class _Pager:
    def __init__(self, b: Builder, loop: Op, position: Position, caches: Sequence[Cache]) -> None:
        self.b, self.loop, self.position = b, loop, position
        self.caches = {cache.slot.in_body.index: cache for cache in caches}
        self.types = [arg.type.plain for arg in loop.body.args]

    def build(self) -> list[Value]:
        return self.b.loop(self.loop.operands, self.test, self.one_page, self.types)

    def test(self, *carried: Value) -> Value:
        cond = self.loop.regions[0]
        mapping = dict(zip(cond.args, carried, strict=True))
        for op in cond.ops[:-1]:
            self.b.copy(op, mapping)
        return mapping.get(cond.yielded[0], cond.yielded[0])

    def one_page(self, *carried: Value) -> list[Value]:
        b, position = self.b, self.position
        first = clip(b, position.row(b, carried), 0, position.length - position.page)
        rows = first + np.arange(position.page, dtype=np.int32)
        inits, types, rests = list(carried), self.types.copy(), {}
        for index, cache in self.caches.items():
            inits[index] = page = b.GatherV2(carried[index], rows, cache.axis)
            types[index], rests[index] = page.type, carried[index]
            if any(read.is_summed for read in cache.reads.values()):
                rests[index] = _put(b, carried[index], b.zeros(page.shape, page.dtype), cache.axis, first)

        def is_on_page(*values: Value) -> Value:
            return self.test(*values) & (position.row(b, values) < first + position.page)

        results = b.loop(inits, is_on_page, lambda *values: self.step(values, rests, first, rows), types)
        return [
            _put(b, rests[index], result, self.caches[index].axis, first) if index in self.caches else result
            for index, result in enumerate(results)
        ]

    def step(self, carried: Sequence[Value], rests: dict[int, Value], first: Value, rows: Value) -> list[Value]:
        """The body, where a cache is its page and the rest. Where the rest is summed, it has zeros for the page."""
        b, body, loc = self.b, self.loop.body, self.b.loc
        mapping = {arg: rests.get(arg.index, value) for arg, value in zip(body.args, carried, strict=True)}
        pages = {body.args[index]: carried[index] for index in self.caches}
        writes = {cache.write: cache for cache in self.caches.values()}
        reads = {op: read for cache in self.caches.values() for op, read in cache.reads.items()}
        for op in body.ops[:-1]:
            b.loc = op.loc
            if cache := writes.get(op):
                whole, row, _ = op.operands
                place = self.position.row(b, carried) - first
                pages[op.result] = _put(b, pages[whole], mapping.get(row, row), cache.axis, place)
                mapping[op.result] = mapping[whole]
            else:
                results = b.copy(op, mapping)
                if read := reads.get(op):
                    mapping[op.result] = _with_page(b, results[0], read, pages[read.source], first, rows)
        b.loc = loc
        return [pages.get(value) or mapping.get(value, value) for value in body.yielded]


def _with_page(b: Builder, of_rest: Value, read: Read, page: Value, first: Value, rows: Value) -> Value:
    """The product with the whole cache, from that with the rest."""
    product = of_rest.op
    assert product is not None
    x, y = product.operands
    plan = arrangement(y, Rows.along(y, read.axis))
    y = plan.build_from(b, dict.fromkeys(plan.inputs, page), shapes.static(rows.shape[0]))
    if read.is_summed:
        return of_rest + b.like(product, [b.GatherV2(x, rows, x.rank - 1), y])[0]
    return _put(b, of_rest, b.like(product, [x, y])[0], of_rest.rank - 1, first)


def _put(b: Builder, whole: Value, part: Value, axis: int, start: Value) -> Value:
    return b.XlaDynamicUpdateSlice(whole, part, start * np.eye(whole.rank, dtype=np.int32)[axis])
