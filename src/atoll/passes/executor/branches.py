"""TensorFlow 1 conditionals. The guarded nodes of a graph without cycles move into tf.IfRegion and tf.CaseRegion."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from itertools import chain

import numpy as np

from atoll.dialects import control, tf
from atoll.dialects import tf_executor as executor
from atoll.ir import Block, Builder, Op, ShapeAttr, Type, Value
from atoll.ir.types import VARIANT

from .clusters import clusters
from .guards import Choice, Guard, Guards, Step

_OPTIONAL = Type(VARIANT, ())


def replace_graph(graph: Op, in_loop: bool) -> None:
    """Replaces a graph that has no cycles with plain ops."""
    guards, block = _guards(graph, in_loop), Block()
    forwarded = guards.aliases.copy()
    for island in (*guards.constants, *(step.node for step in guards.steps if not step.options)):
        forwarded.update(zip(island.results, island.body.yielded, strict=False))
    for island in guards.constants:
        _move_ops(island, block)
    _emit(guards.steps, block, {})
    for step in guards.steps:
        forwarded.update(zip(step.node.results, step.results, strict=False))
    _forward(graph, forwarded)
    results = executor.data(graph.body.yielded)
    assert graph.parent is not None
    _export_hidden_values(block)
    for op in block.ops:
        graph.parent.insert(op, before=graph)
    graph.replace_with(results)


def _guards(graph: Op, in_loop: bool) -> Guards:
    """A loop that runs has all its values. Gradients lean on that: in a loop they switch on what is decided outside."""
    guards, fetched = Guards(graph, {}), executor.data(graph.body.yielded)
    if in_loop and (assumed := guards.of(fetched)):
        guards = Guards(graph, assumed)
    for value in fetched:
        if value.op and guards.of([value]) != {}:
            raise value.op.error("is computed in one branch only, but is needed after it; ask for the Merge")
    return guards


def _move_ops(island: Op, block: Block) -> None:
    for op in island.body.ops[:-1]:
        block.insert(op)


def _forward(graph: Op, forwarded: dict[Value, Value]) -> None:
    """Replaces the graph's own values, which the moved ops still use. Each leads to an earlier one, or to a new one."""
    for node in graph.body.ops:
        for result in node.results:
            if result in forwarded:
                forwarded[result] = forwarded.get(forwarded[result], forwarded[result])
                result.replace_with(forwarded[result])


def _emit(steps: Sequence[Step], block: Block, known: Guard) -> None:
    """Builds the steps at the end of a block that runs under the guard `known`."""
    choices = {step: _next_choice(step, known) for step in steps}
    closing = {step for step, choice in choices.items() if choice is not None and choice not in step.guard}
    for run in clusters(choices, closing):
        if (choice := choices[run[0]]) is not None:
            _emit_branch_op(run, choice, block, known)
        elif run[0].options:
            _emit_decided_merge(run[0], block)
        else:
            _move_ops(run[0].node, block)


def _next_choice(step: Step, known: Guard) -> Choice | None:
    """The outermost choice still open that decides whether a step runs, or else which input a Merge takes."""
    guards = [option.guard for option in step.options]
    shared = (choice for guard in guards[:1] for choice in guard if all(choice in other for other in guards))
    deciding = (choice for choice in shared if any(other[choice] != guards[0][choice] for other in guards))
    return next((choice for choice in chain(step.guard, deciding) if choice not in known), None)


def _emit_branch_op(run: Sequence[Step], choice: Choice, block: Block, known: Guard) -> None:
    merges = [step for step in run if choice not in step.guard]
    loc, regions = (merges or run)[0].node.loc, [Block() for _ in range(choice.branches)]
    op = block.insert(Op(choice.op, [choice.selector], (), {"is_stateless": False}, regions, loc))
    for branch, region in enumerate(regions):
        narrowed = [_narrow(merge, choice, branch) for merge in merges]
        _emit(
            [*(step for step in run if step.guard.get(choice) == branch), *narrowed], region, known | {choice: branch}
        )
        region.insert(Op(control.YIELD, [value for step in narrowed for value in step.results], loc=loc))
    for merge in merges:
        merge.results = [op.add_result(result.type) for result in _used_results(merge.node)]


def _narrow(merge: Step, choice: Choice, branch: int) -> Step:
    """A Merge, with the inputs that one branch leaves it."""
    options = [option for option in merge.options if option.guard[choice] == branch]
    if not options:
        raise merge.node.error("has no input for one side of a Switch, so it joins no whole conditional")
    return dataclasses.replace(merge, options=options, results=[])


def _emit_decided_merge(merge: Step, block: Block) -> None:
    option, *others = merge.options
    if others:
        raise merge.node.error("can get several inputs at once, and TensorFlow would take whichever comes first")
    merge.results = [option.value]
    if len(_used_results(merge.node)) > 1:
        merge.results.append(tf.constant(Builder(block, merge.node.loc), np.array(option.position, np.int32)))


def _used_results(merge: Op) -> list[Value]:
    """The value, and the index of the input only if something asks for it."""
    return merge.results[: 2 if merge.results[1].uses else 1]


def _export_hidden_values(block: Block) -> None:
    """Hands a value from one branch op to a later one of the same choice, as an optional that the other side lacks."""
    exported: dict[Value, Value] = {}
    for user in block.walk():
        for index, value in enumerate(user.operands):
            if not block.contains(value.block) or value.block.contains(user.parent):
                continue
            if value not in exported:
                wrap = Builder(value.block.terminator).create("tf.OptionalFromValue", [value], [_OPTIONAL])
                exported[value] = wrap.result
            while not exported[value].block.contains(user.parent):
                exported[value] = _yield_optional(exported[value])
            attrs = {"output_shapes": [ShapeAttr(value.type.shape)]}
            unwrap = Builder(user).create("tf.OptionalGetValue", [exported[value]], [value.type], attrs)
            user.set_operand(index, unwrap.result)


def _yield_optional(optional: Value) -> Value:
    op = optional.block.owner
    assert op is not None
    values = [
        optional
        if region is optional.block
        else Builder(region.terminator).create("tf.OptionalNone", (), [_OPTIONAL]).result
        for region in op.regions
    ]
    return control.add_branch_result(op, values)
