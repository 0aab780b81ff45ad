"""Reductions, scans, products, sorting and counting."""

import numpy as np
import tensorflow as tf

from tests.ops.draws import EDGES
from tests.ops.harness import COMMON, FLOATS, NUMBERS, SIZED_BY_DATA, UNBOUNDED, row

INFINITIES = [np.inf, -np.inf]


def in_xla(function):
    """For an op that has no other kernel in TensorFlow."""
    return tf.function(function, jit_compile=True, autograph=False)


@row("Sum", "Prod", "Max", "Min", "Mean", dtypes=NUMBERS, draws=12)
@row("Any", "All", dtypes=("bool",))
@row("EuclideanNorm", dtypes=("float32", "int32", "complex64"))
def _(op, d):
    shape = d.shape(most=6)
    x = d.tensor(shape, -2, 2, among=INFINITIES if op.name in ("Max", "Min") else ())
    return op(x, np.array(d.axes(len(shape)), d.choice("int32", "int64")), keep_dims=d.flag())


@row("Sum over computed axes", "Mean over computed axes", refused={"xla": "computed at run time|bound"})
def _(op, d):
    return op(d.tensor([2, 3, 4]), d.input(d.axes(3)[:1] or [0], "int32", fixed=[0]), keep_dims=d.flag())


@row("ArgMax", "ArgMin", dtypes=(*NUMBERS, "bool"))
def _(op, d):
    shape = d.shape(1, 6, empty=False)
    return op(d.tensor(shape, among=EDGES[:-1]), d.axis(len(shape)), output_type=d.choice("int32", "int64"))


def tensor_for_xnnpack(d, shape, **options):
    """XNNPACK fails on these ops where an open size turns out to be 0, as one would in the third draw."""
    return d.tensor(shape, fixed=range(len(shape)) if d.index == 2 else (), **options)


@row("Softmax", "LogSoftmax", dtypes=FLOATS)
def _(op, d):
    return op(tensor_for_xnnpack(d, d.shape(1, 5), among=[-1e9, 50.0]))


@row("Cumsum", "Cumprod", dtypes=COMMON, draws=8)
@row("CumulativeLogsumexp")
def _(op, d):
    shape = [19] if d.index == 0 else d.shape(1)
    x = d.tensor(shape, -2, 2, among=[0.0, -np.inf] if d.index > 3 else ())
    return op(x, d.axis(len(shape)), exclusive=d.flag(), reverse=d.flag())


def factors(d, batches, flags):
    rows, inner, columns = d.shape(3, 3)
    shapes = [rows, inner], [inner, columns]
    return [
        tensor_for_xnnpack(d, [*batch, *(s[::-1] if flag else s)])
        for batch, s, flag in zip(batches, shapes, flags, strict=True)
    ]


@row("MatMul", dtypes=(*COMMON, "complex64"), draws=8)
@row("SparseMatMul", draws=2)
def _(op, d):
    flags = d.flag(), d.flag()
    return op(*factors(d, ([], []), flags), transpose_a=flags[0], transpose_b=flags[1])


@row("BatchMatMulV2", dtypes=(*COMMON, "complex64"), draws=10)
@row("BatchMatMul", "BatchMatMulV3", draws=3)
def _(op, d):
    batch, flags = d.shape(0, 4), (d.flag(), d.flag())
    batches = [batch if op.name == "BatchMatMul" else d.broadcasting(batch) for _ in "xy"]
    extra = {"Tout": "float32"} if op.name == "BatchMatMulV3" else {}
    return op(*factors(d, batches, flags), adj_x=flags[0], adj_y=flags[1], **extra)


EQUATIONS = [
    "abc,cde->abde", "aecd,abcd->acbe", "acbe,aecd->abcd", "abcd,cde->abe", "...ij,...jk->...ik", "i,i->", "i,j->ji",
    "ii->i", "iij,jk->ki", "ij->", "i->ii", "...i,ji->j...", "ab,ab->a", "aba->b", "ab,cd->ad", ",a->a", "ba,bc->ca",
    "a...b,b...->a...",
]  # fmt: skip


@row("Einsum", "Einsum with weights", draws=len(EQUATIONS))
def _(op, d):
    equation, batch = d.cycle(*EQUATIONS), d.shape(1, 2, empty=False)
    sizes = {label: [d.int(2, 4)] for label in "abcdeijk"}
    terms = equation.replace("...", ".").partition("->")[0].split(",")
    shapes = [[n for label in term for n in sizes.get(label) or d.broadcasting(batch)] for term in terms]
    constant = d.int(0, 1) if op.variant and len(terms) > 1 else None
    return op([d.array(shape) if i == constant else d.tensor(shape) for i, shape in enumerate(shapes)], equation)


@row("Cross", dtypes=COMMON)
def _(op, d):
    shape = [*d.shape(0, 2), 3]
    return op(d.tensor(shape), d.tensor(shape))


@row("TopKV2", dtypes=NUMBERS)
def _(op, d):
    shape = d.shape(1)
    return op(d.tensor(shape, among=[1.0, *INFINITIES]), d.int(0, shape[-1]), index_type=d.choice("int32", "int64"))


@row("ApproxTopK", draws=3)
def _(op, d):
    shape = d.shape(1, empty=False)
    axis = d.int(0, len(shape) - 1)
    attrs = {"k": d.int(1, shape[axis]), "reduction_dimension": axis, "is_max_k": d.flag()}
    return in_xla(lambda x: op(x, **attrs))(d.tensor(shape))


@row("NthElement", dtypes=COMMON)
def _(op, d):
    shape = d.shape(1, empty=False)
    return op(d.tensor(shape), d.int(0, shape[-1] - 1), reverse=d.flag())


@row("LowerBound", "UpperBound", dtypes=COMMON)
def _(op, d):
    table = np.sort(d.array([2, d.cycle(9, 1, 0, 4, 16)], among=EDGES[:-1]))
    return op(d.input(table), d.tensor([2, 7], among=EDGES[:-1]), out_type=d.choice("int32", "int64"))


@row("Unique", "UniqueWithCounts", dtypes=COMMON, refused=SIZED_BY_DATA)
def _(op, d):
    return op(d.tensor([d.cycle(9, 1, 0, 5)], -2, 2, among=[1.0, 2.0, np.nan]), out_idx=d.choice("int32", "int64"))


@row("UniqueV2", "UniqueWithCountsV2", dtypes=("int32",), draws=4, refused=SIZED_BY_DATA)
def _(op, d):
    shape = d.shape(1, 3, empty=False)
    return op(d.tensor(shape, 0, 1), [d.axis(len(shape))])


@row("ListDiff", dtypes=("int32", "int64"), refused=SIZED_BY_DATA)
def _(op, d):
    return op(d.tensor([7]), d.tensor(d.shape(1, 1)))


@row("InvertPermutation", dtypes=("int32", "int64"))
def _(op, d):
    return op(d.input(d.rng.permutation(d.shape(1, 1)[0]), d.dtype))


@row(*(f"UnsortedSegment{kind}" for kind in ("Sum", "Prod", "Max", "Min")), dtypes=COMMON, draws=7)
def _(op, d):
    shape = d.shape(1)
    return op(d.tensor(shape, among=INFINITIES), d.indices(shape[: d.int(0, len(shape))], 4, -1), 4)


@row(*(f"Segment{kind}V2" for kind in ("Sum", "Prod", "Max", "Min")), draws=1)
def _(op, d):
    return in_xla(lambda *operands: op(*operands, 6))(d.tensor([5, 2]), d.input([0, 0, 1, 2, 2], "int32"))[:3]


def sorted_ids(d, count):
    return np.sort(d.array([count], 0, 4, d.choice("int32", "int64")))


@row(*(f"Segment{kind}" for kind in ("Sum", "Prod", "Max", "Min", "Mean")), dtypes=COMMON)
@row("SegmentSum at run time", refused=UNBOUNDED)
def _(op, d):
    shape = d.shape(1)
    ids = sorted_ids(d, shape[0])
    return op(d.tensor(shape, among=INFINITIES), d.input(ids) if op.variant else ids)


@row(*(f"SparseSegment{kind}{end}" for kind in ("Sum", "Mean", "SqrtN") for end in ("", "WithNumSegments")), draws=3)
def _(op, d):
    shape, count = d.shape(1, empty=False), d.cycle(6, 1, 0)
    ids = sorted_ids(d, count)
    rest = [d.input(ids), 6] if op.name.endswith("Segments") else [ids]
    return op(d.tensor(shape), d.indices([count], shape[0]), *rest)


@row("SparseSegmentSumGrad", "SparseSegmentMeanGrad", "SparseSegmentSqrtNGrad", draws=2)
def _(op, d):
    return op(d.tensor([5, *d.shape(0, 2)]), d.indices([6], 3), d.input(sorted_ids(d, 6)), 3)


@row("SparseSegmentSumGradV2", "SparseSegmentMeanGradV2", "SparseSegmentSqrtNGradV2", draws=1, refused=SIZED_BY_DATA)
def _(op, d):
    return op(d.tensor([5, 2]), d.indices([6], 9), d.input(sorted_ids(d, 6)), 9)


def weights(d, shape):
    return d.tensor(d.cycle(shape, [0]))


@row("Bincount", dtypes=COMMON)
def _(op, d):
    shape = d.shape(1, 2)
    return op(d.indices(shape, 6, dtype="int32"), 4, weights(d, shape))


@row("DenseBincount", dtypes=COMMON, draws=6)
def _(op, d):
    shape = d.shape(1, 2)
    return op(d.indices(shape, 6, dtype="int64"), 4, weights(d, shape), binary_output=d.index in (3, 5))


@row("HistogramFixedWidth", dtypes=COMMON)
def _(op, d):
    return op(d.tensor(d.shape(), -9, 9), d.either([-3, 7], d.dtype), d.int(1, 5))
