"""Writes docs/ops.md from the op table and the targets' own tables: `python -m tools.write_op_docs`."""

import itertools
import textwrap
from pathlib import Path

from atoll.dialects import tf
from atoll.frontends.tflite.equivalents import EQUIVALENTS
from atoll.legalize.capabilities import ANY_RANK
from atoll.ops.table import TABLE
from atoll.targets.stablehlo.prepare import LOWERINGS
from atoll.targets.tflite import micro
from atoll.targets.tflite.capabilities import LITERT

PAGE = Path(__file__).parents[1] / "docs" / "ops.md"
HEAD = """\
# Ops

atoll knows {count} of TensorFlow's ops, besides control flow and calls. Most become a few of the ops that
[the targets have kernels for](#kernels), so every target gains them. An op that is not on this page is refused by name;
[extending.md](extending.md) shows how to add one. `python -m tools.write_op_docs` writes this page.

## What differs from TensorFlow

| Ops | In a converted model |
| --- | --- |
| `Assert`, `CheckNumerics`, `Print` | They are dropped: the model does not check and does not print. |
| ops that TensorFlow fails on at run time, as with an index out of range or a singular matrix | The runtime may fail \
too, or give some value. `EnsureShape` is checked only as far as shapes are known while converting. |
| `RandomUniform`, `Multinomial` and other stateful random ops | They draw from the same distribution, but not the \
same numbers. |
| `Stateless*` random ops | They give TensorFlow's own numbers, with the generator Philox. For `StatelessMultinomial` \
these are its numbers on one thread. |
| `Svd`, `SelfAdjointEigV2` | The sign of a vector is free, and so is the choice among vectors of equal values. \
atoll's may not be TensorFlow's. A result in which they cancel, such as a pseudo-inverse, is the same; `atoll verify` \
remarks on an output that shows a sign. |
| `MatrixSquareRoot` | It iterates. The root of a singular matrix has about half the digits. |
| `CudnnRNN` in all versions | It converts for inference, with the input mode `linear_input`, and in the order of \
gates that cuDNN has: export on a CPU or with CUDA, not ROCm. Its gradient is refused. |
| `StringToHashBucketFast`, `StringToHashBucketStrong`, `SparseCross` | They give TensorFlow's buckets for integers, \
also through `AsString`, as Keras's `Hashing` and `HashedCrossing` have it. Strings from an input are refused. |
| `RaggedTensorToVariant`, `RaggedTensorFromVariant` | They convert as `tf.map_fn` uses them. |
| factorisations, solvers, inverse circular functions, `Asinh`, `Acosh` | They take real numbers only. |
| `AsString`, `StringJoin` | They take constants. `AsString` also takes the result of an `ArgMax`. |
| `ApproxTopK` | It is exact. |
| `Conv3D` with SAME padding and a stride beyond the window | It pads as XLA does. TensorFlow's Eigen kernel shifts \
the window there. |
| `CombinedNonMaxSuppression`, `CTCBeamSearchDecoder` | Of equal scores the first wins, where TensorFlow leaves the \
order open. |
| Fourier transforms | A fixed length takes constants in proportion to it. An open length builds its whole matrix at \
run time. |
| `ExtractGlimpse` | It converts with `noise="zero"` only. |
| any op on LiteRT | Its default delegate, XNNPACK, has limits of its own: see [tflite.md](tflite.md). |
| `Maximum`, `Max`, `ArgMax`, `TopKV2`, `Relu` and their kin | What they make of a NaN is up to the runtime. |

String processing, Example parsing, image decoding, datasets and `py_func` have no builtin ops. Feed the tensor after
them with `--inputs`.

## Detectors and other stubs

An export of the Object Detection API ends in a stub of zeros that is marked `TFLite_Detection_PostProcess`, or in
TensorFlow 1 in a node of that name. It takes one image. atoll gives it the meaning of LiteRT's op of that name, with
zeros in the rows past the count. A `.tflite` file gets that custom op, which every stock interpreter has; for TFLite
Micro, add it to the resolver with `AddDetectionPostprocess`. The other targets get plain ops, from a `.tflite` file
too. Micro refuses several classes for one box, which its kernel puts in the wrong rows.

A function that `experimental_implements` marks is a stub if it computes nothing from the elements of its arguments.
Any other stub is refused as a custom op of that name. A marked function with a real body converts as it is.

## Kernels

Where an op's type or rank is beyond a kernel's, atoll widens the type, merges axes or decomposes the op. What that
cannot reach is refused, such as float64 arithmetic on LiteRT without `--round-float64`. A dash is an op that this
target lowers to other ops, or refuses if it cannot.

| Op | LiteRT builtin | Types | Highest rank | Types on TFLite Micro | StableHLO |
| --- | --- | --- | --- | --- | --- |
"""


def types_of(kernel):
    return "-" if kernel is None else ", ".join(dtype.label for dtype in kernel.dtypes) or "any"


def kernel_row(name):
    kernel, lowering = LITERT.get(name), LOWERINGS.get(name)
    rank = "-" if kernel is None else "any" if kernel.max_rank == ANY_RANK else str(kernel.max_rank)
    builtin = "-" if kernel is None else EQUIVALENTS[name].name.upper() + " (some forms)" * bool(kernel.takes)
    stablehlo = "-" if lowering is None else "some forms" if lowering.suits else "yes"
    cells = [name.removeprefix("tf."), builtin, types_of(kernel), rank, types_of(micro.KERNELS.get(name)), stablehlo]
    return f"| {' | '.join(cells)} |\n"


def page():
    names = sorted(name for name in tf.op_names() if f"tf.{name}" in TABLE)
    kernels = "".join(map(kernel_row, sorted((LITERT.keys() & EQUIVALENTS.keys()) | (LOWERINGS.keys() & TABLE.keys()))))
    paragraphs = [textwrap.fill(", ".join(group), 120) for _, group in itertools.groupby(names, lambda name: name[0])]
    return "\n".join([HEAD.format(count=len(names)) + kernels, "## All ops\n", *(f"{text}\n" for text in paragraphs)])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
