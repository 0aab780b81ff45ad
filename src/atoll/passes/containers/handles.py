"""What TensorArrays and stacks have in common: each becomes a local variable that holds a list."""

from __future__ import annotations

from collections.abc import Collection

from atoll.analysis import dataflow
from atoll.dialects import control
from atoll.dialects.resources import ASSIGN, LOCAL_VARIABLE, READ
from atoll.ir import Op, Type, Value
from atoll.ir.types import RESOURCE
from atoll.ops import Builder

from .families import LIST, Families, Family, privatize_callees

HANDLE = Type(RESOURCE.holding(LIST), ())


def new_variable(b: Builder, content: Value) -> Value:
    variable = b.create(LOCAL_VARIABLE, (), [HANDLE]).result
    store(b, variable, content)
    return variable


def load(b: Builder, variable: Value) -> Value:
    return b.create(READ, [variable], [LIST]).result


def store(b: Builder, variable: Value, content: Value) -> None:
    b.create(ASSIGN, [variable, content])


def trace_handles(module: Op, creator: str, suffix: str) -> Families:
    """The families of a module in which no handle that a `creator` op makes comes back from a function unchanged."""
    families = Families(module)
    privatize_callees(families, families.made_by(creator), suffix)
    for call in module.walk(*dataflow.CALLERS):
        for result in call.results:
            if result in families and families[result].named(creator):
                _forward_result(call, result, families)
    return Families(module)


def _forward_result(call: Op, result: Value, families: Families) -> None:
    bodies = dataflow.blocks(call, families.symbols)[dataflow.is_loop(call) :]
    returned = [body.yielded[result.index] for body in bodies if body.first]
    positions = {value.index if value.op is None else None for value in returned}
    position = positions.pop() if len(positions) == 1 else None
    if position is not None and (position == result.index or not dataflow.is_loop(call)):
        result.replace_with(dataflow.arguments(call)[position])


def check_handles(family: Family, makers: Collection[str], users: Collection[str], noun: str) -> None:
    """Raises an error unless each use of the family's handles is known to be of one and the same container."""
    for op in family.carriers:
        if op.name in (*control.BRANCHES, *control.LOOPS):
            raise op.error(f"passes on the handle of a {noun}, which its regions have to use directly")
    for op in family.ops:
        if op.name not in (*makers, *users):
            raise op.error(
                f"takes the handle of a {noun}, which then cannot be followed. The gradient of nested TensorFlow 1"
                " loops does so: export the model after tf.compat.v1.enable_control_flow_v2()."
            )
        if op.name in users and (family.is_exposed or len(family.named(*makers)) > 1):
            raise op.error(f"uses a {noun} that is known only at run time")
