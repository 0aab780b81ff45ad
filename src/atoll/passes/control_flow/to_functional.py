"""Control flow with regions becomes control flow that names functions."""

from __future__ import annotations

from atoll.dialects import control, func
from atoll.ir import Builder, Op, module_pass

from .outline import outline, sink_constants


@module_pass("tf-region-control-flow-to-functional")
def regions_to_functional(module: Op) -> None:
    """Turns tf.IfRegion, tf.CaseRegion and tf.WhileRegion into tf.If, tf.Case and tf.While."""
    symbols = func.SymbolTable(module)
    for op in reversed(list(module.walk(*control.BRANCHES, control.WHILE))):
        sink_constants(op)
        captures, attrs = op.captures(), dict(op.attrs)
        types = [result.type for result in op.results]
        if op.name == control.WHILE:
            cond, body = (
                outline(symbols, op.regions[i], f"{op.name}_{role}", captures)
                for i, role in enumerate(("cond", "body"))
            )
            function = symbols[body.name]
            for arg in function.body.args[len(op.operands) :]:
                function.body.terminator.set_operands([*function.body.yielded, arg])
            attrs |= {"cond": cond, "body": body}
            types += [value.type for value in captures]
        elif op.name == control.IF:
            for region, role in zip(op.regions, ("then", "else"), strict=True):
                name = attrs.pop(f"_{role}_func_name", f"{op.name}_{role}")
                attrs[f"{role}_branch"] = outline(symbols, region, name, captures)
        else:
            attrs["branches"] = [
                outline(symbols, region, f"{op.name}_branch{i}", captures) for i, region in enumerate(op.regions)
            ]
        new = Builder(op).create(op.name.removesuffix("Region"), [*op.operands, *captures], types, attrs)
        op.replace_with(new.results[: len(op.results)])
