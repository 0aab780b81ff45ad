"""How the runtime cuts a subgraph into parts, which are by turns for the accelerator and for the CPU."""

from __future__ import annotations

from atoll.dialects import tfl
from atoll.ir import Block, Effect, Op

from .support import obstacle


class Partitions:
    """Works out a block's parts when it is first asked, so its ops have to stay as they are."""

    def __init__(self) -> None:
        self._blocks: dict[Block, dict[Op, int]] = {}

    def together(self, op: Op, other: Op | None) -> bool:
        """Whether both are in one part for the accelerator."""
        assert op.parent is not None
        if op.parent not in self._blocks:
            self._blocks[op.parent] = _parts_for_gpu(op.parent)
        parts = self._blocks[op.parent]
        return op in parts and other in parts and parts[op] == parts[other]


def _parts_for_gpu(block: Block) -> dict[Op, int]:
    """Each op joins the first part of its kind in which its operands are ready. Those for the accelerator are odd."""
    parts: dict[Op | None, int] = {}
    first = last_effect = 0
    for op in block.ops:
        if tfl.builtin(op.name) and not any(map(tfl.is_constant, op.results)):
            is_taken, is_ordered = obstacle(op) is None, bool(op.regions) or op.effect is not Effect.NONE
            first = first if parts else int(is_taken)
            ready = max(first, last_effect * is_ordered, *[parts.get(x.op, 0) for x in op.operands])
            parts[op] = ready + (ready % 2 != is_taken)
            last_effect = parts[op] if is_ordered else last_effect
    return {op: part for op, part in parts.items() if op and part % 2}
