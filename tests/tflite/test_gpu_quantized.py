"""Quantised files on LiteRT's GPU accelerator: it gets their ops right, or leaves them to the CPU."""

import numpy as np
import pytest

import atoll
from atoll.dialects import func
from atoll.formats import tflite
from atoll.formats.tflite.undelegated import UNDELEGATED
from atoll.ir import UsageError
from atoll.ir.types import I32
from atoll.runtime.litert import LiteRT
from atoll.targets.tflite.verdicts import on_gpu
from tests.support.oracles import assert_same, normal
from tests.tflite.devices import GPU, LITERT_1, TFLITE_2_14, lowered
from tests.tflite.programs import Micro, written

IMAGE = normal(1, 4, 6, 8)
SAME = {"strides": [1, 1, 1, 1], "padding": "SAME"}
CLOSE = {"rtol": 0, "atol": 0.01}
INT16 = {"quantize": "int16x8", "calibration": [{"x0": IMAGE}], "float_ops": "refuse"}


def residual(b, x):
    return b.Tanh(x) + x


def looped(b, x):
    return b.repeat(b.cast(b.Max(x, [0, 1, 2, 3]) > 0, I32) * 2, [x], lambda i, y: [residual(b, y)])


TAKEN_FOR_INTEGERS = {
    "sum": residual,
    "product with a constant": lambda b, x: x * normal(8),
    "joined constant": lambda b, x: b.concat([x, normal(1, 4, 6, 2)], 3),
    "padding": lambda b, x: b.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]),
}


@pytest.mark.parametrize("name", TAKEN_FOR_INTEGERS)
def test_int16x8_stays_on_the_cpu(name):
    module, data, inputs, expected = lowered(TAKEN_FOR_INTEGERS[name], IMAGE, **INT16)
    assert GPU.assert_answers(data, inputs, expected, **CLOSE) == on_gpu(module).runs == "in part"
    assert_same(Micro(data).run(inputs, expected), expected, **CLOSE)

    for function in func.functions(module):
        del function.attrs[UNDELEGATED]
    assert on_gpu(module).runs == "wrongly"
    outputs = GPU.run(written(module), inputs, expected).outputs
    assert outputs is None or not np.allclose(outputs["y0"], expected["y0"], atol=0.1)


def test_int16x8_in_a_loop_stays_on_the_cpu():
    module, *run = lowered(looped, IMAGE, **INT16 | {"float_ops": "allow"})
    assert GPU.assert_answers(*run, **CLOSE) == on_gpu(module).runs == "in part"


@pytest.mark.parametrize("device", [TFLITE_2_14, LITERT_1], ids=["2.14", "1.0"])
def test_older_releases_run_what_is_kept_from_the_gpu(device):
    device.assert_answers(*lowered(residual, IMAGE, **INT16)[1:], **CLOSE)


def test_a_file_that_is_quantised_or_written_again_stays_on_the_cpu(tmp_path):
    _, data, inputs, expected = lowered(residual, IMAGE)
    floats, integers, again = (tmp_path / f"{name}.tflite" for name in ("floats", "integers", "again"))
    floats.write_bytes(data)
    atoll.convert(floats, integers, **INT16)
    atoll.convert(integers, again)
    assert [function["sym_name"] for function in func.functions(tflite.read(again))] == ["serve"]
    assert "kept from accelerators" in str(atoll.inspect(again))
    GPU.assert_answers(again.read_bytes(), inputs, expected, **CLOSE)


def test_a_file_that_no_gpu_compiles_keeps_xnnpack():
    def branch(b, x):
        return b.cond(b.Max(x, [0, 1, 2, 3]) > 0, lambda: [residual(b, x)], lambda: [-x])

    module = lowered(branch, IMAGE, open_axes=(1,), quantize="int8", calibration=[{"x0": IMAGE}]).module
    assert on_gpu(module).runs == "no"
    assert not any(UNDELEGATED in function.attrs for function in func.functions(module))


def test_int16x8_is_not_for_the_gpu():
    with pytest.raises(UsageError, match="int16x8"):
        lowered(residual, IMAGE, runtime="gpu", **INT16)


def network(b, x):
    x = b.Conv2D(x * normal(8), normal(3, 3, 8, 32) / 8, **SAME)
    return b.Tanh(b.reshape(x, [12, 64]) @ (normal(64, 64) / 8))


def multiplied_channels(b, x):
    return b.DepthwiseConv2dNative(x, normal(3, 3, 8, 16) / 9, **SAME)


def two_classes(b, x):
    return b.reshape(b.Tile(x, [1, 8, 1, 1]), [1, -1]) @ (normal(8 * IMAGE.size, 2) / 500)


@pytest.mark.parametrize("build", [network, multiplied_channels, two_classes])
@pytest.mark.parametrize(
    "options",
    [
        {"quantize": "float16"},
        {"quantize": "dynamic"},
        {"quantize": "int4", "int4_layers": "all"},
        {"quantize": "int8", "calibration": [{"x0": IMAGE}]},
    ],
    ids=lambda options: options["quantize"],
)
def test_the_other_modes_answer_as_on_a_cpu(build, options):
    module, data, inputs, _ = lowered(build, IMAGE, **options)
    assert GPU.assert_answers(data, inputs, LiteRT(data).run(inputs), rtol=0, atol=0.1) == on_gpu(module).runs
