"""Values, ops and blocks: the program as a graph that is safe to edit while it is walked."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from .diagnostics import NOWHERE, Diagnostic, Loc, Refusal
from .operators import Operators
from .sizes import Size, Undecided
from .spec import Effect, spec_of
from .types import Array, DType, Shape, Type


class Value(Operators):
    """The result of an op, or the argument of a block."""

    __slots__ = ("constant", "fact", "index", "names_a_size", "op", "param_of", "type", "uses")

    def __init__(self, type: Type, index: int, op: Op | None = None, param_of: Block | None = None) -> None:
        self.type, self.index, self.op, self.param_of = type, index, op, param_of
        self.uses: dict[Op, int] = {}  # how often each op uses it
        self.constant: Array | None = None  # its contents, where inference knows them
        self.fact: Any = None  # what else inference knows: symbolic elements, or what a list holds
        self.names_a_size = False  # a symbolic size stands for one of its dimensions or elements

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        """Its dimensions, each a number or a symbolic size. Raises `Undecided` where the rank is unknown."""
        shape = self.type.shape
        if shape is None:
            raise Undecided("the rank of its input is unknown")
        if None in shape:
            shape = tuple(self.symbol("dim", axis) if dim is None else dim for axis, dim in enumerate(shape))
            self.type = Type(self.type.dtype, shape)
        return shape  # type: ignore[return-value]

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def block(self) -> Block:
        """The block that defines it."""
        block = self.op.parent if self.op else self.param_of
        assert block is not None, "the value was erased"
        return block

    @property
    def sole_user(self) -> Op | None:
        return next(iter(self.uses)) if len(self.uses) == 1 else None

    def symbol(self, kind: str, position: int) -> Size:
        self.names_a_size = True
        return Size.symbol(kind, self, position)

    def made_by(self, *names: str) -> Op | None:
        """The op that gives this value, if it has one of these names."""
        return self.op if self.op is not None and self.op.name in names else None

    def replace_with(self, new: Value, where: Callable[[Op], bool] | None = None) -> None:
        """Makes its users, or those for which `where` holds, use `new`."""
        if new is self:
            return
        for user in list(self.uses):
            if where is None or where(user):
                user.operands = [new if operand is self else operand for operand in user.operands]
                new.uses[user] = new.uses.get(user, 0) + self.uses.pop(user)

    def __repr__(self) -> str:
        return f"<{self.op.name if self.op else 'argument'}#{self.index}: {self.type!r}>"


class Op:
    """One operation. Change `operands` through the methods, which keep each value's uses true."""

    __slots__ = ("attrs", "loc", "name", "next", "operands", "parent", "prev", "regions", "results", "spec")

    def __init__(
        self,
        name: str,
        operands: Iterable[Value] = (),
        types: Iterable[Type] = (),
        attrs: dict[str, Any] | None = None,
        regions: Sequence[Block] = (),
        loc: Loc = NOWHERE,
    ) -> None:
        self.name, self.spec, self.loc = name, spec_of(name), loc
        self.attrs: dict[str, Any] = {} if attrs is None else attrs
        self.results = [Value(type, index, self) for index, type in enumerate(types)]
        self.parent: Block | None = None
        self.prev: Op | None = None
        self.next: Op | None = None
        self.operands = list(operands)
        for operand in self.operands:
            operand.uses[self] = operand.uses.get(self, 0) + 1
        self.regions = regions  # each as its first block
        for region in regions:
            for block in (region, *region.followers):
                block.owner = self

    def __repr__(self) -> str:
        return f"<{self.name} at {self.loc}>"

    def __getitem__(self, name: str) -> Any:
        """An attribute: as given, as the op's types imply it, or its default."""
        if name in self.attrs:
            return self.attrs[name]
        derive = self.spec.derived.get(name)
        return derive(self) if derive else self.spec.defaults[name]

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def body(self) -> Block:
        """The last region: the only one of a module or function, and the body of a loop."""
        return self.regions[-1]

    @property
    def owner(self) -> Op | None:
        """The op in whose region it stands."""
        return self.parent.owner if self.parent else None

    @property
    def effect(self) -> Effect:
        if not self.regions:
            return self.spec.effect
        return max([self.spec.effect, *(op.spec.effect for op in self.walk() if not op.spec.terminator)])

    @property
    def is_dead(self) -> bool:
        for result in self.results:
            if result.uses:
                return False
        return not self.spec.terminator and self.effect < Effect.WRITE

    def error(self, message: str, *notes: Diagnostic) -> Refusal:
        return Refusal(Diagnostic(self.loc, f"'{self.name}' op {message}", notes=notes))

    def ancestors(self) -> Iterator[Op]:
        """The ops around it, from the inside out."""
        op = self.owner
        while op is not None:
            yield op
            op = op.owner

    def walk(self, *names: str) -> Iterator[Op]:
        """The ops inside it, or those with these names, in text order. An op erased on the way is passed over."""
        for region in self.regions:
            for block in (region, *region.followers):
                yield from block.walk(*names)

    def captures(self) -> list[Value]:
        """The values from outside that its regions use."""
        return list(dict.fromkeys(value for region in self.regions for value in region.captures()))

    def absorb(self, other: Op) -> None:
        """Takes over the source nodes of an op whose work it now does, and which is about to go."""
        self.loc, other.loc = self.loc.joined(other.loc), NOWHERE

    def rename(self, name: str) -> None:
        self.name, self.spec = name, spec_of(name)

    def set_operands(self, operands: Iterable[Value]) -> None:
        operands = list(operands)
        for operand in self.operands:
            operand.uses.pop(self, None)
        self.operands = operands
        for operand in operands:
            operand.uses[self] = operand.uses.get(self, 0) + 1

    def set_operand(self, index: int, value: Value) -> None:
        operands = self.operands.copy()
        operands[index] = value
        self.set_operands(operands)

    def drop_operands(self, indices: Collection[int]) -> None:
        self.set_operands(operand for index, operand in enumerate(self.operands) if index not in indices)

    def add_result(self, type: Type) -> Value:
        self.results.append(Value(type, len(self.results), self))
        return self.results[-1]

    def drop_results(self, indices: Collection[int]) -> None:
        self.results = _without(self.results, indices)

    def detach(self) -> Op:
        """Takes it out of its block, and leaves its operands and users as they are."""
        if (block := self.parent) is not None:
            if self.prev is None:
                block.first = self.next
            else:
                self.prev.next = self.next
            if self.next is None:
                block.last = self.prev
            else:
                self.next.prev = self.prev
            self.parent = self.prev = self.next = None
        return self

    def move_before(self, other: Op) -> None:
        assert other.parent is not None
        other.parent.insert(self, before=other)

    def erase(self) -> None:
        for op in (self, *self.walk()) if self.regions else (self,):
            for operand in op.operands:
                operand.uses.pop(op, None)
            op.operands = []
            op.detach()

    def replace_with(self, values: Sequence[Value]) -> None:
        """Makes the users of its results use `values`, and erases it. Its source nodes go to the first one's op."""
        if values and (heir := values[0].op) is not None and heir.loc is not self.loc:
            heir.loc = heir.loc.joined(self.loc)
        for result, value in zip(self.results, values, strict=True):
            result.replace_with(value)
        self.erase()

    def clone(self, mapping: dict[Value, Value]) -> Op:
        """A detached copy that uses `mapping`'s values in place of its own. Its results are added to `mapping`."""
        operands = [mapping.get(operand, operand) for operand in self.operands]
        regions = [region.clone(mapping) for region in self.regions]
        copy = Op(
            self.name, operands, [result.type.plain for result in self.results], self.attrs.copy(), regions, self.loc
        )
        mapping.update(zip(self.results, copy.results, strict=True))
        return copy


class Block:
    """A list of ops with arguments. A region is its first block; only MLIR text with branches has `followers`."""

    __slots__ = ("args", "first", "followers", "last", "owner", "settled_as")

    def __init__(self, types: Iterable[Type] = ()) -> None:
        self.args = [Value(type, index, param_of=self) for index, type in enumerate(types)]
        self.first: Op | None = None
        self.last: Op | None = None
        self.owner: Op | None = None
        self.followers: Sequence[Block] = ()
        self.settled_as: Sequence[object] = ()  # all that it held when simplifying last found nothing to do

    @property
    def ops(self) -> list[Op]:
        """Its ops as they are now."""
        ops, op = [], self.first
        while op is not None:
            ops.append(op)
            op = op.next
        return ops

    @property
    def terminator(self) -> Op:
        assert self.last is not None, "the block is empty"
        return self.last

    @property
    def yielded(self) -> list[Value]:
        return self.terminator.operands

    def _ops_to_search(self, names: Collection[str]) -> list[Op]:
        ops, op = [], self.first
        while op is not None:
            if op.name in names or op.regions:
                ops.append(op)
            op = op.next
        return ops

    def walk(self, *names: str) -> Iterator[Op]:
        for op in self._ops_to_search(frozenset(names)) if names else self.ops:
            if (not names or op.name in names) and op.parent is not None:
                yield op
            if op.regions and op.parent is not None:
                yield from op.walk(*names)

    def contains(self, block: Block | None) -> bool:
        """Whether `block` is this one, or lies inside it."""
        while block is not None and block is not self:
            block = block.owner.parent if block.owner else None
        return block is self

    def captures(self) -> list[Value]:
        """The values from outside that it uses."""
        used = dict.fromkeys(operand for op in self.walk() for operand in op.operands)
        return [value for value in used if not self.contains(value.block)]

    def add_arg(self, type: Type) -> Value:
        self.args.append(Value(type, len(self.args), param_of=self))
        return self.args[-1]

    def drop_args(self, indices: Collection[int]) -> None:
        self.args = _without(self.args, indices)

    def insert(self, op: Op, before: Op | None = None) -> Op:
        """Puts or moves `op` before an op of this block, or at its end."""
        if op.parent is not None:
            op.detach()
        prev = self.last if before is None else before.prev
        op.parent, op.prev, op.next = self, prev, before
        if prev is None:
            self.first = op
        else:
            prev.next = op
        if before is None:
            self.last = op
        else:
            before.prev = op
        return op

    def clone(self, mapping: dict[Value, Value]) -> Block:
        copy = Block(arg.type.plain for arg in self.args)
        mapping.update(zip(self.args, copy.args, strict=True))
        for op in self.ops:
            copy.insert(op.clone(mapping))
        copy.followers = [block.clone(mapping) for block in self.followers]
        return copy


def dominates(value: Value, op: Op) -> bool:
    """Whether `op` could use `value`."""
    block = value.op.parent if value.op else value.param_of
    user = next((each for each in (op, *op.ancestors()) if each.parent is block), None)
    if block is None or user is None or value.op is None:
        return block is not None and user is not None
    while user is not None and user.prev is not value.op:
        user = user.prev
    return user is not None


def _without(values: list[Value], indices: Collection[int]) -> list[Value]:
    kept = [value for value in values if value.index not in indices]
    for index, value in enumerate(kept):
        value.index = index
    return kept
