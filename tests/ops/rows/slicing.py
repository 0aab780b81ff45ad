"""Ops that read or write parts of a tensor."""

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from tests.ops.draws import EDGES
from tests.ops.harness import ANY, COMMON, SIZED_BY_DATA, row
from tests.ops.rows.layout import NO_STRINGS
from tests.ops.rows.reductions import in_xla


@row("Slice", dtypes=ANY)
@row("Slice strings", **NO_STRINGS)
def _(op, d):
    shape, dtype = d.shape(most=7), d.choice("int32", "int64")
    begin = [d.int(0, dim // 2) for dim in shape]
    size = [d.choice(-1, d.int(min(1, dim), dim - start)) for dim, start in zip(shape, begin, strict=True)]
    return op(d.tensor(shape), np.array(begin, dtype) if -1 in size else d.either(begin, dtype), np.array(size, dtype))


def strided(d, shape, run_time=False):
    """The operands and masks of a drawn NumPy index, and the shape that it takes."""

    def item(dim):
        if dim and d.int(0, 3) == 0:
            return d.int(-dim, dim - 1)
        return slice(*(d.choice(None, d.int(-dim - 1, dim + 1)) for _ in "ab"), d.choice(1, 1, 1, 2, -1, -2))

    index = [item(dim) for dim in shape]
    first, last = sorted(d.int(0, len(shape)) for _ in "ab")
    index = d.choice(index, index[:last], [*index[:first], ..., *index[last:]])
    if d.flag() or not index:
        index.insert(d.int(0, len(index)), None)
    ranges = [
        i if isinstance(i, slice) else slice(i, i + 1, 1) if isinstance(i, int) else slice(0, 0, 1) for i in index
    ]
    tests = {
        "begin_mask": [r.start is None for r in ranges],
        "end_mask": [r.stop is None for r in ranges],
        "ellipsis_mask": [i is ... for i in index],
        "new_axis_mask": [i is None for i in index],
        "shrink_axis_mask": [isinstance(i, int) for i in index],
    }
    masks = {name: sum(bit << position for position, bit in enumerate(bits)) for name, bits in tests.items()}
    begin, end, strides = (np.int32([getattr(r, part) or 0 for r in ranges]) for part in ("start", "stop", "step"))
    bounds = [d.input(begin, fixed=[0]), d.either(end), d.either(strides)] if run_time else [begin, end, strides]
    return bounds, masks, list(np.empty(shape)[tuple(index)].shape)


@row("StridedSlice", dtypes=ANY, draws=30)
@row("StridedSlice strings", **NO_STRINGS)
@row("StridedSlice at run time", draws=12, refused=SIZED_BY_DATA)
def _(op, d):
    shape = d.shape(1, 6 if d.index % 3 == 0 else 3)
    bounds, masks, _ = strided(d, shape, run_time=op.variant == "at run time")
    return op(d.tensor(shape), *bounds, **masks)


@row("TensorStridedSliceUpdate", dtypes=COMMON, draws=12)
@row("TensorStridedSliceUpdate at run time", draws=8, refused=SIZED_BY_DATA)
def _(op, d):
    shape = d.shape(1, 3)
    bounds, masks, taken = strided(d, shape, run_time=bool(op.variant))
    return op(
        d.tensor(shape, among=EDGES),
        *bounds,
        d.tensor(taken if 0 in taken or d.flag() else d.broadcasting(taken)),
        **masks,
    )


@row("StridedSliceGrad", draws=10)
def _(op, d):
    shape = d.shape(1, 3)
    bounds, masks, taken = strided(d, shape)
    return op(tf.shape(d.tensor(shape)), *bounds, d.tensor(taken), **masks)


@row("GatherV2", dtypes=ANY, draws=16)
def _(op, d):
    shape = d.shape(1, 5)
    axis = d.axis(len(shape))
    batch = d.int(0, axis % len(shape))
    own = d.shape(0, 2) if shape[axis] else [0]
    indices = d.indices([*shape[:batch], *own], shape[axis])
    return op(d.tensor(shape), indices, axis, batch_dims=-len(own) if batch and own and d.flag() else batch)


@row("Gather", draws=3)
@row("Gather strings", **NO_STRINGS)
def _(op, d):
    shape = d.shape(1, 2, empty=False)
    return op(d.tensor(shape), d.indices(d.shape(0, 2), shape[0]))


def coordinates(d, shape, least=1, spill=0):
    """Indices into the first axes of a shape, and the shape of what they select."""
    depth, batch = d.int(least, len(shape)), d.shape(1, 2)
    indices = d.indices([*batch, depth], np.array(shape[:depth], int) + spill, -spill, fixed=[-1])
    return indices, [*batch, *shape[depth:]]


@row("GatherNd", dtypes=ANY)
def _(op, d):
    shape = d.shape(1, 5, empty=False)
    return op(d.tensor(shape), coordinates(d, shape, least=0)[0])


@row("GatherNd ignoring bad indices")
def _(op, d):
    shape = d.shape(1, 3, empty=False)
    return op(d.tensor(shape), coordinates(d, shape, spill=1)[0], bad_indices_policy="IGNORE")


@row("ScatterNd", dtypes=(*COMMON, "bool", "complex64"), draws=8)
def _(op, d):
    shape, policy = d.shape(1, 4, empty=False), d.cycle("", "", "", "IGNORE")
    indices, taken = coordinates(d, shape, spill=bool(policy))
    return op(indices, d.tensor(taken), tf.constant(shape, indices.dtype), bad_indices_policy=policy)


@row("TensorScatterUpdate", dtypes=ANY)
@row("TensorScatterAdd", "TensorScatterSub", "TensorScatterMax", "TensorScatterMin", dtypes=COMMON)
@row("ScatterNdNonAliasingAdd", draws=2)
def _(op, d):
    shape, special = d.shape(1, 4, empty=False), EDGES if op.name == "TensorScatterUpdate" else EDGES[:-1]
    indices, taken = coordinates(d, shape)
    return op(d.tensor(shape, among=special), indices, d.tensor(taken, among=special))


@row("XlaDynamicUpdateSlice", dtypes=COMMON)
def _(op, d):
    shape = d.shape(1, 5, empty=False)
    update = d.tensor([d.int(1, dim) for dim in shape])
    return in_xla(xla.dynamic_update_slice)(d.tensor(shape), update, d.tensor([len(shape)], dtype="int32", fixed=[0]))


@row("XlaDynamicSlice", dtypes=COMMON)
def _(op, d):
    shape = d.shape(1, 5, empty=False)
    start, size = d.tensor([len(shape)], dtype="int32", fixed=[0]), [d.int(1, dim) for dim in shape]
    return in_xla(lambda x, start: xla.dynamic_slice(x, start, size))(d.tensor(shape), start)


@row("DynamicPartition", dtypes=COMMON, refused=SIZED_BY_DATA)
def _(op, d):
    shape = [9, *d.shape(0, 2)]  # so that some draws leave no part empty
    return op(d.tensor(shape), d.indices(shape[: d.int(0, len(shape))], 3, dtype="int32"), num_partitions=3)


@row("DynamicStitch", "ParallelDynamicStitch", dtypes=COMMON)
def _(op, d):
    order, rest = d.rng.permutation(7).astype(np.int32), d.shape(0, 2, empty=False)
    indices = [order[0], order[1:3], order[3:].reshape(2, 2)]
    return op(indices, [d.tensor([*each.shape, *rest]) for each in indices])


@row("Where", dtypes=("bool", "bool", "bool", "float32", "int32", "int64"), refused=SIZED_BY_DATA)
def _(op, d):
    return op(d.tensor(d.shape(1), -1, 1, among=EDGES))


def band(d, shape):
    """Diagonals of a matrix, their packed shape, and the attribute that aligns them where the op has one."""
    rows, columns = shape[-2:]
    low, high = sorted(d.int(1 - rows, columns - 1) for _ in "ab")
    longest = min(rows + min(high, 0), columns - max(low, 0))
    packed = [*shape[:-2], *[high - low + 1] * (low < high), longest]
    return np.int32([low, high] if low < high else low), packed


def alignment(op, d):
    return {"align": d.cycle("RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT")} if op.name[-1] == "3" else {}


@row("MatrixDiagV2", "MatrixDiagV3", dtypes=COMMON, draws=8)
def _(op, d):
    shape = d.shape(2, 4, empty=False)
    k, packed = band(d, shape)
    sizes = d.choice(shape[-2:], [-1, -1], [-1, shape[-1]])
    return op(d.tensor(packed, among=EDGES, fixed=[-2, -1]), k, *sizes, d.tensor([]), **alignment(op, d))


@row("MatrixDiagPartV2", "MatrixDiagPartV3", dtypes=COMMON, draws=8)
def _(op, d):
    shape = d.shape(2, 4, empty=False)
    return op(d.tensor(shape, among=EDGES), band(d, shape)[0], d.tensor([]), **alignment(op, d))


@row("MatrixSetDiagV2", "MatrixSetDiagV3", dtypes=COMMON, draws=8)
def _(op, d):
    shape = d.shape(2, 4, empty=False)
    k, packed = band(d, shape)
    x = d.tensor(shape, among=EDGES, fixed=range(len(shape)))  # TensorFlow's shape rule fails on open ones
    return op(x, d.tensor(packed), k, **alignment(op, d))


@row("MatrixSetDiag")
def _(op, d):
    shape = d.shape(2)
    return op(d.tensor(shape), d.tensor([*shape[:-2], min(shape[-2:])]))


@row("MatrixDiag", "MatrixDiagPart", "Diag")
def _(op, d):
    return op(d.tensor(d.shape(2, 3), among=EDGES))


@row("DiagPart")
def _(op, d):
    return op(d.tensor(d.shape(1, 2) * 2))


@row("MatrixBandPart", dtypes=(*COMMON, "bool"))
def _(op, d):
    shape = d.shape(2)
    return op(d.tensor(shape, among=EDGES), *(d.either(d.int(-1, dim), "int64") for dim in shape[-2:]))
