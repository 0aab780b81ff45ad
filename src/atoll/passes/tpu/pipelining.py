"""Embedding pipelining: a training loop looks up the embeddings of one step while the TPU computes the step before.

An iteration of the new loop runs `backward(i - 2), host(i), forward(i), core(i - 1)`. So a lookup misses the update
of the step just before it. That is the price, and the only change in meaning.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from atoll.analysis.dataflow import FUNCTIONAL_LOOPS
from atoll.analysis.effects import SideEffects
from atoll.dialects import func, tf_device
from atoll.dialects.resources import is_handle
from atoll.ir import Block, Op, Symbol, Type, Value, module_pass
from atoll.ops import Builder

from ..control_flow.outline import outline
from ..control_flow.to_regions import as_predicate
from .marks import REPLICATED_INPUT
from .ordering import conflict
from .stages import STAGE, Stages, find_stages, separate

Step: TypeAlias = dict[Value, Value]  # what one step has computed so far, for each value of the old body
# TensorFlow's names. The first step starts with a forward pass alone, and the last but one ends with a backward pass.
_FUNCTIONS = ("non_tpu", "start_step_0", "core_tpu", "finish_step_nm2")


@module_pass("tf-embedding-pipelining")
def pipeline_embeddings(module: Op) -> None:
    """Overlaps the embedding lookups and updates of a training loop with the TPU's work on neighbouring steps.

    A loop stays as it is if the start of a step needs more of the step before than its embedding update.
    """
    symbols = func.SymbolTable(module)
    for body in func.functions(module):
        if any(STAGE in op.attrs for op in body.walk()):
            loop, stages, effects = _loop_of(body, module), find_stages(body), SideEffects(module)
            _forward_handles(body, effects)
            if _can_overlap(body, stages, effects) and not effects[symbols[loop["cond"].name]]:
                _Pipeline(symbols, loop, body.body, separate(body, stages)).replace_loop()
                body.erase()


def _loop_of(body: Op, module: Op) -> Op:
    users = [op for op in module.walk() if body["sym_name"] in func.references(op)]
    if not users:
        raise body.error("has embedding stages, but is the body of no loop")
    for user in users:
        if user.name not in FUNCTIONAL_LOOPS or user is not users[0] or user["body"].name != body["sym_name"]:
            raise user.error(f"uses @{body['sym_name']}, which to be pipelined must be the body of one loop alone")
    return users[0]


def _forward_handles(body: Op, effects: SideEffects) -> None:
    """A handle that is only passed on need not travel from stage to stage."""
    args = {effects.aliases[arg]: arg for arg in body.body.args if is_handle(arg)}
    for op in body.body.ops:
        for handle in filter(is_handle, op.results if op.name in (*func.CALLS, "tf.Identity") else ()):
            handle.replace_with(args.get(effects.aliases[handle], handle))


def _can_overlap(body: Op, stages: Stages, effects: SideEffects) -> bool:
    on_tpu = {op for ops in stages[1:] for op in ops}
    needed_early = [*body.body.yielded, *(value for op in body.walk(REPLICATED_INPUT) for value in op.operands)]
    return not (
        any(value.op in on_tpu for value in needed_early)
        or any("Summary" in op.name for op in body.walk())  # it would be written among those of another step
        or conflict(effects, stages.host, stages.core + stages.backward)
        or conflict(effects, stages.forward, stages.core)
    )


class _Stage(NamedTuple):
    function: Symbol
    inputs: list[Value]
    outputs: list[Value]


class _Pipeline:
    def __init__(self, symbols: func.SymbolTable, loop: Op, body: Block, stages: Stages) -> None:
        self.symbols, self.loop, self.b = symbols, loop, Builder(loop)
        self.args, self.nexts = body.args, body.yielded
        regions = [tf_device.region_of(ops) for ops in stages]
        inputs = [region.captures() for region in regions]
        wanted, outlined = set(self.nexts).union(*inputs), []
        for name, region, taken in zip(_FUNCTIONS, regions, inputs, strict=True):
            given = [value for op in region.ops for value in op.results if value in wanted]
            region.terminator.set_operands(given)
            outlined.append(_Stage(outline(symbols, region, name, taken), taken, given))
        self.host, self.forward, self.core, self.backward = outlined
        # What the two unfinished steps still need. What never changes is taken from the loop's own arguments.
        self.invariants = [arg for arg in self.args if self.nexts[arg.index] is arg]
        self.of_older = [value for value in self.backward.inputs if value not in self.invariants]
        needed = dict.fromkeys(self.core.inputs + self.backward.inputs)
        self.of_newer = [value for value in needed if value not in (*self.invariants, *self.core.outputs)]

    def replace_loop(self) -> None:
        """The new loop needs two steps in flight, so loops of none and of one take other branches."""
        args = self.loop.operands
        results = self.b.cond(self._test(args), lambda: self._first_step(args), lambda: args)
        for new, old in zip(results, self.loop.results, strict=True):
            new.type = old.type
        self.loop.replace_with(results)

    def _first_step(self, args: Sequence[Value]) -> list[Value]:
        step, nexts = self._start(args)
        self._run(self.forward, step)
        more = self._test(nexts)
        return self.b.cond(more, lambda: self._later_steps(step.copy(), nexts), lambda: self._finish(step, nexts))

    def _later_steps(self, older: Step, args: list[Value]) -> list[Value]:
        newer, args = self._start(args)
        self._run_together("start_step_1", (self.forward, newer), (self.core, older))
        inits = self._pack(args, older, newer)
        types = [inits[0].type, *(value.type for value in (*self.args, *self.of_older, *self.of_newer))]
        attrs = self.loop.attrs | {"cond": self._steady_cond(types), "body": self._steady_body(types)}
        attrs.pop("output_shapes", None)
        args, older, newer = self._unpack(self.b.create(self.loop.name, inits, types, attrs).results)
        self._run(self.backward, older)
        return self._finish(newer, args)

    def _steady_cond(self, types: Sequence[Type]) -> Symbol:
        return outline(self.symbols, self.b.region(types, lambda more, *_: [more]), "new_while_cond")

    def _steady_body(self, types: Sequence[Type]) -> Symbol:
        def iterate(*carried: Value) -> list[Value]:
            args, older, newer = self._unpack(carried)
            self._run(self.backward, older)
            newest, args = self._start(args)
            self._run(self.forward, newest)
            self._run(self.core, newer)
            return self._pack(args, newer, newest)

        return outline(self.symbols, self.b.region(types, iterate), "new_while_body")

    def _finish(self, step: Step, results: list[Value]) -> list[Value]:
        self._run_together("finish_step_nm1", (self.core, step), (self.backward, step))
        return results

    def _pack(self, args: list[Value], older: Step, newer: Step) -> list[Value]:
        return [self._test(args), *args, *(older[v] for v in self.of_older), *(newer[v] for v in self.of_newer)]

    def _unpack(self, carried: Sequence[Value]) -> tuple[list[Value], Step, Step]:
        values = iter(carried[1:])
        args = [next(values) for _ in self.args]
        shared = {arg: args[arg.index] for arg in self.invariants}
        older, newer = (shared | {key: next(values) for key in keys} for keys in (self.of_older, self.of_newer))
        return args, older, newer

    def _test(self, args: Sequence[Value]) -> Value:
        cond = self.loop["cond"]
        return as_predicate(self.b, *self._call(cond, args))

    def _start(self, args: Sequence[Value]) -> tuple[Step, list[Value]]:
        """Runs a step's host stage, which gives the arguments of the next."""
        step = dict(zip(self.args, args, strict=True))
        self._run(self.host, step)
        return step, [step[value] for value in self.nexts]

    def _run(self, stage: _Stage, step: Step) -> None:
        step.update(zip(stage.outputs, self._call(stage.function, [step[v] for v in stage.inputs]), strict=True))

    def _run_together(self, name: str, *work: tuple[_Stage, Step]) -> None:
        made = [(step, value) for stage, step in work for value in stage.outputs]

        def run_all() -> list[Value]:
            for stage, step in work:
                self._run(stage, step)
            return [step[value] for step, value in made]

        region = self.b.region((), run_all)
        captures = region.captures()
        results = self._call(outline(self.symbols, region, name, captures), captures)
        for (step, value), result in zip(made, results, strict=True):
            step[value] = result

    def _call(self, function: Symbol, args: Sequence[Value]) -> list[Value]:
        types = func.function_type(self.symbols[function.name]).results
        return self.b.create("tf.StatefulPartitionedCall", args, types, {"f": Symbol(function.name)}).results
