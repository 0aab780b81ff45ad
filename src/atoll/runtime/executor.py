"""Runs a `tf_executor.graph` as TensorFlow does: a node runs once in each iteration in which its inputs arrive."""

from __future__ import annotations

from collections import ChainMap, Counter, deque
from dataclasses import dataclass, field
from typing import Any, Final

import numpy as np

from atoll.dialects import tf_executor as executor
from atoll.ir import Op, Value

from .interpreter import Interpreter, Values, handles

_DEAD: Final = object()  # what an untaken side of a Switch gives


@dataclass(eq=False)
class _Frame:
    """One run of a loop."""

    outside: _Iteration | None = None
    depth: int = 0
    missing_enters: int = 0
    iterations: list[_Iteration] = field(default_factory=list)
    invariants: list[tuple[Op, list[Any]]] = field(default_factory=list)
    exits: dict[Op, bool] = field(default_factory=dict)  # whether each has given a value


@dataclass(eq=False)
class _Iteration:
    frame: _Frame
    number: int = 0
    values: Values = field(default_factory=dict)
    started: set[Op] = field(default_factory=set)
    loops: dict[str, _Frame] = field(default_factory=dict)


@handles(executor.GRAPH)
def _graph(interpreter: Interpreter, op: Op, values: Values) -> list[Any]:
    return _Run(interpreter, op, values).results()


class _Run:
    def __init__(self, interpreter: Interpreter, graph: Op, outer: Values) -> None:
        self.interpreter, self.outer, self.top = interpreter, outer, _Iteration(_Frame())
        *nodes, self.fetch = graph.body.ops
        nodes = [node for node in nodes if node.name != executor.SOURCE]
        self.inputs = {
            node: [v for v in executor.inputs(node) if v.block is graph.body and v.type != executor.TOKEN]
            for node in nodes
        }
        self.users: dict[Value, list[Op]] = {}
        for node, inputs in self.inputs.items():
            for value in inputs:
                self.users.setdefault(value, []).append(node)
        self.enters = Counter(node["frame_name"] for node in nodes if node.name == executor.ENTER)
        self.open_frames: list[_Frame] = []
        self.ready = deque((node, self.top) for node in nodes if not self.inputs[node])

    def results(self) -> list[Any]:
        while self.ready or self._close_a_frame():
            if self.ready:
                self._run(*self.ready.popleft())
        fetched = executor.data(self.fetch.operands)
        results = [self.top.values.get(value, self.outer.get(value, _DEAD)) for value in fetched]
        if any(result is _DEAD for result in results):
            raise self.fetch.error("fetches a value that was not computed")
        return results

    def _give(self, node: Op, results: list[Any], at: _Iteration) -> None:
        for value, result in zip(node.results, results, strict=True):
            at.values[value] = result
        for value in node.results:
            for user in self.users.get(value, ()):
                if user not in at.started and self._is_ready(user, at):
                    at.started.add(user)
                    self.ready.append((user, at))

    def _is_ready(self, node: Op, at: _Iteration) -> bool:
        missing = [value for value in self.inputs[node] if value not in at.values]
        if node.name != executor.MERGE or any(map(executor.is_control, missing)):
            return not missing
        is_live = any(at.values.get(value, _DEAD) is not _DEAD for value in executor.data(node.operands))
        return is_live or all(value.made_by(executor.SOURCE) for value in missing)

    def _run(self, node: Op, at: _Iteration) -> None:
        values: Any = ChainMap({}, at.values, self.outer)
        if node.name == executor.MERGE:
            arrived = enumerate(values.get(value, _DEAD) for value in executor.data(node.operands))
            live = ([data, np.array(index, np.int32), None] for index, data in arrived if data is not _DEAD)
            results = next(live, [_DEAD] * 3)
        elif node.name != executor.CONTROL_TRIGGER and any(values[value] is _DEAD for value in self.inputs[node]):
            results = [_DEAD] * max(len(node.results), 1)
        else:
            results = [*self._compute(node, values), None]
        if node.name == executor.ENTER:
            self._enter(node, results, at)
        elif node.name == executor.EXIT:
            self._exit(node, results, at.frame)
        elif node.name != executor.SINK:
            self._give(node, results, at)
        elif results[0] is not _DEAD and (source := node.operands[0].op):
            self._give(source, [results[0], None, None], self._iteration(at.frame, at.number + 1))

    def _compute(self, node: Op, values: Values) -> list[Any]:
        if node.name == executor.ISLAND:
            return self.interpreter.run_block(node.body, (), values)
        operands = [values[value] for value in executor.data(node.operands) if value.type != executor.TOKEN]
        if node.name not in (executor.SWITCH, executor.SWITCH_N):
            return operands
        sides, index = range(len(node.results) - 1), int(operands[1].item())
        return [operands[0] if side == (index if index in sides else sides[-1]) else _DEAD for side in sides]

    def _iteration(self, frame: _Frame, number: int) -> _Iteration:
        if number == len(frame.iterations):
            frame.iterations.append(_Iteration(frame, number))
            for enter, results in frame.invariants:
                self._give(enter, results, frame.iterations[-1])
        return frame.iterations[number]

    def _enter(self, node: Op, results: list[Any], at: _Iteration) -> None:
        if (name := node["frame_name"]) not in at.loops:
            at.loops[name] = _Frame(at, at.frame.depth + 1, self.enters[name])
            self.open_frames.append(at.loops[name])
        frame = at.loops[name]
        frame.missing_enters -= 1
        first = self._iteration(frame, 0)
        if node["is_constant"]:
            frame.invariants.append((node, results))
        for iteration in frame.iterations if node["is_constant"] else [first]:
            self._give(node, results, iteration)

    def _exit(self, node: Op, results: list[Any], frame: _Frame) -> None:
        frame.exits[node] = frame.exits.get(node, False) or results[0] is not _DEAD
        if results[0] is not _DEAD and frame.outside:
            self._give(node, results, frame.outside)

    def _close_a_frame(self) -> bool:
        """Only when a loop is over is it known that an Exit stays dead."""
        over = [frame for frame in self.open_frames if not frame.missing_enters]
        if not over:
            return False
        frame = max(over, key=lambda each: each.depth)
        self.open_frames.remove(frame)
        for node, has_given in frame.exits.items():
            if not has_given and frame.outside:
                self._give(node, [_DEAD, _DEAD], frame.outside)
        return True
