"""TensorFlow 1's TensorArrays, and the arrays that gather their gradients."""

from __future__ import annotations

from collections.abc import Sequence

from atoll.analysis import dataflow
from atoll.ir import Op, PartialShape, Value, module_pass
from atoll.ir.types import I64, meet_shapes
from atoll.ops import Builder
from atoll.ops.containers.list_shapes import CREATORS
from atoll.ops.containers.lists import ACCUMULATE, RESIZE, shape_operand

from .families import Families, Family, Parts, split
from .handles import HANDLE, check_handles, load, new_variable, store, trace_handles
from .lists import lower_lists

ARRAY, GRADIENT = "tf.TensorArrayV3", "tf.TensorArrayGradV3"
_ACCESSES = tuple(
    f"tf.TensorArray{verb}V3" for verb in ("Read", "Write", "Gather", "Scatter", "Concat", "Split", "Size", "Close")
)


@module_pass("tf-tensor-array-ops-decomposition")
def decompose_tensor_arrays(module: Op, *, keep_lists: bool = False) -> None:
    """Turns each TensorArray, and each of its gradients, into a local variable with a row for each element.

    Its size and its elements' shape have to be static. With `keep-lists`, the variable holds a list.
    """
    if not any(module.walk(ARRAY)):
        return
    others = set(module.walk(*CREATORS))
    arrays = _Arrays(trace_handles(module, ARRAY, "tensorarray_decomposed"))
    types = {value: [HANDLE] * len(arrays.lineage(family)) for family in arrays.origins for value in family.values}
    split(module, types, arrays.lower)
    if not keep_lists:
        lower_lists(module, open_sizes=False, spared=others)


class _Arrays:
    """A handle stands for the variable of its array, and for those of all gradients that are taken of it."""

    def __init__(self, families: Families) -> None:
        self.families = families
        self.origins: dict[Family, Op] = {}  # the op that makes the array, or the array whose gradient it is
        self.gradients: dict[Family, list[Family]] = {}
        for family in families.made_by(ARRAY):
            check_handles(family, [ARRAY], [*_ACCESSES, GRADIENT], "TensorArray")
            self._adopt(family, family.named(ARRAY)[0])

    def _adopt(self, family: Family, origin: Op) -> None:
        by_source: dict[str, list[Value]] = {}
        for op in family.named(GRADIENT):
            if self.families[op.operands[0]] is family:
                by_source.setdefault(op["source"], []).append(op.results[0])
        self.origins[family] = origin
        self.gradients[family] = [self.families.unite(handles) for handles in by_source.values()]
        for gradient in self.gradients[family]:
            check_handles(gradient, [], [*_ACCESSES, GRADIENT], "TensorArray")
            self._adopt(gradient, origin)

    def lineage(self, family: Family) -> list[Family]:
        return [family, *(each for gradient in self.gradients[family] for each in self.lineage(gradient))]

    def lower(self, op: Op, parts: Parts) -> None:
        b = Builder(op)
        if op.name == ARRAY:
            parts[op.results[0]] = self._create(b, op)
            op.results[1].replace_with(b.const(0.0))
            return
        family, variables = self.families[op.operands[0]], parts[op.operands[0]]
        origin = self.origins[family]
        if op.name == GRADIENT:
            by_family = dict(zip(self.lineage(family), variables, strict=True))
            parts[op.results[0]] = own = [by_family[each] for each in self.lineage(self.families[op.results[0]])]
            if origin["dynamic_size"]:
                store(b, own[0], b.TensorListResize(load(b, own[0]), b.TensorListLength(load(b, variables[0]))))
            op.results[1].replace_with(op.operands[1])
        elif op.results:
            new = _access(b, op, variables[0], origin, is_gradient=family is not self.families[origin.results[0]])
            for result, value in zip(op.results, new, strict=True):
                result.replace_with(value)

    def _create(self, b: Builder, op: Op) -> list[Value]:
        shape, family = shape_operand(op["element_shape"].dims), self.families[op.results[0]]
        variable = new_variable(b, b.TensorListReserve(shape, op.operands[0], element_dtype=op["dtype"]))
        count = len(self.lineage(family)) - 1
        if count:
            # A gradient starts as zeros like the elements, so it is made as late as it can be.
            b.move(_first_need(op, family))
        return [variable, *(new_variable(b, b.ZerosLike(load(b, variable))) for _ in range(count))]


def _first_need(creator: Op, family: Family) -> Op:
    """The first op in an array's block that takes a gradient of it, or hands it to a function that may."""
    needers = [op for op in (*family.named(GRADIENT), *family.carriers) if op.name not in dataflow.IDENTITIES]
    around = {each for op in needers for each in (op, *op.ancestors())}
    place = creator
    while place not in around and place.next is not None:
        place = place.next
    return place


def _access(b: Builder, op: Op, variable: Value, origin: Op, is_gradient: bool) -> Sequence[Value]:
    content, (_, *operands, flow), dtype = load(b, variable), op.operands, op.results[0].dtype
    how = {RESIZE: origin["dynamic_size"] and not is_gradient} | ({ACCUMULATE: True} if is_gradient else {})
    typed = op.results[0].type.plain.shape
    match op.name.removeprefix("tf.TensorArray").removesuffix("V3"):
        case "Size":
            return [b.TensorListLength(content)]
        case "Read":
            return [b.TensorListGetItem(content, *operands, shape_operand(typed), element_dtype=dtype)]
        case "Gather":
            shape = shape_operand(meet_shapes(op["element_shape"].dims, typed and typed[1:]))
            return [b.TensorListGather(content, *operands, shape, element_dtype=dtype)]
        case "Concat":
            rest: PartialShape | None = meet_shapes(op["element_shape_except0"].dims, typed and typed[1:])
            shape = shape_operand(None if rest is None else (None, *rest))
            return b.op("TensorListConcatV2", content, shape, b.const([], I64), element_dtype=dtype)
        case "Write":
            store(b, variable, b.TensorListSetItem(content, *operands, **how))
        case "Scatter":
            store(b, variable, b.TensorListScatterIntoExistingList(content, *reversed(operands), **how))
        case "Split":
            pieces = b.TensorListSplit(operands[0], shape_operand(origin["element_shape"].dims), operands[1])
            store(b, variable, b.AddN(content, pieces) if is_gradient else pieces)
    return [flow]
