"""What inference knows of a list: its length, and the shape of the elements written so far."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from atoll.dialects import tf
from atoll.ir import Dim, DType, Op, PartialShape, Size, Undecided, Unsupported, Value, sizes
from atoll.ir.types import join_shapes, meet_shapes

from .. import shapes
from ..builder import Builder
from ..inference import refine, set_elements
from ..table import fallback, infers
from .lists import resizes

BLANKS = ("tf.EmptyTensorList", "tf.TensorListReserve")
CREATORS = (*BLANKS, "tf.TensorListFromTensor", "tf.TensorListSplit")
WRITES = ("tf.TensorListSetItem", "tf.TensorListPushBack", "tf.TensorListScatterIntoExistingList")
READS = (
    "tf.TensorListGetItem", "tf.TensorListPopBack", "tf.TensorListGather", "tf.TensorListStack",
    "tf.TensorListConcatV2",
)  # fmt: skip
QUERIES = ("tf.TensorListLength", "tf.TensorListElementShape")
LIST_OPS = (*CREATORS, *WRITES, *READS, *QUERIES, "tf.TensorListResize")
REFUSED = "_refused"  # an attribute with the cause and the fix, on an op whose list cannot be stored


def operand(op: Op, *names: str) -> Value | None:
    """The operand that has one of these names in the registry."""
    entry = tf.op_def(op.name.removeprefix("tf."))
    args = entry.inputs if entry else ()
    return next((value for arg, value in zip(args, op.operands, strict=False) if arg.name in names), None)


def stated_shape(op: Op) -> PartialShape | None:
    """The element shape that an op declares or asks for, with -1 where it says nothing. None: not even the rank."""
    shape, held = operand(op, "element_shape"), op.results[0].dtype.subtypes if op.name in BLANKS else ()
    stated: PartialShape | None = None
    if shape is not None and shape.type.is_static and shape.rank == 1:
        stated = shapes.contents(shape)
    if stated and op.name == "tf.TensorListConcatV2" and op.operands[2].type.shape != (0,):
        stated = (None, *stated[1:])  # it has a length for each element
    if held and (typed := held[0].shape) is not None:
        given = stated if stated is not None and len(stated) == len(typed) else (-1,) * len(typed)
        return tuple(a if b is None else b for a, b in zip(given, typed, strict=True))
    return stated


def certain(stated: PartialShape | None) -> PartialShape | None:
    """What a stated shape says for sure."""
    return stated and tuple(None if dim is None else shapes.trusted(dim) for dim in stated)


def written_shape(op: Op) -> PartialShape | None:
    """The shape of the elements that an op puts into a list."""
    item = operand(op, "item", "tensor")
    if item is None or item.type.shape is None:
        return None
    if op.name == "tf.TensorListSplit":
        return (common_length(op.operands[2]), *item.shape[1:])
    return item.shape if op.name in ("tf.TensorListSetItem", "tf.TensorListPushBack") else item.shape[1:]


def item_dtype(op: Op) -> DType | None:
    """The type of the elements that an op writes or reads."""
    item = op.results[op.name == "tf.TensorListPopBack"] if op.name in READS else operand(op, "item", "tensor")
    return None if item is None else item.dtype.holding()


def common_length(lengths: Value) -> int | None:
    distinct = set() if lengths.constant is None else set(shapes.integers(lengths))
    return distinct.pop() if len(distinct) == 1 else None


def first_length(creator: Op) -> Dim | None:
    if creator.name == "tf.EmptyTensorList":
        return 0
    if creator.name == "tf.TensorListReserve":
        return number(creator.operands[1])
    return _rows(creator.operands[2 if creator.name == "tf.TensorListSplit" else 0])


def number(value: Value) -> Dim | None:
    return shapes.scalar(value) if value.type.shape == () else None


def _rows(value: Value) -> Dim | None:
    return value.shape[0] if value.type.shape else None


@dataclass(frozen=True)
class ListFact:
    length: Dim | None = None
    declared: PartialShape | int | None = None  # what TensorListElementShape gives, where that is known
    element: PartialShape | None = None  # holds for each element
    is_blank: bool = False  # no element is set, so `element` only bounds those to come

    @classmethod
    def of(cls, value: Value) -> ListFact:
        if isinstance(value.fact, ListFact):
            return value.fact
        return cls(element=value.dtype.subtypes[0].shape if value.dtype.subtypes else None)

    @property
    def bound(self) -> PartialShape | None:
        return None if isinstance(self.declared, int) else certain(self.declared)

    def join(self, other: ListFact) -> ListFact:
        mine, theirs = self.element, other.element
        if self.is_blank != other.is_blank:
            mine, theirs = (_or_else(mine, theirs), theirs) if self.is_blank else (mine, _or_else(theirs, mine))
        return ListFact(
            self.length if self.length == other.length else None,
            self.declared if self.declared == other.declared else None,
            join_shapes(mine, theirs),
            self.is_blank and other.is_blank,
        )

    def enlightens(self, earlier: ListFact) -> bool:
        return earlier.is_blank and not self.is_blank

    def within(self, visible: Callable[[Size], bool]) -> ListFact:
        def seen(dim: Any) -> Any:
            if isinstance(dim, tuple):
                return tuple(map(seen, dim))
            return None if isinstance(dim, Size) and not visible(dim) else dim

        return ListFact(seen(self.length), seen(self.declared), seen(self.element), self.is_blank)

    def with_item(self, shape: PartialShape | None) -> ListFact:
        element = meet_shapes(self.element, shape) if self.is_blank else join_shapes(self.element, shape)
        return replace(self, element=meet_shapes(self.bound, element), is_blank=False)

    def read(self, wanted: PartialShape | None) -> PartialShape | None:
        """The shape of an element. One that was never set takes the shape that the reader asks for."""
        if self.is_blank or wanted is None or self.element is None or len(wanted) != len(self.element):
            return meet_shapes(self.element, certain(wanted))
        pairs = zip(self.element, wanted, strict=True)
        return meet_shapes(self.bound, tuple(_read_dim(dim, asked) for dim, asked in pairs))


def _read_dim(dim: Dim | None, asked: Dim | None) -> Dim | None:
    if asked in (-1, dim):
        return dim
    return asked if isinstance(asked, int) and not isinstance(dim, int) else None


def _or_else(shape: PartialShape | None, other: PartialShape | None) -> PartialShape | None:
    if shape is None or other is None or len(shape) != len(other):
        return other if shape is None else shape
    return tuple(b if a is None else a for a, b in zip(shape, other, strict=True))


def _give(value: Value, fact: ListFact) -> None:
    refine(value, ())
    value.fact = fact


def _give_tensor(value: Value, shape: PartialShape | None) -> None:
    refine(value, shape)
    value.fact = None


@infers(*CREATORS)
def _create(op: Op) -> None:
    stated, shape = stated_shape(op), operand(op, "element_shape")
    assert shape is not None
    declared = -1 if stated is None and shape.type.shape == () else stated
    fact = ListFact(first_length(op), declared, certain(stated), is_blank=True)
    _give(op.result, fact if op.name in BLANKS else fact.with_item(written_shape(op)))


@infers(*WRITES)
def _write(op: Op) -> None:
    fact = ListFact.of(op.operands[0]).with_item(written_shape(op))
    if fact.length is not None and op.name == "tf.TensorListPushBack":
        fact = replace(fact, length=fact.length + 1)
    elif fact.length is not None and resizes(op):
        needed = length_needed(op)
        fact = replace(fact, length=None if needed is None else sizes.maximum(fact.length, needed))
    _give(op.result, fact)


def length_needed(write: Op) -> Dim | None:
    """One more than the largest index that an op writes at."""
    indices = operand(write, "index", "indices")
    assert indices is not None
    if indices.constant is not None:
        return max(shapes.integers(indices), default=-1) + 1
    return range_length(indices)


def range_length(indices: Value) -> Dim | None:
    """n, for indices that count from 0 to n - 1."""
    if indices.constant is not None:
        count = indices.constant.size
        return count if np.array_equal(indices.constant, np.arange(count)) else None
    counter = indices.made_by("tf.Range")
    if counter is None or (number(counter.operands[0]), number(counter.operands[2])) != (0, 1):
        return None
    return number(counter.operands[1])


@infers("TensorListResize")
def _resize(op: Op) -> None:
    _give(op.result, replace(ListFact.of(op.operands[0]), length=number(op.operands[1])))


@infers("_ListAdd", "_ListZeros")
def _combine(op: Op) -> None:
    fact, *others = map(ListFact.of, op.operands)
    for other in others:
        fact = fact.join(other)
    _give(op.result, fact)


@infers("TensorListGetItem", "TensorListPopBack")
def _read(op: Op) -> None:
    fact = ListFact.of(op.operands[0])
    _give_tensor(op.results[-1], fact.read(stated_shape(op)))
    if op.name == "tf.TensorListPopBack":
        _give(op.results[0], replace(fact, length=None if fact.length is None else fact.length - 1))


@infers("TensorListGather", "TensorListStack")
def _read_many(op: Op) -> None:
    fact = ListFact.of(op.operands[0])
    if op.name == "tf.TensorListGather":
        count = _rows(op.operands[1])
    else:
        count = fact.length if op["num_elements"] < 0 else op["num_elements"]
    element = fact.read(stated_shape(op))
    _give_tensor(op.result, None if element is None else (count, *element))


@infers("TensorListConcatV2")
def _concat(op: Op) -> None:
    fact = ListFact.of(op.operands[0])
    shape = fact.read(stated_shape(op))
    if shape:
        shape = (None if shape[0] is None or fact.length is None else shape[0] * fact.length, *shape[1:])
    _give_tensor(op.results[0], shape or None)
    _give_tensor(op.results[1], (fact.length,))


@infers(*QUERIES)
def _query(op: Op) -> None:
    fact, is_length = ListFact.of(op.operands[0]), op.name == "tf.TensorListLength"
    answer = fact.length if is_length else fact.declared
    dims = np.asarray(answer, object)
    _give_tensor(op.result, dims.shape if is_length or answer is not None else None)
    if None not in dims.ravel().tolist():
        set_elements(op.result, dims)


@fallback(*LIST_OPS, "_ListAdd", "_ListZeros")
def _left_over(b: Builder, *operands: Value, op: Op) -> NoReturn:
    """Tells the refusal why a list has not become a tensor."""
    if REFUSED in op.attrs:
        raise Unsupported(*op[REFUSED])
    raise Undecided("its list could not be turned into a tensor")
