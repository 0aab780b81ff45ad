"""Scheduled nodes as a `tf_executor.graph`: an island for each node, but for those that steer control flow.

A reference to a TensorFlow 1 variable becomes the variable's resource. TensorFlow updates such a variable in place,
and neither Identity nor Switch copies it, so the read belongs to the node that computes with it: it stands in that
node's island.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from atoll.dialects import tf
from atoll.dialects import tf_executor as executor
from atoll.dialects.tf_executor import CONTROL, TOKEN
from atoll.ir import Block, Loc, ModelError, Op, ShapeAttr, Symbol, Type, Value
from atoll.ir.types import I32, RESOURCE, type_of

from .nodes import BACK_EDGES, Library, Node, Tensor, guessed_dtype
from .upgrades import VARIABLES, Upgrade, upgrade

_STEERING = ("Switch", "_SwitchN", "Merge", "Enter", "Exit", "LoopCond", "ControlTrigger", "NextIteration")
_STEERING_OPS = {prefix + op: op for op in _STEERING for prefix in ("", "Ref")}


def variable_type(node: Node) -> Type:
    shape = node.get("shape", ShapeAttr(None)).dims
    # The oldest op could not tell a scalar from an unknown shape.
    return Type(node.get("dtype"), None if node.op == "Variable" and not shape else shape)


class GraphBuilder:
    """Builds one graph. `bind` gives the handle of a variable; without it a variable is an op like any other."""

    def __init__(
        self,
        library: Library,
        order: Sequence[Node],
        fed: dict[Tensor, Value],
        function: str = "",
        bind: Callable[[Node], Value] | None = None,
    ) -> None:
        self.library, self.order, self.function, self.bind = library, order, function, bind
        self.block = Block()
        self.values = dict(fed)
        self.controls: dict[str, Value] = {}
        self.references: set[Value] = set()  # resources that stand for the value of their variable
        self.sources: dict[str, Op] = {}  # where each back edge comes in
        self.callees: list[str] = []
        self.shared_names: list[str] = []

    def build(self, fetches: Sequence[Tensor], targets: Sequence[str]) -> Op:
        for node in self.order:
            if node.op in _STEERING_OPS:
                self._add_steering(node)
            elif node.op in VARIABLES and self.bind:
                self._add_variable(node, self.bind(node))
            else:
                self._add_island(node)
        ends = [self.controls[name] for name in targets if name in self.controls]
        everything = ends + [self.controls[name] for name, _ in fetches if name in self.controls]
        results = [self._read(self._value(tensor), everything, Loc(tensor[0], self.function)) for tensor in fetches]
        self.block.insert(Op(executor.FETCH, results + ends))
        return Op(executor.GRAPH, (), [result.type for result in results], regions=[self.block])

    def _value(self, tensor: Tensor) -> Value:
        if (value := self.values.get(tensor)) is None:
            raise ModelError(f"the graph uses output {tensor[1]} of the node '{tensor[0]}', which has no such output")
        return value

    def _controls(self, node: Node) -> list[Value]:
        return [self.controls[name] for name in node.controls if name in self.controls]

    def _record(self, node: Node, op: Op) -> None:
        *results, self.controls[node.name] = self.block.insert(op).results
        for index, result in enumerate(results):
            self.values.setdefault((node.name, index), result)  # a feed takes its place

    def _add_variable(self, node: Node, handle: Value) -> None:
        self.values.setdefault((node.name, 0), handle)
        if node.op != "VarHandleOp":
            self.references.add(handle)

    def _add_island(self, node: Node) -> None:
        plan, loc, body = upgrade(node.op), Loc(node.name, self.function), Block()
        operands, attrs = list(map(self._value, node.inputs)), self._attrs(node, plan)
        forwarded = None
        if self.references and not self.references.isdisjoint(operands):
            if plan.op == "Identity":
                forwarded = operands[0]
            else:
                for index, operand in enumerate(operands):
                    if operand in self.references and index not in plan.references:
                        operands[index] = body.insert(_read_op(operand, loc)).results[0]
        if plan.gives_reference:
            forwarded = operands[0]
        name = plan.op
        if name in self.library.protos and tf.op_def(name) is None:
            name, attrs["f"] = "LegacyCall", Symbol(name)
            self.callees.append(node.op)
        if forwarded is None:
            results = body.insert(Op(f"tf.{name}", operands, self._types(node, plan, attrs), attrs, (), loc)).results
        else:
            if plan.references:
                body.insert(Op(f"tf.{name}", operands, (), attrs, (), loc))
            results = [forwarded]
        island = executor.island(body, results, self._controls(node) if node.controls else (), loc)
        if forwarded is not None:
            self.references.add(island.results[0])
        self._record(node, island)

    def _attrs(self, node: Node, plan: Upgrade) -> dict[str, Any]:
        attrs = {key: node.get(key) for key in sorted(node.attr) if key not in plan.dropped}
        if plan.arity not in (None, len(node.inputs)):
            raise node.error(f"has {len(node.inputs)} inputs, and should have {plan.arity}")
        if plan.required and (missing := plan.required - attrs.keys()):
            raise node.error(f"lacks the attribute '{min(missing)}'")
        for value in attrs.values():
            if type(value) is Symbol:
                self.callees.append(value.name)
            elif type(value) is list and value and type(value[0]) is Symbol:
                self.callees += [symbol.name for symbol in value]
        if node.device:
            attrs["device"] = node.device
        if plan.is_shared:
            if self.bind:  # in a session, a table without a name lives as long as its node
                attrs["shared_name"] = shared_name(node)
            self.shared_names.append(attrs.get("shared_name", ""))
        return attrs | plan.added if plan.added else attrs

    def _types(self, node: Node, plan: Upgrade, attrs: dict[str, Any]) -> list[Type]:
        if node.op == "Const" and isinstance(attrs.get("value"), np.ndarray):
            return [type_of(attrs["value"])]
        if node.op == "VarHandleOp":
            return [Type(RESOURCE.holding(variable_type(node)), ())]
        if plan.is_shared and plan.op != node.op:
            return [Type(RESOURCE, ())]
        if (dtypes := self.library.result_dtypes(node)) is None:
            dtypes = [guessed_dtype(node)] * self._outputs_used.get(node.name, 1)
        return list(map(Type, dtypes))

    @functools.cached_property
    def _outputs_used(self) -> dict[str, int]:
        return {name: index + 1 for name, index in sorted(tensor for node in self.order for tensor in node.inputs)}

    def _add_steering(self, node: Node) -> None:
        kind, loc = _STEERING_OPS[node.op], Loc(node.name, self.function)
        attrs, controls = self._attrs(node, upgrade(kind)), self._controls(node)
        operands = [self.values.get(tensor) if kind == "Merge" else self._value(tensor) for tensor in node.inputs]
        passes_reference = node.op != kind or "Switch" in kind or attrs.get("is_constant", False)
        for index, operand in enumerate(operands):
            if operand and (not passes_reference or (index and "Switch" in kind)):
                operands[index] = self._read(operand, controls, loc)
        known = [operand for operand in operands if operand]
        if kind == "ControlTrigger":
            self._record(node, Op(executor.CONTROL_TRIGGER, controls, [CONTROL], attrs, (), loc))
            return
        if not known:
            raise node.error("has no input from outside its loop")
        is_reference = known[0] in self.references
        type = known[0].type if known[0].dtype.kind == "resource" else Type(known[0].dtype)
        if kind == "NextIteration":
            given, token, _ = self._source(node.name, type).results
            if known[0].type != given.type:  # a constant or an input, whose shape is known
                known = [self._island_of(Op("tf.Identity", known, [given.type], loc=loc), ())]
            self.block.insert(Op(executor.SINK, [token, *known, *controls], (), attrs, (), loc))
            return
        inputs = [value or self._back_edge(tensor, type) for value, tensor in zip(operands, node.inputs, strict=True)]
        types = [type] * (node.get("num_outs", 0) if kind == "_SwitchN" else 2 if kind == "Switch" else 1)
        if kind == "_SwitchN":
            attrs["num_outs"] = len(types)
        extra = [Type(I32, ())] if kind == "Merge" else []
        op = Op(f"tf_executor.{kind}", inputs + controls, [*types, *extra, CONTROL], attrs, (), loc)
        if is_reference:
            self.references.update(op.results[: len(types)])
        self._record(node, op)

    def _back_edge(self, tensor: Tensor, type: Type) -> Value:
        return self._source(tensor[0], type).results[0] if tensor[0] in self._back_edges else self._value(tensor)

    @functools.cached_property
    def _back_edges(self) -> set[str]:
        return {node.name for node in self.order if node.op in BACK_EDGES}

    def _source(self, name: str, type: Type) -> Op:
        if name not in self.sources:
            source = Op(executor.SOURCE, (), [type, TOKEN, CONTROL], loc=Loc(name, self.function))
            self.sources[name] = self.block.insert(source)
            self.values[name, 0], _, self.controls[name] = source.results
        return self.sources[name]

    def _read(self, value: Value, controls: Sequence[Value], loc: Loc) -> Value:
        """The value itself, or what its variable holds once `controls` have run."""
        return self._island_of(_read_op(value, loc), controls) if value in self.references else value

    def _island_of(self, op: Op, controls: Sequence[Value]) -> Value:
        body = Block()
        return self.block.insert(executor.island(body, body.insert(op).results, controls, op.loc)).results[0]


def shared_name(node: Node) -> str:
    return str(node.get("shared_name") or node.name)


def identity(node: Node) -> tuple[str, str]:
    """What tells one variable or table of a session from another."""
    return node.get("container", ""), shared_name(node)


def _read_op(handle: Value, loc: Loc) -> Op:
    return Op("tf.ReadVariableOp", [handle], [Type(handle.dtype.subtypes[0].dtype)], loc=loc)
