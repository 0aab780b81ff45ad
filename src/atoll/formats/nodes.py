"""The nodes of graphs and functions in one form, and the order in which those that are needed run."""

from __future__ import annotations

import functools
import heapq
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from atoll.dialects import tf
from atoll.ir import DType, Effect, ModelError
from atoll.ir.spec import spec_of
from atoll.ir.types import F32

from .attributes import read_attribute
from .files import listed
from .schemas import Message

Tensor: TypeAlias = tuple[str, int]  # a node, and which of its outputs
Nodes: TypeAlias = dict[str, "Node"]  # in the order of the file
PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
BACK_EDGES = ("NextIteration", "RefNextIteration")
_RESULT_TYPE_ATTRS = ("out_type", "output_type", "Tout", "dtype", "T")


@dataclass(slots=True, eq=False)
class Node:
    name: str
    op: str
    inputs: list[Tensor]
    controls: Sequence[str]
    attr: Mapping[str, Message]
    device: str = ""

    def get(self, key: str, default: Any = None) -> Any:
        """An attribute's value."""
        try:
            return read_attribute(self.attr[key]) if key in self.attr else default
        except (OverflowError, ValueError) as error:
            raise self.error(f"has a bad attribute '{key}': {error}") from None

    def error(self, complaint: str) -> ModelError:
        return ModelError(f"the node '{self.name}' ({self.op}) {complaint}")


class Function(NamedTuple):
    """A function of the library. An argument is read like the only output of a node."""

    args: dict[Tensor, DType]
    nodes: Nodes
    returns: list[Tensor]
    targets: list[str]  # the nodes that run though no result needs them


def parse_tensor(name: str) -> Tensor:
    node, colon, index = name.rpartition(":")
    return (node, int(index)) if colon and index.isdecimal() else (name, 0)


def read_nodes(protos: Iterable[Message], parse: Any = parse_tensor) -> Nodes:
    nodes: Nodes = {}
    for proto in protos:
        inputs, controls = [], []
        for source in proto.input[:]:
            if source[:1] == "^":
                controls.append(source[1:])
            else:
                inputs.append(parse(source))
        node = Node(proto.name, proto.op, inputs, controls, proto.attr, proto.device)
        if nodes.setdefault(node.name, node) is not node:
            raise node.error("has the name of another")
    return nodes


class Library:
    """The functions of a graph, each read on first use, and what is known of its ops."""

    def __init__(self, graph: Message) -> None:
        self.protos = {function.signature.name: function for function in graph.library.function}
        self._functions: dict[str, Function] = {}

    def function(self, name: str) -> Function:
        if name not in self._functions:
            if name not in self.protos:
                raise ModelError(f"the model calls the function '{name}', which its library lacks")
            self._functions[name] = self._read(self.protos[name])
        return self._functions[name]

    def result_dtypes(self, node: Node) -> list[DType] | None:
        """None for an op that nothing describes."""
        if (entry := tf.op_def(node.op)) is None:
            function = self.protos.get(node.op)
            return function and [tf.data_type(arg.type) for arg in function.signature.output_arg]
        try:
            return entry.result_dtypes({key: node.get(key) for key in _result_attrs(node.op) if key in node.attr})
        except KeyError as error:
            raise node.error(f"lacks the attribute {error}") from None

    def _read(self, proto: Message) -> Function:
        signature = proto.signature
        args = {(arg.name, 0): tf.data_type(arg.type) for arg in signature.input_arg}
        producers = {node.name: node for node in proto.node_def}
        outputs_seen: dict[str, dict[tuple[str, str], int]] = {}

        def parse(source: str) -> Tensor:
            """Inside a function, a tensor is spelled node:output:index."""
            name, _, rest = source.partition(":")
            if not rest or name not in producers:
                return name, 0
            output, _, index = rest.partition(":")
            if (start := self._first_index(producers[name], output)) is None:
                seen = outputs_seen.setdefault(name, {})
                return name, seen.setdefault((output, index), len(seen))
            return name, start + (int(index) if index.isdecimal() else 0)

        nodes = read_nodes(proto.node_def, parse)
        targets = [*sorted(proto.control_ret.values()), *(name for name, node in nodes.items() if writes(node.op))]
        returns = [parse(proto.ret.get(arg.name, "")) for arg in signature.output_arg]
        return Function(args, nodes, returns, list(dict.fromkeys(targets)))

    def _first_index(self, node: Message, output: str) -> int | None:
        """How many of a node's tensors come before those of this name."""
        if (entry := tf.op_def(node.op)) is None:
            names = [arg.name for arg in self.protos[node.op].signature.output_arg] if node.op in self.protos else []
            return names.index(output) if output in names else None
        start = 0
        for arg in entry.outputs:
            if arg.name == output:
                break
            if arg.type_list_attr:
                start += len(node.attr[arg.type_list_attr].list.type) if arg.type_list_attr in node.attr else 0
            elif arg.number_attr:
                start += node.attr[arg.number_attr].i if arg.number_attr in node.attr else 0
            else:
                start += 1
        return start


@functools.cache
def _result_attrs(op: str) -> list[str]:
    entry = tf.op_def(op)
    assert entry is not None
    return [key for arg in entry.outputs for key in (arg.type_attr, arg.number_attr, arg.type_list_attr) if key]


def guessed_dtype(node: Node) -> DType:
    """What an op that nothing describes most likely gives."""
    return next((dtype for key in _RESULT_TYPE_ATTRS if isinstance(dtype := node.get(key), DType)), F32)


@functools.lru_cache(maxsize=4096)
def writes(op: str) -> bool:
    spec = spec_of(f"tf.{op}")
    return spec.registered and spec.effect is Effect.WRITE and not op.startswith("Ref")


def needed(nodes: Nodes, roots: Iterable[str], fed: Container[Tensor] = ()) -> dict[str, list[str]]:
    """The nodes that `roots` need, each with those that it waits for."""
    sources: dict[str, list[str]] = {}
    pending = list(roots)
    while pending:
        if (name := pending.pop()) in sources:
            continue
        if (node := nodes.get(name)) is None:
            raise ModelError(f"the graph refers to a node '{name}' that it lacks")
        waits_for = sources[name] = [tensor[0] for tensor in node.inputs if tensor not in fed]
        if node.controls:
            waits_for += [control for control in node.controls if (control, 0) not in fed]
        pending += waits_for
    return sources


def schedule(nodes: Nodes, roots: Iterable[str], fed: Container[Tensor]) -> list[Node]:
    """The needed nodes, each after its inputs but for the back edges of loops, and otherwise in the file's order.

    A write waits until nothing else can run. So a read that no edge orders sees the old value, which is what
    the author of such a race has nearly always meant.
    """
    sources = needed(nodes, roots, fed)
    kept = [node for name, node in nodes.items() if name in sources]
    ranks = {node.name: position + len(kept) * writes(node.op) for position, node in enumerate(kept)}
    users: dict[str, list[str]] = {name: [] for name in sources}
    waiting = {}
    for name, waits_for in sources.items():
        if nodes[name].op.endswith("Merge"):
            waits_for = [source for source in waits_for if nodes[source].op not in BACK_EDGES]
        waiting[name] = len(waits_for)
        for source in waits_for:
            users[source].append(name)
    ready, order = sorted(ranks[name] for name, count in waiting.items() if not count), []
    while ready:
        order.append(node := kept[heapq.heappop(ready) % len(kept)])
        for user in users[node.name]:
            waiting[user] -= 1
            if not waiting[user]:
                heapq.heappush(ready, ranks[user])
    if len(order) < len(kept):
        raise ModelError(f"the graph has a cycle that is no loop, through {listed(_cycle(nodes, sources, waiting))}")
    return order


def _cycle(nodes: Nodes, sources: Mapping[str, list[str]], waiting: Mapping[str, int]) -> list[str]:
    name, path = next(name for name, count in waiting.items() if count), dict[str, int]()
    while name not in path:
        path[name] = len(path)
        name = min((source for source in sources[name] if waiting[source]), key=lambda s: nodes[s].op in BACK_EDGES)
    return list(path)[path[name] :]
