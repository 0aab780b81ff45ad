"""Rewrites `tf` ops into `tf` ops until a kernel takes each of them, and refuses the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from atoll.dialects import control, func, tf
from atoll.ir import DType, Op, Rules, Undecided, Unsupported, UsageError, Value, module_pass, rewrite
from atoll.ir import types as t
from atoll.ir.rewrite import ANY_OP, Failures
from atoll.ops import Builder, decompose, shapes
from atoll.ops.elementwise import ELEMENTWISE
from atoll.ops.nn.complex_numbers import TO_REAL
from atoll.passes.refusal import refuse
from atoll.passes.shapes import algebra
from atoll.passes.shapes.fold import EXPANDING, FOLDING

from . import delegation, doubles, forms, integers, micro, ranks, suppression
from .kernels import ANY_RANK, LITERT, Kernel

_STRUCTURE = ("tf.Const", "tf.Complex", control.IF, control.WHILE, control.YIELD)
_HALVES = (t.F16, t.BF16)
# The types that hold every value of another. Integers wrap on the way back, as they would have on the way.
_WIDER = {
    **dict.fromkeys(_HALVES, (t.F32,)),
    **dict.fromkeys((t.BOOL, t.I8, t.U8, t.I16, t.U16), (t.I32, t.I64)),
    t.U32: (t.I64,),
}
_EIGHT_BYTES = (t.F64, t.U64)
# The rest of algebra would join again what is taken apart here.
_TIDYING = (
    algebra.cast_to_same_type, algebra.same_shape, algebra.reshape_of_reshape, algebra.constant_shape,
    algebra.empty_parts,
)  # fmt: skip
_RULES = Rules(
    [
        *(FOLDING + EXPANDING).entries,
        *((name, rule) for name, rule in algebra.RULES.entries if rule in _TIDYING),
        *(forms.RULES + integers.RULES + doubles.RULES + TO_REAL).entries,
    ]
)


class Runtime(NamedTuple):
    title: str
    kernels: Mapping[str, Kernel]
    rules: Rules


RUNTIMES = {
    "litert": Runtime("LiteRT", LITERT, delegation.RULES + suppression.RULES),
    "micro": Runtime("TFLite Micro", micro.KERNELS, micro.RULES),
}


@module_pass("tfl-prepare-tf")
def legalize(module: Op, *, runtime: str = "litert") -> None:
    """Says each tf op in the types, ranks and forms that LiteRT's kernels take."""
    if runtime not in RUNTIMES:
        raise UsageError(f"'{runtime}' is no runtime. Choose one of: {', '.join(RUNTIMES)}.")
    fitter = _Fitter(RUNTIMES[runtime])
    rules = _RULES + RUNTIMES[runtime].rules + Rules([(ANY_OP, fitter.fit)])
    for function in func.functions(module):
        integers.forget_quantized_types(function)
        rewrite(function, rules, Builder())
        if any(function.walk("tf.Complex")):  # until now, its users could reach through it for the parts
            failures = rewrite(function, forms.COMPLEX_AS_PAIRS + rules, Builder())
            fitter.failures |= {op: reason for op, reason in failures.items() if op.name == "tf.Complex"}
    refuse({op: reason for op, reason in fitter.failures.items() if op.parent is not None})


class _Fitter:
    """The last rule that an op meets."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.failures: Failures = {}

    def fit(self, b: Builder, op: Op) -> Value | Sequence[Value] | None:
        if op.name in _STRUCTURE or op.name.startswith(("tfl.", "func.")):
            return None
        kernel = self.runtime.kernels.get(op.name)
        try:
            try:
                return _without_kernel(b, op) if kernel is None else _adapt(b, op, kernel)
            except (Undecided, Unsupported):
                if (values := decompose(b, op)) is None:
                    raise
                return values
        except (Undecided, Unsupported) as reason:
            if isinstance(reason, Unsupported):
                reason = Unsupported(reason.cause.replace("the runtime", self.runtime.title), reason.fix)
            self.failures[op] = reason
            return None


def _without_kernel(b: Builder, op: Op) -> list[Value]:
    """Half precision would lose more at each step of a decomposition than in the one op."""
    if op.regions or tf.op_def(op.name[3:]) is None or not any(value.dtype in _HALVES for value in op.operands):
        raise Unsupported("the runtime has no kernel for it")
    return _remake(b, op, [b.cast(value, t.F32) if value.dtype in _HALVES else value for value in op.operands])


def _adapt(b: Builder, op: Op, kernel: Kernel) -> Value | Sequence[Value] | None:
    """What has to stand for an op so that its kernel comes closer to taking it. None: it does."""
    data = op.operands[kernel.data]
    if data and data[0].dtype not in kernel.dtypes:
        return _in_other_type(b, op, kernel, data[0].dtype)
    if len(data) < len(op.operands) and (operands := _with_plain_indices(b, op, kernel)) != op.operands:
        return _remake(b, op, operands)
    for attr, choices in kernel.outputs.items():
        if op[attr] not in choices:
            return _remake(b, op, op.operands, **{attr: choices[0]})
    if kernel.max_rank != ANY_RANK and not _is_rank_taken(op, kernel):
        return ranks.lowered(b, op, kernel.max_rank)
    if kernel.takes is not None and not kernel.takes(op):
        raise Unsupported("the runtime has no kernel for these attributes, types or shapes")
    return None


def _is_rank_taken(op: Op, kernel: Kernel) -> bool:
    if max(len(value.type.shape or ()) for value in (*op.operands, *op.results)) <= kernel.max_rank:
        return True
    return op.name in ELEMENTWISE and len({value.shape for value in op.operands}) == 1


def _with_plain_indices(b: Builder, op: Op, kernel: Kernel) -> list[Value]:
    data = range(len(op.operands))[kernel.data]
    taken = (t.I32, t.I64) if kernel.wide_indices else (t.I32,)
    return [
        _as_int32(b, op, value) if index not in data and value.dtype.is_integer and value.dtype not in taken else value
        for index, value in enumerate(op.operands)
    ]


def _as_int32(b: Builder, op: Op, value: Value) -> Value:
    """A constant such as the end of a slice may be the largest int64, and OneHot takes an index that is far off."""
    if value.constant is not None and value.dtype is t.I64:
        return b.const(value.constant.clip(-(2**31), 2**31 - 1), t.I32)
    if op.name == "tf.OneHot" and value.dtype is t.I64:
        value = b.Minimum(b.Maximum(value, -1), 2**31 - 1)
    return b.cast(value, t.I32)


def _in_other_type(b: Builder, op: Op, kernel: Kernel, dtype: DType) -> list[Value]:
    operands, data = op.operands.copy(), op.operands[kernel.data]
    is_exact_in_float = kernel.moves and dtype.numpy.itemsize <= 2
    choices = () if op.name == "tf.Cast" else (*_WIDER.get(dtype, ()), *[t.F32] * is_exact_in_float)
    if wider := next((wider for wider in choices if wider in kernel.dtypes), None):
        operands[kernel.data] = [b.cast(value, wider) for value in data]
        return _remake(b, op, operands)
    if dtype in _EIGHT_BYTES and t.I64 in kernel.dtypes and (kernel.moves or integers.is_sign_blind(op, dtype)):
        operands[kernel.data] = [b.Bitcast(value, type=t.I64) for value in data]
        return [b.Bitcast(v, type=dtype) if v.dtype is t.I64 else v for v in _like(b, op, operands)]
    if dtype is t.I32 and kernel.moves and t.F32 in kernel.dtypes:
        return _in_halves(b, op, kernel)
    if dtype is t.STRING and kernel.moves and len(data) == 1 and op.name != "tf.PadV2":
        operands[kernel.data] = [b.reshape(b.arange(shapes.size(data[0])), data[0].shape)]
        return [b.GatherV2(b.Reshape(data[0], [-1]), positions, 0) for positions in _like(b, op, operands)]
    narrow = {t.F64: "float32", t.C128: "complex64"}.get(dtype)
    raise Unsupported(
        f"the runtime has no {dtype.label} kernel for it", f"Compute this step in {narrow}." if narrow else ""
    )


def _in_halves(b: Builder, op: Op, kernel: Kernel) -> list[Value]:
    """Moves int32s as two float32s each, which hold their upper and lower digits exactly."""
    operands, data, moved = op.operands.copy(), op.operands[kernel.data], []
    uppers = [value / 2**16 for value in data]
    for halves in (uppers, [value - upper * 2**16 for value, upper in zip(data, uppers, strict=True)]):
        operands[kernel.data] = [b.cast(half, t.F32) for half in halves]
        moved.append(_remake(b, op, operands))
    return [upper * 2**16 + lower for upper, lower in zip(*moved, strict=True)]


def _remake(b: Builder, op: Op, operands: Sequence[Value], **attrs: Any) -> list[Value]:
    """The op on operands of other types, with its results cast back to their own."""
    values = _like(b, op, operands, **attrs)
    return [b.cast(value, result.dtype) for value, result in zip(values, op.results, strict=True)]


def _like(b: Builder, op: Op, operands: Sequence[Value], **attrs: Any) -> list[Value]:
    """The op on other operands, whose types its results follow."""
    entry = tf.op_def(op.name[3:])
    assert entry is not None
    follow = {attr for arg in entry.inputs for attr in (arg.type_attr, arg.number_attr, arg.type_list_attr)}
    own = {key: op[key] for key in (*entry.derived, *op.attrs) if key not in follow}
    return b.op(entry.name, *operands, **own | attrs)
