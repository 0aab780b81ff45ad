"""Seeded draws of shapes, attributes and operands, for the rows of the op table."""

import numpy as np
import tensorflow as tf

EDGES = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan]


class Draw:
    """One use of an op in a graph. `dtype` is the element type whose turn it is, and `index` counts the draws."""

    def __init__(self, seed, index, dtype):
        self.rng = np.random.default_rng([index, *seed.encode()])
        self.index, self.dtype = index, dtype
        self.feeds = {}  # the array for each placeholder's name
        self.notes = []

    def __str__(self):
        return f"draw {self.index}: {', '.join(self.notes)}"

    def int(self, low, high):
        """Both ends are included."""
        return int(self.rng.integers(low, high + 1))

    def flag(self):
        return bool(self.int(0, 1))

    def choice(self, *options):
        return options[self.int(0, len(options) - 1)]

    def cycle(self, *options):
        """Each option in its turn, so that none is missed."""
        return options[self.index % len(options)]

    def axis(self, rank):
        return self.int(-rank, rank - 1)

    def axes(self, rank, least=0):
        """Distinct axes in any order, each counted from either end."""
        return [int(axis) - rank * self.int(0, 1) for axis in self.rng.permutation(rank)[: self.int(least, rank)]]

    def shape(self, least=0, most=4, empty=True):
        """A shape of a rank between these. The second draw has the least rank, the third is empty if it may be."""
        rank = {1: least, 3: most}.get(self.index, self.int(max(least, min(1, most)), most))
        dims = [self.int(1, 4 if rank < 5 else 2) for _ in range(rank)]
        if empty and dims and self.index == 2:
            dims[self.axis(rank)] = 0
        return dims

    def broadcasting(self, shape):
        """A shape that broadcasts to this one."""
        return [dim if self.int(0, 2) else 1 for dim in shape[self.choice(0, self.int(0, len(shape))) :]]

    def array(self, shape, low=-4, high=4, dtype=None, among=()):
        """Numbers between `low` and `high`. Of floats, about a third are taken from `among`."""
        dtype = np.dtype(tf.as_dtype(dtype or self.dtype).as_numpy_dtype)
        if dtype.kind in "iu":
            return self.rng.integers(max(low, 0) if dtype.kind == "u" else low, high, shape, dtype, endpoint=True)
        if dtype.kind in "bO":
            return self.rng.choice(np.array([False, True] if dtype.kind == "b" else [b"", b"a", b"bc"], dtype), shape)
        real, imaginary = self.rng.uniform(low, high, (2, *shape))
        if dtype.kind == "c":
            return np.asarray(real + 1j * imaginary, dtype)
        chosen = np.where(self.rng.random(shape) < 1 / 3, self.rng.choice(among, shape), real) if among else real
        with np.errstate(over="ignore"):
            return np.asarray(chosen, dtype)

    def tensor(self, shape, *bounds, fixed=(), **options):
        """An input of drawn numbers."""
        return self.input(self.array(shape, *bounds, **options), fixed=fixed)

    def indices(self, shape, size, low=0, dtype=None, fixed=()):
        """An input of int32 or int64 numbers below `size`, which may have an entry for each coordinate."""
        numbers = self.rng.integers(low, np.maximum(size, low + 1), shape)
        return self.input(numbers, dtype or self.choice("int32", "int64"), fixed)

    def input(self, data, dtype=None, fixed=()):
        """An input of the model. Where dimensions are left open, those on the axes `fixed` are not."""
        array = np.asarray(data, dtype and tf.as_dtype(dtype).as_numpy_dtype)
        shape = [dim if axis in fixed or axis - array.ndim in fixed else None for axis, dim in enumerate(array.shape)]
        name = f"x{self.index}_{len(self.feeds)}"
        self.feeds[name] = array
        return tf.compat.v1.placeholder(array.dtype, shape, name)

    def either(self, data, dtype="int32"):
        """A small operand: now a constant, now an input of fixed shape."""
        if self.flag():
            return tf.constant(np.asarray(data, tf.as_dtype(dtype).as_numpy_dtype))
        return self.input(data, dtype, fixed=range(np.ndim(data)))

    def describe(self, operand):
        if not isinstance(operand, tf.Tensor):
            return f"[{', '.join(map(self.describe, operand))}]" if isinstance(operand, list) else str(operand)
        if (array := self.feeds.get(operand.op.name)) is None:
            return str(np.asarray(tf.get_static_value(operand)).tolist())[:80]
        return f"{array.dtype}{list(array.shape)}" + (f"={array.tolist()}" if array.size <= 4 else "")
