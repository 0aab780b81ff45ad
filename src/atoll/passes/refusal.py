"""The message for a model that cannot be converted: each cause once, with its nodes and its fix."""

from __future__ import annotations

from collections.abc import Mapping

from atoll.dialects import tf
from atoll.ir import Diagnostic, Op, Refusal, Undecided, Unsupported, Value
from atoll.ir.diagnostics import OUTSIDE
from atoll.ops.strings import AT_RUN_TIME
from atoll.ops.table import TABLE

_NODES_SHOWN = 3
_FIX_SHAPES = "Give the inputs' shapes with --input-shape NAME=1,-1,3, or make that operand a constant."
_DEFINE_IT = "Define it in a module of your own (docs/extending.md), and pass --plugin."


def refuse(failures: Mapping[Op, Undecided | Unsupported], *, every: bool = False) -> None:
    """Raises a `Refusal` if there is any failure. Unless `every`, it leaves out those that may follow from another."""
    if not failures:
        return
    causes = {op: _explain(op, failures[op]) for op in (failures if every else _independent(failures))}
    groups: dict[tuple[str, str], dict[str, dict[str, None]]] = {}
    for op, reason in causes.items():
        groups.setdefault(reason, {}).setdefault(op.name.removeprefix("tf."), {})[str(op.loc)] = None
    count = sum(len(nodes) for kinds in groups.values() for nodes in kinds.values())
    lines = [f"{count} node{'s' * (count > 1)} cannot be converted."]
    for (cause, fix), kinds in groups.items():
        lines += [f"  {kind} at {_some(list(nodes))}" for kind, nodes in kinds.items()]
        lines.append(f"    Cause: {cause}.")
        lines += [f"    Fix: {fix}"] if fix else []
    diagnostics = (Diagnostic(op.loc, f"'{op.name}' op: {cause}") for op, (cause, _) in causes.items())
    raise Refusal(*diagnostics, summary="\n".join(lines))


def _independent(failures: Mapping[Op, Undecided | Unsupported]) -> list[Op]:
    """An unknown op, or one on strings, is a cause of its own. Any other may come from the shapes that one hides."""
    *_, module = next(iter(failures)).ancestors()
    tainted: set[Op] = set()
    kept = []
    for op in module.walk():
        follows = any(_source(operand) in tainted for operand in op.operands)
        if op in failures and (not follows or _is_unknown(op) or failures[op].args == AT_RUN_TIME[:1]):
            kept.append(op)
        if follows or op in failures:
            tainted.add(op)
            tainted.update(each for each in op.ancestors() if not each.spec.isolated)
    return kept or list(failures)


def _source(value: Value) -> Op | None:
    return value.op or value.block.owner


def _is_unknown(op: Op) -> bool:
    return op.name not in TABLE and not op.regions and not op.name.startswith("stablehlo.")


def _explain(op: Op, reason: Undecided | Unsupported) -> tuple[str, str]:
    if not _is_unknown(op):
        return (str(reason), _FIX_SHAPES) if isinstance(reason, Undecided) else (reason.cause, reason.fix)
    if op.name in ("tf.Placeholder", "tf.PlaceholderV2"):
        return "the outputs depend on this placeholder, which is no input", "Name it in --inputs."
    if tf.STUB in op.attrs:
        return "the model holds only a stub that is marked with this name, and computes nothing", _DEFINE_IT
    if not op.spec.registered:
        return f"this is a custom op{_nearest(op)}", _DEFINE_IT
    for words, cause in (
        (("Example",), "stock ops cannot parse serialised Examples"),
        (("Save", "Restore"), "stock ops cannot write or read a checkpoint"),
        (("Jpeg", "Png", "Gif", "Bmp", "DecodeImage", "Wav"), "stock ops cannot decode or encode files"),
        (("PyFunc",), "it calls Python, which a converted model cannot"),
        (("Dataset", "Iterator", "Queue", "Reader"), "stock ops cannot read datasets or queues"),
    ):
        if any(word in op.name for word in words):
            return cause, OUTSIDE
    if any(value.dtype.kind == "string" for value in (*op.operands, *op.results)):
        return "stock ops cannot process strings", OUTSIDE
    return "atoll has no lowering of this op to stock ops", OUTSIDE


def _nearest(op: Op) -> str:
    import difflib

    near = difflib.get_close_matches(op.name, TABLE, n=1, cutoff=0.85)
    return f", or a misspelt {near[0].removeprefix('tf.')}" if near else ""


def _some(nodes: list[str]) -> str:
    more = len(nodes) - _NODES_SHOWN
    return ", ".join(nodes[:_NODES_SHOWN]) + (f" and {more} more" if more > 0 else "")
