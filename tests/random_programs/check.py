"""Compares a program's answers in TensorFlow with those after conversion.

The source of a program defines `program(tf, w, **inputs, **variables)`, which gives a dictionary of tensors, and

    V1         whether its control flow is TensorFlow 1's
    INPUTS     the type and shape of each input
    VARIABLES  the shape of each variable
    CALLS      for each call and input, a value or the shape of a random one

`w(seed, *shape)` gives weights.
"""

import tempfile
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from atoll import convert, pipeline
from atoll.ir import Refusal, Size, UsageError
from atoll.passes.control_flow import to_regions
from atoll.passes.shapes.simplify import simplify
from atoll.runtime.interpreter import Interpreter
from tests.support.graphs import graph_mode, plain_session, session_answers
from tests.support.oracles import compiled, normal

from . import runtimes

TOLERANCE = 2e-4  # as a part of an output's largest element, or of 1
NUDGE = 1e-6  # an output that so small a change of the inputs moves by a tenth of that is not compared
MAX_LIST_SIZE = 400
NEED_ELEMENTS = [
    f"tf.{name}"
    for name in (
        *("Conv2D", "DepthwiseConv2dNative", "Conv2DBackpropInput", "SpaceToBatchND", "DepthToSpace"),
        *("MaxPool", "AvgPool", "BatchMatMulV2", "Softmax"),
    )
]
FUNCTIONAL = [f"tf.{kind}{name}" for kind in ("", "Stateless") for name in ("If", "Case", "While")]


class Invalid(Exception):
    """TensorFlow itself cannot run the program."""


class Mismatch(AssertionError):
    pass


def weights(seed, *shape):
    return np.asarray(normal(*shape, seed=seed) * np.float32(0.5))


def is_close(got, expected, tolerance):
    if (got.dtype, got.shape) != (expected.dtype, expected.shape) or expected.dtype.kind != "f":
        return got.dtype == expected.dtype and np.array_equal(got, expected)
    return np.allclose(got, expected, rtol=0, atol=tolerance * np.abs(expected).max(initial=1))


class Case:
    """A program as a SavedModel in `folder`, with TensorFlow's answers to those of its calls that have one."""

    @classmethod
    def of_source(cls, source, folder):
        exec(source, given := {})
        return cls(given, folder)

    def __init__(self, given, folder):
        self.folder, self.is_stateful = folder, bool(given.get("VARIABLES"))
        self.calls = [
            {
                name: self._data(value, given["INPUTS"][name][0], [number, *name.encode()])
                for name, value in call.items()
            }
            for number, call in enumerate(given["CALLS"])
        ]
        with graph_mode(v2_control_flow=not given.get("V1")) as v1:
            self._build(v1, given)
            with plain_session(v1) as session:
                self._ask(v1, session)
            self._save(v1)

    @staticmethod
    def _data(value, dtype, seed):
        is_shape = isinstance(value, tuple)
        return np.asarray(np.random.default_rng(seed).standard_normal(value) if is_shape else value, dtype)

    def _build(self, v1, given):
        import tensorflow as tf

        self.inputs = {name: v1.placeholder(*spec, name) for name, spec in given["INPUTS"].items()}
        variables = {name: tf.Variable(weights(0, *shape)) for name, shape in given.get("VARIABLES", {}).items()}
        self.start = v1.variables_initializer(list(variables.values()))

        def function(**inputs):
            return given["program"](tf, lambda *args: tf.constant(weights(*args)), **inputs, **variables)

        try:
            self.outputs = (function if given.get("V1") else tf.function(function, autograph=False))(**self.inputs)
        except (ArithmeticError, IndexError, TypeError, ValueError) as error:
            raise Invalid(error) from error

    def _ask(self, v1, session):
        patience = v1.RunOptions(timeout_in_ms=10_000)  # a few programs loop over a whole long tensor, number by number

        def answers(scale):
            session.run(self.start) if self.is_stateful else None
            for call in list(self.calls):
                feeds = {self.inputs[name]: x * scale if x.dtype.kind == "f" else x for name, x in call.items()}
                try:
                    yield {name: np.asarray(y) for name, y in session.run(self.outputs, feeds, patience).items()}
                except v1.errors.OpError as error:
                    self.calls = [each for each in self.calls if each is not call]
                    if not self.calls:
                        raise Invalid(error.message) from error

        while True:  # a call that fails may have changed a variable, so all starts anew without it
            count, self.answers, nudged = len(self.calls), list(answers(1)), list(answers(1 + NUDGE))
            if len(self.calls) == count:
                break
        for answer, other in zip(self.answers, nudged, strict=True):
            for name, y in answer.items():
                is_sound = self.outputs[name].shape.is_compatible_with(y.shape)  # a session has given [] for a matrix
                if not (is_sound and np.isfinite(y).all() and is_close(other[name], y, TOLERANCE / 10)):
                    answer[name] = None

    def _save(self, v1):
        """With no checkpoint, which would take longer to write than all else: the init op sets the variables."""
        from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef
        from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

        model = SavedModel()
        meta = model.meta_graphs.add(graph_def=v1.get_default_graph().as_graph_def())
        inputs, outputs = ({name: _described(x) for name, x in side.items()} for side in (self.inputs, self.outputs))
        meta.signature_def["serving_default"].CopyFrom(SignatureDef(inputs=inputs, outputs=outputs))
        meta.collection_def["saved_model_main_op"].node_list.value.append(self.start.name)
        (self.folder / "saved_model.pb").write_bytes(model.SerializeToString())

    def compare(self, where, results):
        for number, got in enumerate(results):
            self._compare_call(where, number, got)

    def _compare_call(self, where, number, got):
        if isinstance(got, Exception):
            raise RuntimeError(f"{where}: in call {number}, {got}")
        for name, want in self.answers[number].items():
            if want is not None and not is_close(have := np.asarray(got[name]), want, TOLERANCE):
                shown = (f"{x.dtype}{list(x.shape)} {x.ravel()[:8]}" for x in (have, want))
                raise Mismatch("{}: in call {}, {} is {} and not {}".format(where, number, name, *shown))

    def check_passes(self):
        """The interpreter, after each pass on the way to LiteRT."""
        stages = []
        convert(self.folder, observe=lambda name, module: stages.append((f"after {name}", module.clone({}))))
        pruned = [where for where, _ in stages].index("after tf-remove-unused-while-results")
        has_dead_failure = self._interpreted(*stages[pruned - 1]) is not None  # TensorFlow would have pruned that op
        for where, module in stages[pruned * has_dead_failure :]:
            if error := self._interpreted(where, module):
                raise RuntimeError(f"{where}: {error}") from error

    def _interpreted(self, where, module):
        """Compares the interpreter's answers, or gives its error."""
        if any(module.walk(*FUNCTIONAL)):  # which the interpreter runs only as regions
            to_regions.functional_to_regions(module)
        model, is_guarded = Interpreter(module), any(op.is_dead for op in module.walk("tfl.floor_div"))
        for number, call in enumerate(self.calls):
            try:
                self._compare_call(where, number, model.run(call))
            except Refusal as error:
                return None if is_guarded and self._starves_a_layer(call) else error
        return None

    def check_tflite(self):
        path, done = convert(self.folder, self.folder / "converted", to="tflite").path, 0
        while done < len(self.calls):
            for number, got in enumerate(runtimes.run("tflite", path, self.calls[done:]), done):
                if not (isinstance(got, Exception) and self._starves_a_layer(self.calls[number])):
                    self._compare_call("tflite", number, got)
            done = len(self.calls) if self.is_stateful else number + 1

    def _starves_a_layer(self, call):
        """By the shapes of the inputs alone. LiteRT may then fail, but may give no wrong answer."""
        computed, has_empty_input = {}, any(x.size == 0 for x in call.values())
        module = compiled(self.folder, [*pipeline.INLINED, simplify])
        Interpreter(module, lambda x, array: computed.update({x: min(np.size(array), computed.get(x, 1))})).run(call)
        empty = {x for x, least in computed.items() if least == 0}
        for layer in module.walk(*NEED_ELEMENTS):
            pads = [pad.operands[0] for x in layer.operands if (pad := x.made_by("tf.PadV2"))]  # XNNPACK joins them
            starved = empty.intersection([*layer.operands, *pads, layer.result])
            is_only_prepared = layer.result not in computed and not layer.result.type.is_static
            if (has_empty_input and (starved or is_only_prepared)) or any(
                _follows_from_inputs(x.shape) for x in starved
            ):
                return True
        return False

    def check_stablehlo(self):
        """With open shapes where XLA takes them, which it does for no empty input. Each shape costs a compilation."""
        if calls := list(takewhile(lambda call: all(x.size for x in call.values()), self.calls[:3])):
            with suppress(Refusal, UsageError):
                return self._check("stablehlo", calls)
        return self.check_padded()

    def check_padded(self):
        """StableHLO for fixed shapes, in which sizes that depend on data are padded."""
        shapes, calls = self._first_shapes()
        self._check("stablehlo", calls, input_shapes=shapes, pad_outputs=True, max_list_size=MAX_LIST_SIZE)

    def check_micro(self):
        shapes, calls = self._first_shapes()
        self._check("tflite", calls, input_shapes=shapes, runtime="micro")

    def _first_shapes(self):
        shapes = [{name: x.shape for name, x in call.items()} for call in self.calls]
        return shapes[0], self.calls[: 2 if shapes[1:2] == shapes[:1] else 1]

    def check_graphdef(self):
        from tensorflow.compat.v1 import GraphDef

        graph = GraphDef.FromString(convert(self.folder, to="graphdef").data)
        self.compare("graphdef", session_answers(graph, self.outputs, self.calls))

    def _check(self, target, calls, **options):
        path = convert(self.folder, self.folder / "converted", to=target, **options).path
        runtime = options.get("runtime", target)
        self.compare(runtime, runtimes.run(runtime, path, calls))


def _follows_from_inputs(shape):
    atoms = [atom for dim in shape if isinstance(dim, Size) for atom in dim.symbols()]
    return all(
        atom.kind == "dim" and not atom.args[0].op and atom.args[0].block.owner.name == "func.func" for atom in atoms
    )


def _described(x):
    return {"name": x.name, "dtype": x.dtype.as_datatype_enum, "tensor_shape": x.shape.as_proto()}


CHECKS = {
    "tflite": Case.check_tflite,
    "passes": Case.check_passes,
    "stablehlo": Case.check_stablehlo,
    "padded": Case.check_padded,
    "micro": Case.check_micro,
    "graphdef": Case.check_graphdef,
}


class Outcome(NamedTuple):
    check: str
    verdict: str  # "agrees", "refused", "invalid" or the type of an error
    message: str = ""

    @property
    def is_fault(self):
        """Only a target that needs fixed shapes may refuse a program, or a GraphDef one that has state."""
        may_refuse = self.check in ("stablehlo", "padded", "micro") or (
            self.check == "graphdef" and "has no state" in self.message
        )
        return self.verdict not in ("agrees", "invalid", *["refused"] * may_refuse)


def share_of_checks(seed, share):
    """LiteRT for each program, and each other check for one in `share`."""
    return [name for turn, name in enumerate(CHECKS) if name == "tflite" or (seed + turn) % share == 0]


def outcomes(source, checks):
    with tempfile.TemporaryDirectory() as folder:
        try:
            case = Case.of_source(source, Path(folder))
        except Invalid as error:
            return [Outcome("tensorflow", "invalid", str(error))]
        return [_outcome(case, check) for check in checks]


def _outcome(case, check):
    try:
        CHECKS[check](case)
    except Exception as error:
        return Outcome(check, "refused" if isinstance(error, Refusal) else type(error).__name__, str(error))
    return Outcome(check, "agrees")
