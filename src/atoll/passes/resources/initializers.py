"""A model's initialisers run at conversion time. They leave first values, and the contents of tables."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from atoll.analysis.handles import Handles, Resource, is_reader
from atoll.dialects import func, resources, tf_saved_model
from atoll.ir import Op, module_pass
from atoll.ir.types import as_array
from atoll.runtime.interpreter import Interpreter

from .tables import fill_at_start


@module_pass("tf-saved-model-run-initializers")
def run_initializers(module: Op) -> None:
    """Runs the initialisers, and keeps what they leave as constants."""
    functions = tf_saved_model.initializers(module)
    if functions:
        handles = Handles(module)
        used = _keep_needed_work(functions, handles)
        state = Interpreter(module).state
        for variable in tf_saved_model.global_tensors(module):
            if variable in state and (value := state[variable][0]) is not None:
                variable.attrs["value"] = value
        tables = {name: op for handle, name in handles.sources.items() if (op := handle.made_by(*resources.TABLES))}
        tf_saved_model.drop_initializers(module)
        for name, op in tables.items():
            if name in used and name in state:
                fill_at_start(module, op, state[name].unused_keys, *state[name].export())
    unset = [variable for variable in tf_saved_model.global_tensors(module) if "value" not in variable.attrs]
    if unset:
        _give_first_values(unset, module)


def _keep_needed_work(initializers: list[Op], handles: Handles) -> set[Resource]:
    """Erases the work that no signature depends on, and returns the resources that signatures use."""
    touched: dict[Op, list[Resource]] = defaultdict(list)
    changed: dict[Op, list[Resource]] = defaultdict(list)
    used: set[Resource] = set()
    for op, resource in handles.accesses():
        *_, step, function, _ = op, *op.ancestors()
        if function not in initializers:
            used.add(resource)
            continue
        touched[step].append(resource)
        if not is_reader(op):
            changed[step].append(resource)
    needed = used.copy()
    for function in reversed(initializers):
        func.drop_returns(function, range(len(function.body.yielded)))
        for step in reversed(function.body.ops[:-1]):
            if any(result.uses for result in step.results) or not needed.isdisjoint(changed[step]):
                needed.update(touched[step])
            else:
                step.erase()
    return used


def _give_first_values(variables: list[Op], module: Op) -> None:
    """TensorFlow fails on a read before the first write. So any value will do, if some signature starts by writing."""
    handles = Handles(module)
    positions = {op: position for position, op in enumerate(module.walk())}
    for variable in variables:
        users = sorted(handles.users[variable], key=positions.__getitem__)
        firsts = {list(op.ancestors())[-2]: op for op in reversed(users)}.values()
        is_set = any(op.name == resources.ASSIGN for op in firsts)
        if users and (not is_set or any(op.name == resources.IS_INITIALIZED for op in users)):
            raise users[0].error(
                f"uses the variable '{variable['sym_name']}', which neither a checkpoint nor an init op sets; "
                "convert a SavedModel that has its value, or a frozen graph"
            )
        dtype, shape, _ = variable["type"]
        blank = as_array(b"" if dtype.kind == "string" else 0, dtype)
        variable.attrs["value"] = np.broadcast_to(blank, [dim or 0 for dim in shape or ()])
