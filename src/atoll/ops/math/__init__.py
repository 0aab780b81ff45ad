"""The ops of `tf.math`, `tf.linalg`, `tf.random`, `tf.sparse` and `tf.ragged`, and array ops beyond the core."""

from . import (  # noqa: F401
    arithmetic,
    arrangement,
    bessel,
    bits,
    diagonals,
    einsum,
    error_function,
    gamma,
    linalg,
    ragged,
    random,
    scans,
    scatter,
    segments,
    shaping,
    sorting,
    sparse,
    stateless,
    strings,
    trigonometry,
)
