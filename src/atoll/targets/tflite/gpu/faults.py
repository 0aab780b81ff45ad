"""What the GPU accelerator would get wrong in a finished module, and the last resort against it."""

from __future__ import annotations

from collections.abc import Iterator

from atoll.dialects import quant, tfl
from atoll.formats.tflite.undelegated import UNDELEGATED
from atoll.ir import UNIT, Op
from atoll.ir.types import I16

from ..quirks import gpu, gpu_seams
from ..subgraphs import dynamic_ops
from .support import obstacle


def sized_late(module: Op) -> Iterator[Op]:
    """The ops whose results get their shapes only as they run. The accelerator compiles no file that has one."""
    yield from dynamic_ops(module)
    yield from (op for op in module.walk("tfl.read_variable") if not op.result.type.shape)
    for op in module.walk("tfl.slice", "tfl.topk_v2"):
        if not op.operands[0].type.is_static and (op.name == "tfl.topk_v2" or not op.result.type.is_static):
            yield op


def faults(module: Op) -> dict[Op, str]:
    """How the accelerator may get the builtins wrong that it takes."""
    seams, found = gpu_seams.quirks(module), {}
    for op in (op for op in module.walk() if tfl.builtin(op.name)):
        if (quirk := seams.of(op)) or ((quirk := gpu.QUIRKS.of(op)) and not obstacle(op)):
            found[op] = quirk.fault
        if _is_int16(op) and not obstacle(op):
            found[op] = "it takes 16-bit numbers for plain integers"
    return found


def keep_faults_from_gpu(module: Op) -> None:
    """For what has no workaround: no version, for one, makes the accelerator decline a 16-bit sum or product."""
    compiles = not any(sized_late(module))  # a file that does not is safe, and keeps XNNPACK
    for op in faults(module):
        if op.owner is not None and (compiles or _is_int16(op)):
            op.owner.attrs[UNDELEGATED] = UNIT


def _is_int16(op: Op) -> bool:
    return any(quant.uniform(y.dtype) is not None and quant.storage(y.dtype) is I16 for y in op.results)
