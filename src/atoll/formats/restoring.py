"""What a SavedModel's restore op puts where. Keys in a checkpoint need not be like the names of variables."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from atoll.dialects import func, tf
from atoll.ir import Array, Builder, Loc, ModelError

from .checkpoint import Checkpoint
from .dataflow import shared_name, variable_type
from .importer import Importer, Signature
from .inlining import inline_calls
from .nodes import Node, Nodes, Tensor, needed, parse_tensor
from .upgrades import VARIABLES

_ASSIGNS = ("Assign", "AssignVariableOp")
_IMPORTS = ("LookupTableImport", "LookupTableImportV2")


class Restorer:
    """Follows the restore op, and reads from the checkpoint only what is asked for."""

    def __init__(self, importer: Importer, restore_op: str, folder: Path) -> None:
        self.importer, self.folder = importer, folder
        roots = [parse_tensor(restore_op)[0]] if restore_op else []
        self.nodes: Nodes = inline_calls(
            {n: importer.nodes[n] for n in needed(importer.nodes, roots)}, importer.library
        )
        self.assignments: dict[tuple[str, str], Tensor] = {}
        self.imports: list[Node] = []
        self._constants: dict[str, Array] = {}
        for node in self.nodes.values():
            if node.op in _ASSIGNS and len(node.inputs) == 2:
                if (variable := self._origin(node.inputs[0]).node).op in VARIABLES:
                    self.assignments[variable.get("container", ""), shared_name(variable)] = node.inputs[1]
            elif node.op in _IMPORTS:
                self.imports.append(node)

    @functools.cached_property
    def checkpoint(self) -> Checkpoint:
        if not (self.folder / "variables").is_dir():
            raise ModelError(f"{self.folder} lacks the folder variables/, which holds the model's weights")
        return Checkpoint(self.folder / "variables" / "variables")

    def value(self, variable: Node) -> Array | None:
        tensor = self.assignments.get((variable.get("container", ""), shared_name(variable)))
        return None if tensor is None else self._restored(tensor, variable)

    def add_tables(self) -> None:
        """Gives each restored table that the model uses an initialiser."""
        for node in self.imports:
            table = self._origin(node.inputs[0]).node
            if shared_name(table) not in self.importer.shared_names:
                continue
            signature = Signature(self.nodes, {}, {"table": (table.name, 0)})
            function = self.importer.add_initializer("restore_op", signature)
            end = function.body.terminator
            b = Builder(end)
            b.loc = Loc(node.name)
            contents = [tf.constant(b, self._restored(tensor, table)) for tensor in node.inputs[1:]]
            b.create("tf.LookupTableImportV2", [*end.operands, *contents])
            func.drop_returns(function, [0])

    def _origin(self, tensor: Tensor) -> _Output:
        for _ in self.nodes:  # so that a cycle ends too
            if (node := self.nodes.get(tensor[0])) is None:
                break
            if node.op not in ("Identity", "IdentityN") or tensor[1] >= len(node.inputs):
                return _Output(node, tensor[1])
            tensor = node.inputs[tensor[1]]
        raise ModelError(f"the model's restore op is damaged at '{tensor[0]}'")

    def _restored(self, tensor: Tensor, owner: Node) -> Array:
        node, index = self._origin(tensor)
        if node.op == "Const":
            return self._constant(node)
        if node.op == "Reshape" and owner.op in VARIABLES and variable_type(owner).is_static:
            return self._restored(node.inputs[0], owner).reshape(variable_type(owner).shape)  # type: ignore[arg-type]
        if node.op != "RestoreV2" or len(node.inputs) != 3:
            raise ModelError(f"'{owner.name}' is restored by {node.op}, which atoll cannot follow; save the model anew")
        key, part = (self._string(source, index) for source in node.inputs[1:])
        return self.checkpoint.read(key, part, owner.name)

    def _constant(self, node: Node) -> Array:
        if node.name not in self._constants:
            if not isinstance(value := node.get("value"), np.ndarray):
                raise node.error("should be a constant of the restore op")
            self._constants[node.name] = value
        return self._constants[node.name]

    def _string(self, tensor: Tensor, index: int) -> str:
        node = self._origin(tensor).node
        strings = self._constant(node)
        if strings.dtype != object or index >= strings.size:
            raise node.error("does not name every restored tensor")
        return str(strings.flat[index].decode(errors="surrogateescape"))


class _Output(NamedTuple):
    node: Node
    position: int
