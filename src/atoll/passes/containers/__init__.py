"""Lists, TensorArrays, stacks and optionals become plain tensors."""

from functools import partial

from atoll.ir.passes import Pass

from .lists import decompose_lists

TO_TENSORS: list[Pass] = [partial(decompose_lists, open_sizes=True)]
