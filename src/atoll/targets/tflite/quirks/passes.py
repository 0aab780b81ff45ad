"""The passes that apply the rows on builtins."""

from __future__ import annotations

from atoll.dialects import func, tfl
from atoll.ir import Op, rewrite
from atoll.ops.builder import TrustingBuilder

from ..select import select_each
from . import gpu, gpu_seams, lifting, xnnpack


def avoid_gpu_faults(module: Op) -> None:
    """Runs before quantisation, whose ops keep the shapes that it leaves."""
    for function in func.functions(module):
        rewrite(function, gpu.QUIRKS.rules() + lifting.RULES, TrustingBuilder())


def avoid_quantized_gpu_faults(module: Op) -> None:
    for function in func.functions(module):
        rewrite(function, gpu.rules_after_quantization(), TrustingBuilder())


def avoid_gpu_faults_at_seams(module: Op) -> None:
    """A workaround that goes by way of the CPU makes new seams."""
    while (quirks := gpu_seams.quirks(module)).occur_in(module):
        for function in func.functions(module):
            rewrite(function, quirks.rules(), TrustingBuilder())


def avoid_xnnpack_faults(module: Op) -> None:
    """Runs after quantisation, on what is still float."""
    names = [name for row in xnnpack.QUIRKS.rows for name in row.ops if tfl.builtin(name)]
    for function in func.functions(module):
        if any(function.walk(*names)):
            rewrite(function, xnnpack.QUIRKS.rules(names), TrustingBuilder())
            select_each(function)


def unfuse_transposed_convolutions(module: Op) -> None:
    """The GPU declines one that has an activation. XNNPACK fuses the two by itself."""
    for op in module.walk("tfl.transpose_conv"):
        if op[tfl.ACTIVATION] != "NONE" and op.result.dtype.is_float:
            b = TrustingBuilder(op)
            linear = b.create(op.name, op.operands, [op.result.type], op.attrs | {tfl.ACTIVATION: "NONE"})
            op.replace_with([tfl.build(b, op[tfl.ACTIVATION].lower(), linear.results, op.result.type)])
