"""Turns TensorLists into plain tensors."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from atoll.dialects import func
from atoll.ir import Op, Unsupported, module_pass
from atoll.ops import Builder, decompose
from atoll.ops.containers.list_shapes import BLANKS, CREATORS, LIST_OPS, REFUSED
from atoll.ops.inference import infer_block

from .families import ON_LISTS, Families, Family, privatize_callees
from .holders import Holders
from .kinds import sort_by_kind
from .layout import Layout, choose_layout, written_shapes
from .lowering import lower_families
from .preparation import deduce_rank, prepare, separate_blanks

_OLD_FORMS = ("tf.TensorListScatter", "tf.TensorListScatterV2", "tf.TensorListConcat")


@module_pass("tf-tensor-list-ops-decomposition")
def decompose_lists(module: Op, *, open_sizes: bool = False) -> None:
    """Turns each TensorList into a buffer with a row for each element.

    Lengths and element shapes have to be static. With `open-sizes` they may be open, lists may grow, and elements
    may differ in size. A list that leaves the program, or that an unknown op uses, stays as it is.
    """
    found = list(module.walk(*CREATORS, *_OLD_FORMS))
    expand([op for op in found if op.name in _OLD_FORMS])
    if found:
        lower_lists(module, open_sizes)


def expand(ops: Sequence[Op]) -> None:
    """Replaces ops by their expansions, as `tf-simplify` would."""
    for op in ops:
        with Builder(op) as b:
            try:
                op.replace_with(decompose(b, op) or ())
            except Unsupported as reason:
                raise op.error(f"cannot be decomposed: {reason.cause}") from reason


def lower_lists(module: Op, open_sizes: bool, spared: Collection[Op] = ()) -> None:
    """Lowers all lists but those that the `spared` ops make.

    It takes a round for each level of lists in lists, and another where shapes become known only by lowering.
    """
    if open_sizes:
        separate_blanks([op for op in module.walk(*BLANKS) if op not in spared])
    while _lower_some(module, open_sizes, spared):
        pass


def _lower_some(module: Op, open_sizes: bool, spared: Collection[Op]) -> bool:
    """Returns whether another round may get further."""
    for function in func.functions(module):
        infer_block(function.body)
    families = Families(module)
    holders = Holders(families)
    pending = [family for family in families.all() if any(op not in spared for op in family.named(*CREATORS))]
    if privatize_callees(families, pending, "tensorlist_decomposed") or sort_by_kind(pending, holders):
        return True
    if open_sizes and prepare(pending):
        return True
    layouts = _choose_layouts([family for family in pending if not family.held], holders, open_sizes)
    if not layouts:
        return open_sizes and any(map(deduce_rank, pending))
    # Lowering one list may tell the shape of another's elements, so those of which least is known come last.
    first = [f for f in layouts if f in holders] or [f for f in layouts if None not in written_shapes(f)] or layouts
    lower_families({family: layouts[family] for family in first}, holders)
    return len(first) < len(pending)


def _choose_layouts(families: Sequence[Family], holders: Holders, open_sizes: bool) -> dict[Family, Layout]:
    layouts = {}
    for family in families:
        try:
            holders.require_known_uses(family)
            layout = choose_layout(family, open_sizes)
            if len(layout.types) > 1 and any(holder.named(*ON_LISTS) for holder in holders.get(family, ())):
                raise Unsupported("lists of lists are added up, as in a second derivative through nested loops")
            layouts[family] = layout
        except Unsupported as reason:
            for op in family.named(*LIST_OPS) if open_sizes else ():
                op.attrs[REFUSED] = [reason.cause, reason.fix]
    return layouts
