"""LiteRT's GPU accelerator, with default files and with `--runtime gpu`."""

import os
import signal
import warnings
from unittest import mock

import numpy as np

from atoll.formats import tflite
from atoll.ir import Refusal
from atoll.runtime.litert import LiteRT
from atoll.targets.tflite.quantize import weights
from atoll.targets.tflite.verdicts import on_gpu
from tests.tflite import device_worker
from tests.tflite.devices import GPU, VULKAN_DRIVER

from .. import runtimes
from ..case import Mismatch
from ..check import check
from .quantized import error_of

TOLERANCE = 5e-3
SECONDS_A_CALL = 15
REFUSALS = ("GPU", "fixed shape")
_BUFFERS = {np.dtype(name) for name in ("float32", "int32", "int64", "bool", "int8", "uint8")}  # of CompiledModel


class Accelerator:
    """The interpreter tells the outputs' shapes, which a buffer does not."""

    def __init__(self, path):
        os.environ["VK_ICD_FILENAMES"] = VULKAN_DRIVER
        self.interpreter, (self.model, _) = LiteRT(path), device_worker.compiled(str(path), "gpu")

    def run(self, call):
        signal.alarm(SECONDS_A_CALL)  # a hang there takes no CPU time
        try:
            return device_worker.call(self.model, call, self.interpreter.run(call))
        finally:
            signal.alarm(0)


def accepted(case, **options):
    """A file that `inspect` expects the accelerator to run, and its calls."""
    shapes, calls = case.first_shapes()
    path = case.converted("tflite", input_shapes=shapes, **options)
    arrays = [np.asarray(x) for x in (*calls[0].values(), *case.answers[0].values())]
    verdict = on_gpu(tflite.read(path))
    assert verdict.runs != "wrongly", verdict
    if verdict.runs == "no" or not all(x.size and x.dtype in _BUFFERS for x in arrays):
        raise Refusal(summary="no GPU takes its shapes or types")
    return path, calls


def on_the_accelerator(case, **options):
    case.compare("gpu", runtimes.run(Accelerator, *accepted(case, **options)), TOLERANCE)


def quantized_on_the_accelerator(case, **options):
    """An output has to be near the float answer there, if it is on the CPU."""
    with warnings.catch_warnings(action="ignore"):  # of a large error
        run = accepted(case, **options)
    for on_cpu, got, answer in zip(
        runtimes.run(LiteRT, *run), runtimes.run(Accelerator, *run), case.answers, strict=False
    ):
        if isinstance(got, Exception):
            raise got
        for name, want in answer.items():
            if want is not None and error_of([(np.asarray(on_cpu[name]), want)]) < 0.05:
                case.compared += 1
                if (error := error_of([(got[name], want)])) > 0.2:
                    raise Mismatch(f"{name} is off by {error:.0%}")


if GPU.python:

    @check("gpu", seeds=range(240, 260), floor=0.3, refusals=REFUSALS)
    def default_file(case):
        on_the_accelerator(case)

    @check("for_gpu", seeds=range(260, 280), floor=0.3, refusals=REFUSALS)
    def file_for_the_gpu(case):
        on_the_accelerator(case, runtime="gpu")

    @check("quantized_gpu", seeds=range(280, 292), floor=0.3, refusals=REFUSALS)
    def quantized_file(case):
        calibration = [("serving_default", call) for call in case.first_shapes()[1]]
        quantized_on_the_accelerator(case, quantize="int8", calibration=calibration)
        with mock.patch.object(weights, "LARGE", 2):
            quantized_on_the_accelerator(case, quantize="int4", int4_layers="all")
