"""Neural networks, images and signals."""

from . import (  # noqa: F401
    activations,
    audio,
    blocks,
    colors,
    complex_numbers,
    convolutions,
    ctc,
    fourier,
    losses,
    normalization,
    pooling,
    quantization,
    recurrent,
    resizing,
    suppression,
    warping,
    xla,
)
