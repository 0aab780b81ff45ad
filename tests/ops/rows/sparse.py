"""Sparse and ragged tensors, and the strings that are known while converting."""

import numpy as np
import tensorflow as tf

from tests.ops.draws import EDGES
from tests.ops.harness import COMMON, SIZED_BY_DATA, UNBOUNDED, row


def sparse(d, shape, shuffled=False):
    """The third draw has no entries."""
    indices = np.argwhere(d.rng.random(shape) < (0 if d.index == 2 else 0.4))
    indices = d.rng.permutation(indices) if shuffled else indices
    return d.input(indices, fixed=[1]), d.tensor([len(indices)]), np.int64(shape)


@row("SparseToDense", dtypes=(*COMMON, "bool"))
def _(op, d):
    indices, values, shape = sparse(d, d.shape(1, 3, empty=False))
    return op(indices, shape, d.choice(values, d.tensor([])), d.tensor([], among=EDGES))


@row("SparseReshape", draws=3)
def _(op, d):
    indices, _, shape = sparse(d, [2, 3, 4])
    return op(indices, d.either(shape, "int64"), d.either(d.cycle([-1, 8], [4, 3, 2], [24]), "int64"))


@row("SparseReorder", draws=3)
@row("SparseSoftmax", draws=3, refused=SIZED_BY_DATA)
def _(op, d):
    return op(*sparse(d, [2, 3, 4], shuffled=op.name == "SparseReorder"))


@row("SparseFillEmptyRows", dtypes=("int64", "float32"), draws=4, refused=SIZED_BY_DATA)
def _(op, d):
    return op(*sparse(d, [7, 2], shuffled=d.flag()), d.tensor([]))


@row("RaggedFillEmptyRows", draws=2, refused=SIZED_BY_DATA)
def _(op, d):
    return op(d.input(np.sort(d.array([4], 0, 5, "int64"))), d.tensor([4]), 6, d.tensor([]))


@row("SparseFillEmptyRowsGrad", "RaggedFillEmptyRowsGrad", draws=2)
def _(op, d):
    return op(d.input(d.rng.permutation(7)[:4]), d.tensor([7]))


@row("SparseTensorDenseMatMul", draws=4)
def _(op, d):
    left, right = d.index % 2 == 1, d.index > 1
    shapes = [4, 3] if left else [3, 4], [2, 4] if right else [4, 2]
    return op(*sparse(d, shapes[0]), d.tensor(shapes[1]), adjoint_a=left, adjoint_b=right)


@row("SparseTensorDenseAdd", "SparseDenseCwiseAdd", "SparseDenseCwiseMul", "SparseDenseCwiseDiv", draws=3)
def _(op, d):
    shape = [2, 3, 4]
    return op(*sparse(d, shape), d.tensor(d.cycle([3, 1], [4], shape) if "Cwise" in op.name else shape))


@row("SparseReduceSum", "SparseReduceMax")
@row("SparseReduceSumSparse", "SparseReduceMaxSparse", draws=3, refused=SIZED_BY_DATA)
def _(op, d):
    return op(*sparse(d, [2, 3, 2]), d.axes(3, least=1)[:2], keep_dims=d.flag())


@row("SparseConcat", draws=3)
def _(op, d):
    return op(*map(list, zip(sparse(d, [3, 3]), sparse(d, [3, 3]), strict=True)), concat_dim=d.axis(2))


@row("SparseSlice", draws=3, refused=SIZED_BY_DATA)
def _(op, d):
    return op(*sparse(d, [4, 5]), [1, 2], [2, 9])


@row("SparseSplit", draws=2, refused=SIZED_BY_DATA)
def _(op, d):
    return op(d.axis(2), *sparse(d, [4, 5]), num_split=3)


@row("SparseSliceGrad", "SparseAddGrad", draws=2, refused=SIZED_BY_DATA)
def _(op, d):
    x, y = (tf.SparseTensor(*sparse(d, [4, 5])) for _ in "xy")
    result = tf.sparse.slice(x, [1, 2], [2, 9]) if op.name == "SparseSliceGrad" else tf.sparse.add(x, y)
    return tf.gradients(result.values**2, x.values)


@row("SparseAdd", "SparseSparseMaximum", "SparseSparseMinimum", draws=3, refused=SIZED_BY_DATA)
def _(op, d):
    return op(*sparse(d, [4, 5]), *sparse(d, [4, 5]), *[2.0] * (op.name == "SparseAdd"))


@row("SparseBincount", draws=2)
def _(op, d):
    indices, weights, shape = sparse(d, d.cycle([3, 6], [9]))
    return op(indices, d.indices(d.feeds[weights.op.name].shape, 5, dtype="int32"), shape, 4, weights)


def splits(d, rows):
    """The splits of so many rows, and the number of their items."""
    places = np.cumsum([0, *d.array([rows], 0, 0 if d.index == 2 else 3, "int64")])
    return d.input(places), int(places[-1])


def ragged(d):
    nested, count = [], 4
    for _ in range(d.cycle(1, 2)):
        places, count = splits(d, count)
        nested.append(places)
    inner = [2] * d.cycle(0, 0, 0, 1)
    return nested, d.tensor([count, *inner], fixed=[1])


@row("RaggedBincount", draws=3)
def _(op, d):
    places, count = splits(d, 4)
    return op(places, d.indices([count], 5, dtype="int32"), 4, d.tensor([count]))


@row("RaggedRange", dtypes=("int32", "float32", "int64"), draws=3, refused=UNBOUNDED)
def _(op, d):
    return op(d.tensor(d.cycle([4], [])), d.tensor([4]), d.input(d.cycle(1, 0.5, -2), d.dtype))


@row("RaggedGather", draws=4, refused=UNBOUNDED)
def _(op, d):
    (nested, values), shape = ragged(d), d.cycle([5], [2, 2], [1], [3])
    return op(nested, values, d.indices(shape, 4), OUTPUT_RAGGED_RANK=len(nested) + len(shape) - 1)


@row("RaggedTensorToSparse", draws=4)
def _(op, d):
    return op(*ragged(d))


@row("RaggedTensorToTensor", dtypes=COMMON)
@row("RaggedTensorToTensor of its own size", draws=4, refused=UNBOUNDED)
def _(op, d):
    nested, values = ragged(d)
    shape = [d.choice(-1, 3, 5), *[2] * (len(nested) + len(values.shape) - 1)]
    return op(np.int64(-1 if op.variant else shape), values, d.tensor([]), nested, ["ROW_SPLITS"] * len(nested))


@row("RaggedTensorToTensor by row ids", draws=2)
def _(op, d):
    partitions = [np.int64(5), d.input(np.sort(d.array([7], 0, 4, "int64")))]
    return op(np.int64([-1, 3]), d.tensor([7]), 0.0, partitions, ["FIRST_DIM_SIZE", "VALUE_ROWIDS"])


@row("AsString", dtypes=("int64", "float32", "int32", "float32", "bool"), refused={"xla": "string"})
def _(op, d):
    attrs = d.cycle({}, {}, {"width": 4, "fill": "0"}, {"precision": 2, "scientific": True}, {})
    return tf.gather(op(d.array([3]), **attrs), d.indices([2], 3))


@row("StringJoin", draws=1, refused={"xla": "string"})
def _(op, d):
    return tf.gather(op(["class", ["a", "b", "c"]], separator="_"), d.indices([2], 3))


@row("DataFormatDimMap", draws=1)
def _(op, d):
    return op(d.tensor([6], -4, 3, dtype="int32"), src_format="NHWC", dst_format="NCHW")


@row("DataFormatVecPermute", dtypes=("int32",), draws=3)
def _(op, d):
    return op(d.tensor(d.cycle([4], [2], [4, 2]), fixed=[0, 1]), src_format="NHWC", dst_format="CWNH")
