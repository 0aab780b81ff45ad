"""TensorFlow 1 loops. The nodes between the Enters and Exits of one frame become an island with a tf.WhileRegion.

A frame's Switches on its LoopCond part it in three. The head comes before them, and computes the condition. The body
hangs on their true side, and the tail on their false side. Each part becomes a graph of its own, without cycles.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from atoll.dialects import control
from atoll.dialects import tf_executor as executor
from atoll.ir import Block, Builder, Effect, Op, Value

MAX_NESTING = 100
_HEAD, _BODY, _TAIL = range(3)


@dataclass(eq=False)
class _Frame:
    parent: _Frame | None = None
    depth: int = 0
    nodes: list[Op] = field(default_factory=list)  # with its Enters and Exits
    children: dict[str, _Frame] = field(default_factory=dict)


def replace_frames(graph: Op) -> None:
    """Leaves the graph without cycles, and in an order in which it can run."""
    frames = _find_frames(graph)
    if len(frames) == 1:
        return
    positions = {node: position for position, node in enumerate(graph.body.ops)}
    for frame in reversed(frames[1:]):
        assert frame.parent is not None
        position = max(map(positions.__getitem__, frame.nodes))
        island = graph.body.insert(_Loop(_sorted(frame.nodes, positions)).replace(), before=graph.body.last)
        positions[island] = position
        frame.parent.nodes.append(island)
    for node in _sorted(frames[0].nodes, positions):
        node.move_before(graph.body.terminator)


def _find_frames(graph: Op) -> list[_Frame]:
    """The graph's own frame, and then the others, each after its parent."""
    frames = [root := _Frame()]
    output_frames: dict[Op | None, _Frame] = {}
    for node in graph.body.ops[:-1]:
        if node.name == executor.SOURCE:
            continue
        around = (output_frames.get(value.op, root) for value in executor.inputs(node))
        frame = max(around, key=lambda each: each.depth, default=root)
        if node.name == executor.ENTER:
            if frame.depth >= MAX_NESTING:
                raise node.error(f"lies in more than {MAX_NESTING} loops")
            if node["frame_name"] not in frame.children:
                frames.append(frame.children.setdefault(node["frame_name"], _Frame(frame, frame.depth + 1)))
            frame = frame.children[node["frame_name"]]
        elif frame is root and node.name in (executor.EXIT, executor.SINK):
            raise node.error("lies in no loop, as if the graph had been cut inside one; feed it before the loop")
        frame.nodes.append(node)
        output_frames[node] = frame.parent if node.name == executor.EXIT and frame.parent else frame
    return frames


def _sorted(nodes: Sequence[Op], positions: dict[Op, int]) -> list[Op]:
    """The nodes, each after its inputs and otherwise by position. An island for a loop may have been out of place."""
    users: dict[Op | None, list[Op]] = {node: [] for node in nodes}
    waiting = dict.fromkeys(nodes, 0)
    for node in nodes:
        for value in executor.inputs(node):
            if value.op in users:
                users[value.op].append(node)
                waiting[node] += 1
    ready, order = sorted((positions[node], node) for node in nodes if not waiting[node]), []
    while ready:
        order.append(node := heapq.heappop(ready)[1])
        for user in users[node]:
            waiting[user] -= 1
            if not waiting[user]:
                heapq.heappush(ready, (positions[user], user))
    if len(order) < len(nodes):
        raise next(node for node in nodes if waiting[node]).error("both feeds a loop and waits for its end")
    return order


class _Loop:
    """The nodes of one frame, in which inner loops are islands already."""

    def __init__(self, nodes: list[Op]) -> None:
        self.nodes = nodes
        self.enters, self.exits, self.sinks, conditions = (
            [node for node in nodes if node.name == name]
            for name in (executor.ENTER, executor.EXIT, executor.SINK, executor.LOOP_COND)
        )
        if len(conditions) != 1:
            raise self.enters[0].error(f"begins a loop that has {len(conditions)} LoopCond nodes, and needs one")
        self.condition = conditions[0]
        self.merges = [n for n in nodes if n.name == executor.MERGE and _operand_from(n, executor.SOURCE)]
        self.switches = {
            node: None
            for node in nodes
            if node.name == executor.SWITCH and executor.origin(node.operands[1]).op is self.condition
        }
        skeleton = {*self.enters, *self.exits, *self.sinks, *self.merges, *self.switches}
        self.parts = self._divide()
        self.inner = [node for node in nodes if node not in skeleton]
        self.effects = [node for node in self._own(_HEAD) if _effect(node) is Effect.WRITE]
        self.tested = self._head_for([self.condition, *self.effects], through_controls=True)

    def replace(self) -> Op:
        """Erases the frame, and returns the detached island that takes its place."""
        block = Block()
        b = Builder(block, self.condition.loc)
        invariants = {
            enter.results[0]: b.create("tf.Identity", enter.operands[:1], [enter.operands[0].type]).result
            for enter in self.enters
            if enter["is_constant"]
        }
        types = [merge.results[0].type for merge in self.merges]
        cond, body = Block(types), Block(types)
        attrs = {"is_stateless": False, "parallel_iterations": self.enters[0]["parallel_iterations"]}
        inits, nexts = self._carried()
        loop = b.create(control.WHILE, inits, types, attrs, [cond, body])
        for region, part, wanted in ((cond, _HEAD, self.condition.results[:1]), (body, _BODY, nexts)):
            graph = region.insert(self._graph(part, wanted, region.args, invariants))
            region.insert(Op(control.YIELD, graph.results, loc=b.loc))
        tail = block.insert(self._graph(_TAIL, [node.operands[0] for node in self.exits], loop.results, invariants))
        controls = dict.fromkeys(value for enter in self.enters for value in enter.operands[1:])
        island = executor.island(block, tail.results, controls, b.loc)
        for node, result in zip(self.exits, island.results, strict=False):
            node.replace_with([result, island.results[-1]])
        self._erase()
        return island

    def _carried(self) -> tuple[list[Value], list[Value]]:
        """The first value of each of the loop's variables, and its next."""
        sent = {sink.operands[0].op: sink.operands[1] for sink in self.sinks}
        inits, nexts = [], []
        for merge in self.merges:
            enter, source = _operand_from(merge, executor.ENTER), _operand_from(merge, executor.SOURCE)
            if enter is None or source not in sent or len(executor.data(merge.operands)) != 2:
                raise merge.error("should join one Enter and one NextIteration of its loop")
            inits.append(enter.operands[0])
            nexts.append(sent[source])
        return inits, nexts

    def _divide(self) -> dict[Op | None, int]:
        parts: dict[Op | None, int] = {}
        sides = {result: side for s in self.switches for result, side in zip(s.results, (_TAIL, _BODY), strict=False)}
        for node in self.nodes:
            inputs = executor.inputs(node)
            parts[node] = max((sides.get(value) or parts.get(value.op, _HEAD) for value in inputs), default=_HEAD)
        return parts

    def _own(self, part: int) -> list[Op]:
        return [node for node in self.inner if self.parts[node] == part]

    def _head_for(self, nodes: Iterable[Op], through_controls: bool = False) -> set[Op]:
        """These nodes, and those of the head that they need."""
        allowed, pending = {*self._own(_HEAD), *self.switches}, list(nodes)
        found = set(pending)
        while pending:
            node = pending.pop()
            inputs = node.operands[:1] if node in self.switches else executor.inputs(node)
            # Inside a branch, it is a control edge that keeps a constant to its side.
            follows_controls = through_controls or (node in allowed and node not in self.switches)
            for value in inputs if follows_controls else executor.data(inputs):
                if value.op in allowed and value.op not in found:
                    found.add(value.op)
                    pending.append(value.op)
        return found

    def _graph(self, part: int, wanted: Sequence[Value], carried: Sequence[Value], outer: dict[Value, Value]) -> Op:
        """A copy of one part, with as much of the head as it needs."""
        users = self.sinks if part == _BODY else self.exits
        members = self.tested if part == _HEAD else self._head_for([*self._own(part), *users])
        mapping = outer | {merge.results[0]: value for merge, value in zip(self.merges, carried, strict=True)}
        block, inner = Block(), set(self.inner)
        for node in self.nodes:
            if node in self.switches:
                mapping |= dict.fromkeys(node.results[:2], mapping.get(node.operands[0], node.operands[0]))
            elif node in members and node in inner:
                if part != _HEAD and node in self.tested and not self._can_repeat(node):
                    raise node.error("has an effect in the condition of a loop, whose body uses its result as well")
                copy = block.insert(node.clone(mapping))
                copy.set_operands(v for v in copy.operands if not executor.is_control(v) or v.block is block)
        results = [mapping.get(value, value) for value in wanted]
        block.insert(Op(executor.FETCH, results, loc=self.condition.loc))
        return Op(executor.GRAPH, (), [value.type for value in results], regions=[block], loc=self.condition.loc)

    def _can_repeat(self, node: Op) -> bool:
        harmless = ("tf.ReadVariableOp", "tf.ResourceGather") if not self.effects else ()
        return all(op.spec.effect is Effect.NONE or op.name in harmless for op in _computing(node))

    def _erase(self) -> None:
        sources = [sink.operands[0].op for sink in self.sinks]
        for node in (*self.nodes, *filter(None, sources)):
            node.erase()
        for node in self.nodes:
            for result in node.results:
                for user in list(result.uses):
                    if not executor.is_control(result):
                        raise node.error("has a value only inside one iteration of its loop, but is used elsewhere")
                    user.set_operands(value for value in user.operands if value is not result)


def _operand_from(node: Op, name: str) -> Op | None:
    return next((value.op for value in executor.data(node.operands) if value.made_by(name)), None)


def _computing(node: Op) -> list[Op]:
    return [op for op in node.walk() if not op.spec.terminator and not op.name.startswith("tf_executor.")]


def _effect(node: Op) -> Effect:
    return max((op.spec.effect for op in _computing(node)), default=Effect.NONE)
