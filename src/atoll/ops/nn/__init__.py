"""Neural networks, images and signals."""

from . import activations, blocks, convolutions, normalization, pooling, resizing  # noqa: F401
