"""Variables become values inside a nest of regions, from the inside out."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from atoll.dialects import control, resources
from atoll.dialects.resources import ASSIGN, READ
from atoll.ir import Block, Builder, Op, Type, Value
from atoll.ir.types import compatible, join_shapes, meet_shapes

_LIFTABLE = (*control.BRANCHES, control.WHILE, "tf_device.cluster", "tf_device.launch")


@dataclass
class Access:
    """All that is left of a block's use of one variable."""

    read: Op | None = None  # of the value that it has on entry
    write: Op | None = None  # of the value that it has on exit

    @property
    def value(self) -> Value | None:
        return self.write.operands[1] if self.write else self.read.result if self.read else None

    def dissolve(self, entry: Value | None) -> Value | None:
        """Erases both ops, where the variable comes in as `entry`. Gives its value on exit."""
        if self.read is not None:
            assert entry is not None
            self.read.replace_with([entry])
        if self.write is None:
            return entry
        last = self.write.operands[1]
        self.write.erase()
        return last


Accesses: TypeAlias = dict[Value, Access]


def lift_from_regions(scope: Op) -> None:
    """Moves accesses to the two ends of a function, or out of any other op."""
    used = dict.fromkeys(op.operands[0] for op in scope.walk(READ, ASSIGN))
    plain = {handle for handle in used if _is_plain(handle, scope)}
    if not plain:
        return
    for loop in reversed(list(scope.walk(control.WHILE))):
        if any(loop.regions[0].walk(ASSIGN)):
            _move_condition_to_body(loop)
    if scope.name != "func.func":
        _hoist(scope, plain)
        return
    top = scope.body
    for handle, access in reversed(_settle(top, plain).items()):
        if access.read and handle.op is None and access.read is not top.first:
            top.insert(access.read, top.first)
    for op in top.ops:
        if op.name == ASSIGN and op.operands[0] in plain:
            op.move_before(top.terminator)


def _is_plain(handle: Value, scope: Op) -> bool:
    """Whether all that happens to a variable inside `scope` shows as reads and writes of this one handle."""
    inside = any(region.contains(handle.block) for region in scope.regions)
    if inside and not (handle.made_by(*resources.VARIABLES) or handle.param_of is scope.body):
        return False
    for user in handle.uses:
        around = list(user.ancestors())
        if scope in around and (
            user.name not in (READ, ASSIGN, "func.return")
            or any(op.name not in _LIFTABLE for op in around[: around.index(scope)])
        ):
            return False
    return True


def _move_condition_to_body(loop: Op) -> None:
    """A condition cannot hand on what it writes. So it runs before the loop and after each step instead."""
    cond, body = loop.regions
    verdicts = []
    for place, args in ((loop, loop.operands), (body.terminator, body.yielded)):
        copy = cond.clone({})
        verdicts.append(control.splice(copy, place, args)[0])
        copy.terminator.erase()
    slot = control.add_carried(loop, verdicts[0])
    control.set_next(loop, slot, verdicts[1])
    cond.terminator.set_operands([slot.in_cond])
    for op in reversed(cond.ops[:-1]):
        op.erase()


def _settle(block: Block, plain: Collection[Value]) -> Accesses:
    """Leaves a block only the first read and the last write of each variable."""
    for op in block.ops:
        if op.name in _LIFTABLE:
            _hoist(op, plain)
    accesses: Accesses = {}
    for op in block.ops:
        if op.name in (READ, ASSIGN) and op.operands[0] in plain:
            access = accesses.setdefault(op.operands[0], Access())
            if op.name == ASSIGN:
                _check_shape(op)
                if access.write:
                    access.write.erase()
                access.write = op
            elif (known := access.value) is not None:
                op.replace_with([_as_read_by(op, known)])
            else:
                access.read = op
    for handle, access in list(accesses.items()):
        if (
            handle.op
            and handle.block is block
            and resources.is_local(handle)
            and len(handle.uses) == 1
            and access.write
        ):
            accesses.pop(handle).dissolve(None)
            handle.op.erase()
    return accesses


def _check_shape(write: Op) -> None:
    """TensorFlow need not check this, but all that was inferred from the variable's type would be wrong."""
    held, given = resources.held_type(write.operands[0]), write.operands[1].type
    if held and not compatible(held.shape, given.shape):
        raise write.error(
            f"puts a {given!r} in a variable that holds a {held!r}. "
            "Declare the variable's rank, with None for each size that changes: tf.Variable(..., shape=[None, 3])."
        )


def _as_read_by(read: Op, value: Value) -> Value:
    """Keeps what the type of a read says beyond that of the value."""
    have, wanted = value.type.plain.shape, read.result.type.plain
    if meet_shapes(have, wanted.shape) == have or value.dtype.kind == "variant":
        return value
    return Builder(read).create("tf.Cast", [value], [wanted], {"Truncate": False}).result


def _hoist(op: Op, plain: Collection[Value]) -> None:
    """Reads before an op what its regions read, and writes after it what they write."""
    regions = [_settle(region, plain) for region in op.regions]
    handles = [handle for handle in _in_order(regions) if not any(r.contains(handle.block) for r in op.regions)]
    before, after = Builder(op), Builder(op.next)
    after.loc = op.loc
    for handle in handles:
        accesses = [region.get(handle, Access()) for region in regions]
        is_needed = op.name == control.WHILE or any(access.read or not access.write for access in accesses)
        entry = read(before, handle, value_type(handle, accesses)) if is_needed else None
        if any(access.write for access in accesses):
            after.create(ASSIGN, [handle, _thread(op, accesses, entry)])
        else:
            for access in accesses:
                access.dissolve(entry)


def _thread(op: Op, accesses: Sequence[Access], entry: Value | None) -> Value:
    """Gives an op one more result: the last value of a variable."""
    if op.name != control.WHILE:
        exits = [value for access in accesses if (value := access.dissolve(entry))]
        shape = functools.reduce(join_shapes, (value.type.plain.shape for value in exits))
        return control.add_branch_result(op, exits, Type(exits[0].dtype, shape))
    assert entry is not None
    slot = control.add_carried(op, entry)
    accesses[0].dissolve(slot.in_cond)
    control.set_next(op, slot, accesses[1].dissolve(slot.in_body) or slot.in_body)
    return slot.result


def _in_order(regions: Iterable[Accesses]) -> list[Value]:
    return list(dict.fromkeys(handle for accesses in regions for handle in accesses))


def value_type(handle: Value, accesses: Iterable[Access]) -> Type:
    """A type that fits each value of a variable."""
    return resources.held_type(handle) or Type(next(access.value for access in accesses if access.value).dtype)


def read(b: Builder, handle: Value, type: Type) -> Value:
    return b.create(READ, [handle], [type]).result


def access_of(handle: Value) -> Access | None:
    """How a function whose variables are lifted uses an argument. None if it does more than to read and write it."""
    users = [user for user in handle.uses if user.name != "func.return"]
    by_name = {user.name: user for user in users if user.name in (READ, ASSIGN) and user.parent is handle.block}
    return Access(by_name.get(READ), by_name.get(ASSIGN)) if len(by_name) == len(users) else None
