"""The ops of `tf.math`, `tf.linalg`, `tf.random`, `tf.sparse` and `tf.ragged`, and array ops beyond the core."""

from . import (  # noqa: F401
    arithmetic,
    arrangement,
    bits,
    diagonals,
    einsum,
    error_function,
    random,
    scans,
    scatter,
    segments,
    shaping,
    sorting,
    sparse,
    trigonometry,
)
