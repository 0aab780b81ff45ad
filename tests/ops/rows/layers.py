"""Activations, normalisation, losses, fused recurrent ops and quantisation."""

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.test_util import set_producer_version

from tests.ops.harness import FLOATS, SIZED_BY_DATA, UNBOUNDED, row

EXTREMES = [0.0, 6.0, -1e-6, 1e-6, 20.0, -20.0, 100.0, -100.0, 1e10, -1e10]
LOOSE = {"rtol": 1e-4, "atol": 1e-4}


@row("Elu", "Selu", "Softplus", "Softsign", dtypes=FLOATS, atol=2e-7)
def _(op, d):
    return op(d.input(EXTREMES, d.dtype) if d.index == 0 else d.tensor(d.shape()))


@row("LeakyRelu", dtypes=FLOATS)
def _(op, d):
    return op(d.tensor(d.shape()), d.cycle(0.2, 2.0, -0.5, 0.0))


@row("ReluGrad", "Relu6Grad", "LeakyReluGrad", "EluGrad", "SeluGrad", "SoftplusGrad", "SoftsignGrad", draws=3)
def _(op, d):
    shape = d.shape()
    return op(d.tensor(shape), d.tensor(shape, -8, 8, among=EXTREMES))


@row("BiasAddV1", draws=1)
def _(op, d):
    return op(d.tensor([2, 3, 4]), d.tensor([4]))


@row("BiasAddGrad")
def _(op, d):
    return op(d.tensor(d.shape(2 + d.index % 2, 5)), d.cycle("NHWC", "NCHW"))


def batch_norm(op, d):
    """An input, four vectors, and attributes."""
    layouts = ("NHWC", "NCHW", "NDHWC", "NCDHW") if op.name.endswith("V3") else ("NHWC", "NCHW")
    layout = d.choice(*layouts) if d.index % 2 or "Grad" not in op.name else "NHWC"
    x = d.tensor([3 if axis == "C" else d.int(2, 3) for axis in layout], 8, 12)
    vectors = [d.either(d.array([3], 0.5, 2, "float32"), "float32") for _ in range(4)]
    return x, vectors, {"epsilon": 0.01, "data_format": layout, "is_training": d.cycle(False, True)}


@row("FusedBatchNorm", "FusedBatchNormV2", draws=2, **LOOSE)
@row("FusedBatchNormV3", dtypes=("float32",) * 5 + ("float16",), draws=8, **LOOSE)
def _(op, d):
    x, vectors, attrs = batch_norm(op, d)
    return op(x, *vectors, exponential_avg_factor=d.cycle(1.0, 1.0, 0.25, 0.25), **attrs)[:3]


@row("FusedBatchNormGrad", "FusedBatchNormGradV2", draws=2, **LOOSE)
@row("FusedBatchNormGradV3", draws=6, **LOOSE)
def _(op, d):
    x, vectors, attrs = batch_norm(op, d)
    y, _, _, *reserves = tf.raw_ops.FusedBatchNormV3(
        x=x, **dict(zip(("scale", "offset", "mean", "variance"), vectors, strict=True)), **attrs
    )
    if not attrs["is_training"]:
        reserves[:2] = vectors[2:]
    return op(tf.sin(y), x, vectors[0], *reserves[: 2 + op.name.endswith("V3")], **attrs)[:3]


@row("BatchNormWithGlobalNormalization", draws=2, **LOOSE)
def _(op, d):
    set_producer_version(tf.compat.v1.get_default_graph(), 8)  # the last that has the op
    return op(d.tensor([2, 2, 2, 3]), *d.array([4, 3], 0.5, 2), 0.01, d.cycle(True, False))


@row("LRN", "LRNGrad", draws=4, **LOOSE)
def _(op, d):
    x, attrs = d.tensor([2, 2, 3, d.int(1, 7)]), (d.cycle(0, 1, 2, 5), 1.5, 0.25, d.cycle(0.5, 0.75, 1.0))
    return op(tf.sin(x), x, tf.nn.lrn(x, *attrs), *attrs) if "Grad" in op.name else op(x, *attrs)


@row("L2Loss", dtypes=FLOATS)
def _(op, d):
    return op(d.tensor(d.shape()))


@row("SoftmaxCrossEntropyWithLogits", draws=4)
def _(op, d):
    logits = d.tensor([d.cycle(3, 1, 3), 5], among=[100.0, -100.0])
    return op(logits, d.tensor([d.cycle(3, 3, 1), 5], 0, 1))


@row("SparseSoftmaxCrossEntropyWithLogits", draws=4)
def _(op, d):
    batch = d.cycle(3, 1, 0, 4)
    masked = np.pad(d.array([batch, 4], among=[100.0, -100.0]), [(0, 0), (0, 1)], constant_values=-np.inf)
    return op(d.input(masked), d.indices([batch], 4))


@row("InTopK", "InTopKV2", draws=3)
def _(op, d):
    scores = np.round(d.array([12, 5]))
    scores[0, 0], scores[1, 1] = np.inf, np.nan
    return op(d.input(scores), d.indices([12], 6), d.cycle(1, 2, 4))


@row("CTCGreedyDecoder", draws=4, refused=SIZED_BY_DATA)
def _(op, d):
    results = op(d.tensor([7, 3, 3]), d.input([7, 0, 4], "int32"), d.cycle(True, False), d.cycle(-1, -1, 0, 1))
    return tuple(results)


@row("CTCBeamSearchDecoder", draws=4, refused=SIZED_BY_DATA, **LOOSE)
def _(op, d):
    """Flat scores and narrow beams, so that many prefixes compete."""
    logits, lengths = d.tensor([12, 6, 4], -1.5, 1.5), d.input([12, 3, 12, 9, 12, 12], "int32")
    return tuple(op(logits, lengths, d.cycle(3, 1, 8, 5), d.cycle(2, 1), d.cycle(True, False, False)))


@row("CTCLoss", draws=4, refused=UNBOUNDED, **LOOSE)
def _(op, d):
    """Repeats, a row that has no path, and one with more labels than steps."""
    rows = [[0, 1, 1, 2], [2], [0, 0], [1, 1], [0, 1, 2]]
    indices = d.input([[i, j] for i, labels in enumerate(rows) for j in range(len(labels))], "int64", fixed=[1])
    labels, lengths = d.input(np.concatenate(rows), "int32"), d.input([7, 4, 3, 2, 2], "int32")
    return op(d.tensor([7, 5, 4]), indices, labels, lengths, d.index > 1, d.index % 2 == 0, True)


@row("LSTMBlockCell", "BlockLSTM", "BlockLSTMV2", draws=3, **LOOSE)
@row("LSTMBlockCellGrad", "BlockLSTMGrad", "BlockLSTMGradV2", draws=2, **LOOSE)
def _(op, d):
    is_cell, length = "Cell" in op.name, d.cycle(4, 2, 0)
    x = [d.tensor([2, 3])] if is_cell else [d.either(length, "int64"), d.tensor([4, 2, 3])]
    operands = [*x, d.tensor([2, 5]), d.tensor([2, 5]), *(d.array(n, -1, 1) for n in ([8, 20], [5], [5], [5], [20]))]
    peephole = d.cycle(True, False)
    if "Grad" in op.name:
        saved = [d.tensor([2, 5] if is_cell else [4, 2, 5], 0, 1) for _ in range(8 if is_cell else 9)]
        return op(*operands, *saved, peephole)
    bias = {} if op.name.endswith("V2") else {"forget_bias": d.cycle(1.0, 0.0)}
    results = op(*operands, use_peephole=peephole, cell_clip=d.cycle(0.5, -1.0, 3.0), **bias)
    # Beyond the length, TensorFlow writes only the cell and the output.
    return results if is_cell else [results.cs, results.h, *(each[:length] for each in results)]


@row("GRUBlockCell", "GRUBlockCellGrad", draws=1, **LOOSE)
def _(op, d):
    weights = [d.array(shape, -1, 1) for shape in ([8, 10], [8, 5], [10], [5])]
    saved = [d.tensor([2, 5], 0, 1) for _ in range(4 * ("Grad" in op.name))]
    return op(d.tensor([2, 3]), d.tensor([2, 5]), *weights, *saved)


RANGES = [(-3.1, 2.3), (-1.0, 1.0), (0.0, 6.0), (-2.0, 0.0), (0.0, 0.0), (0.5, 3.0)]


def fake_quant_attrs(d):
    return {"num_bits": d.cycle(8, 8, 4, 10, 2), "narrow_range": d.flag()}


@row("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxArgsGradient", draws=4)
def _(op, d):
    tensors = [d.tensor([50]) for _ in range(1 + op.name.endswith("Gradient"))]
    return op(*tensors, *d.cycle(*RANGES), **fake_quant_attrs(d))


@row("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsGradient", draws=6)
@row("FakeQuantWithMinMaxVarsPerChannel", "FakeQuantWithMinMaxVarsPerChannelGradient", draws=3)
def _(op, d):
    tensors = [d.tensor([9, len(RANGES)]) for _ in range(1 + op.name.endswith("Gradient"))]
    limits = np.transpose(RANGES) if "PerChannel" in op.name else d.cycle(*RANGES)
    return op(*tensors, *(d.either(limit, "float32") for limit in limits), **fake_quant_attrs(d))


def ranges(d):
    """An axis of an input of the shape [4, 3, 5], and the limits for it."""
    axis = d.choice(-1, -1, 1)
    return axis, [
        d.either(limit, "float32") for limit in (np.transpose(RANGES[:3]) if axis == 1 else RANGES[d.index % 4])
    ]


@row("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", draws=4)
@row("QuantizeAndDequantizeV4", draws=8)
def _(op, d):
    axis, limits = ranges(d)
    attrs = {"signed_input": d.cycle(True, True, False, True), "range_given": d.flag(), **fake_quant_attrs(d)}
    if not op.name.endswith("V3"):
        attrs["round_mode"] = d.choice("HALF_UP", "HALF_TO_EVEN")
    if not op.name.endswith("V3") and axis == 1:
        attrs["range_given"] = False  # TensorFlow's kernel wants scalars otherwise
    if not attrs["range_given"]:
        limits = [tf.zeros(limit.shape) for limit in limits]
    return op(d.tensor([4, 3, 5]), *limits, axis=axis, **attrs)


@row("QuantizeAndDequantize", draws=2)
def _(op, d):
    set_producer_version(tf.compat.v1.get_default_graph(), 21)  # the last that has the op
    return op(d.tensor([50]), True, 6, d.cycle(True, False), -3.1, 2.3)


@row("QuantizeAndDequantizeV4Grad", draws=4)
def _(op, d):
    axis, limits = ranges(d)
    return op(d.tensor([4, 3, 5]), d.tensor([4, 3, 5]), *limits, axis)


@row("QuantizeV2", "Dequantize", draws=12)
def _(op, d):
    mode, dtype = d.cycle("MIN_COMBINED", "MIN_FIRST", "SCALED"), d.cycle(tf.quint8, tf.qint8, tf.quint16, tf.qint16)
    axis, limits = ranges(d) if mode != "MIN_FIRST" else (-1, RANGES[0])
    attrs = {"mode": mode, "narrow_range": d.flag(), "axis": None if axis == -1 else axis}
    rounding = d.choice("HALF_TO_EVEN", "HALF_AWAY_FROM_ZERO") if mode == "SCALED" else "HALF_AWAY_FROM_ZERO"
    levels, *limits = tf.quantization.quantize(d.tensor([4, 3, 5]), *limits, dtype, round_mode=rounding, **attrs)
    return (
        tf.quantization.dequantize(levels, *limits, **attrs)
        if op.name == "Dequantize"
        else [tf.quantization.dequantize(levels, 0, 1), *limits]
    )


@row("UniformQuantize", "UniformDequantize", draws=2)
def _(op, d):
    grid = d.cycle((0.03, 3), ([0.03, 0.1, 1.0], [3, 0, -5]))
    attrs = {"quantization_axis": d.cycle(-1, 1), "quantization_min_val": -127, "quantization_max_val": 127}
    operands = {"scales": grid[0], "zero_points": grid[1]}
    levels = tf.raw_ops.UniformQuantize(input=d.tensor([4, 3, 5]), **operands, Tout=tf.qint8, **attrs)
    return tf.raw_ops.UniformDequantize(input=levels, **operands, Tout=tf.float32, **attrs)
