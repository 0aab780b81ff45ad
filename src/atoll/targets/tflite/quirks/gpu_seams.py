"""What LiteRT's GPU accelerator gets wrong where a tensor enters or leaves its part of a subgraph.

Any rewrite may move those seams, so these rows come last.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from atoll.dialects import func, quant, tfl
from atoll.ir import Op, Value
from atoll.ops import Builder

from ..gpu.partitions import Partitions
from ..gpu.support import SUPPORT, TYPES
from ..subgraphs import reshaped_like
from . import Quirk, Quirks, is_above_zero
from .gpu import QUIRKS
from .gpu_arithmetic import DIVISIONS, lanes_reach_a_sum
from .gpu_fusions import LAYERS, PADS, POOLS, RESIZES, before_reshapes, is_affine, is_dropped
from .gpu_reductions import REDUCTIONS
from .lifting import behind_barrier, data_behind_barrier, result_behind_barrier

_FUSED_WITH_NEXT = (*LAYERS, *PADS, "tfl.add", "tfl.mul", "tfl.concatenation")


def _consumers(x: Value) -> Iterator[Op]:
    for user in x.uses:
        if is_dropped(user):
            yield from _consumers(user.result)
        else:
            yield user


def _follows_a_layer(op: Op | None) -> bool:
    """Directly, or by way of scales and biases, which the layer takes in one after the other."""
    while op and is_affine(op):
        op = before_reshapes(next(x for x in op.operands if not tfl.is_constant(x))).op
    return op is not None and op.name in LAYERS


def _leads_to_a_layer(op: Op) -> bool:
    if is_affine(op) or op.name in PADS:
        return any(map(_leads_to_a_layer, _consumers(op.result)))
    return op.name in (*LAYERS, *POOLS)


def _may_fuse(op: Op, user: Op) -> bool:
    if is_affine(user) and _follows_a_layer(op):
        return True
    if is_affine(op) or op.name in PADS or _pads_by_joining(op):
        return _leads_to_a_layer(user)
    return op.name == "tfl.add" and user.name in (*REDUCTIONS, "tfl.average_pool_2d")


def _pads_by_joining(op: Op) -> bool:
    return op.name == "tfl.concatenation" and any(map(tfl.is_constant, op.operands))


def _fusing_user(partitions: Partitions, op: Op) -> Op | None:
    """The one op that takes a result on the accelerator and is fused with it there, though the result also leaves."""
    x = op.result
    if len(x.uses) < 2 or op.attrs.get(tfl.ACTIVATION, "NONE") != "NONE":
        return None
    if not any(_may_fuse(op, user) for user in _consumers(x)):
        return None
    staying = [user for user in x.uses if partitions.together(op, user)]
    if len(staying) != 1:
        return None
    users = _consumers(staying[0].result) if is_dropped(staying[0]) else staying
    return staying[0] if any(_may_fuse(op, user) for user in users) else None


def _apart_from_user(partitions: Partitions, b: Builder, op: Op) -> list[Value]:
    user = _fusing_user(partitions, op)
    assert user is not None
    with b.at(user):
        op.result.replace_with(behind_barrier(b, op.result), where=lambda each: each is user)
    return op.results


def _may_be_dropped_wrongly(partitions: Partitions, op: Op) -> bool:
    """The accelerator drops a slice or resize that changes nothing at the sizes given, and may lose its source."""
    source, result = op.operands[0], op.result
    if source.type.is_static or len(source.uses) < 2 or source.rank != result.rank:
        return False
    if any(isinstance(dim, int) and dim != new for dim, new in zip(source.shape, result.shape, strict=True)):
        return False
    if op.name in RESIZES or any(user in source.uses for user in result.uses):
        return partitions.together(op, op)
    return partitions.together(op, source.op) and not all(partitions.together(op, user) for user in result.uses)


def _divides_by_fresh_lanes(partitions: Partitions, op: Op) -> bool:
    """A divisor that was kept above zero before it came to the accelerator has zeros in its unused lanes again."""
    divisor = op.operands[1]
    if not (is_above_zero(divisor) and lanes_reach_a_sum(op)):
        return False
    return partitions.together(op, op) and not partitions.together(op, divisor.op)


def _lent_bodies(module: Op) -> set[Op]:
    """The functions whose inputs lie in their caller's memory: the branches, and the bodies of loops."""
    symbols = func.SymbolTable(module)
    owners = module.walk(tfl.WHILE, tfl.IF)
    return {symbols.callee(call) for op in owners for call in tfl.called(op)[op.name == tfl.WHILE :]}


def _is_odd_input(x: Value) -> bool:
    return x.op is None and x.type.is_tensor and quant.storage(x.dtype) not in TYPES


def _converts_odd_input(lent: set[Op], op: Op) -> bool:
    """The accelerator checks the types only of the tensors that a subgraph allocates."""
    if op.owner not in lent or not any(map(_is_odd_input, op.operands)):
        return False
    return all(quant.storage(y.dtype) in TYPES for y in op.results)


def _on_copies(b: Builder, op: Op) -> list[Value]:
    op.set_operands([reshaped_like(b, x, x) if _is_odd_input(x) else x for x in op.operands])
    return op.results


def quirks(module: Op) -> Quirks:
    """For a module of subgraphs, as it is now."""
    partitions, lent = Partitions(), _lent_bodies(module)
    rows = [
        Quirk(
            "output before a fusion", _FUSED_WITH_NEXT, "its result is fused away, though it is needed elsewhere",
            lambda op: _fusing_user(partitions, op) is not None, partial(_apart_from_user, partitions),
        ),
        Quirk(
            "slice of the whole", ("tfl.slice", "tfl.strided_slice", *RESIZES), "its source is lost to other ops",
            partial(_may_be_dropped_wrongly, partitions), data_behind_barrier,
        ),
        Quirk(
            "divisor from the CPU", DIVISIONS, "the next layer or sum gives NaN",
            partial(_divides_by_fresh_lanes, partitions), result_behind_barrier,
        ),
        Quirk(
            "wide input of a body", list(SUPPORT) if lent else (), "a type that it lacks does not compile",
            partial(_converts_odd_input, lent), _on_copies,
        ),
    ]  # fmt: skip
    return QUIRKS._replace(rows=rows)
