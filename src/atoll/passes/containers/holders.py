"""Lists in variables and in other lists. A holder of something that has parts becomes a holder for each part."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

from atoll.dialects.resources import LOCAL_VARIABLE
from atoll.ir import Op, Type, Unsupported, Value
from atoll.ir.types import RESOURCE, VARIANT
from atoll.ops import Builder
from atoll.ops.containers.list_shapes import BLANKS, LIST_OPS, QUERIES, operand

from .families import LIST, ON_LISTS, PUTS, TAKES, Families, Family, Parts, split

_HOLDER_OPS = (*BLANKS, *PUTS, *TAKES, *QUERIES, *ON_LISTS, LOCAL_VARIABLE, "tf.TensorListResize")


class Holders(dict[Family, list[Family]]):
    """For each family that is held, the variables and lists that hold it, directly or not."""

    def __init__(self, families: Families) -> None:
        super().__init__()
        self.families = families
        for family in families.all():
            inner = families.held_by(family)
            while inner is not None and family not in self.setdefault(inner, []):
                self[inner].append(family)
                inner = families.held_by(inner)

    def require_known_uses(self, family: Family) -> None:
        """Raises `Unsupported` unless each op that touches the family, or one that holds it, can be rewritten."""
        _require_only(family, (*LIST_OPS, *ON_LISTS))
        for holder in self.get(family, ()):
            _require_only(holder, _HOLDER_OPS)

    def split(self, part_types: Mapping[Family, Sequence[Type]], lower: Callable[[Builder, Op, Parts], None]) -> None:
        """As `families.split`, for these families and their holders. `lower` gets only the ops of the former."""
        types = {value: parts for family, parts in part_types.items() for value in family.values}
        contents: dict[Value, Sequence[Type]] = {}
        for family, parts in part_types.items():
            for holder in self.get(family, ()):
                inner = parts if self.families.held_by(holder) is family else [LIST] * len(parts)
                is_variable = bool(holder.named(LOCAL_VARIABLE))
                outer = [Type(RESOURCE.holding(each) if is_variable else VARIANT, ()) for each in inner]
                types.update(dict.fromkeys(holder.values, outer))
                contents.update(dict.fromkeys(holder.values, inner))

        def lower_any(op: Op, parts: Parts) -> None:
            with Builder(op) as b:
                if holder := next((value for value in (*op.operands, *op.results) if value in contents), None):
                    _replicate(b, op, parts, types, contents[holder])
                else:
                    lower(b, op, parts)

        split(self.families.symbols.module, types, lower_any)


def _require_only(family: Family, names: Collection[str]) -> None:
    if family.is_exposed:
        raise Unsupported("the list is an input, an output or a variable of the model", "Stack it into a tensor.")
    for op in family.ops:
        if op.name not in names:
            raise Unsupported(f"the list is used by {op.name.removeprefix('tf.')}")


def _replicate(
    b: Builder, op: Op, parts: Parts, types: Mapping[Value, Sequence[Type]], contents: Sequence[Type]
) -> None:
    shape, copies = operand(op, "element_shape"), []
    for index, content in enumerate(contents):
        operands = [parts[v][index] if v in parts else b.const(-1) if v is shape else v for v in op.operands]
        result_types = [types[result][index] if result in types else result.type for result in op.results]
        attrs = op.attrs | ({"element_dtype": content.dtype} if op.name in BLANKS else {})
        copies.append(b.create(op.name, operands, result_types, attrs).results)
    for result, new in zip(op.results, zip(*copies, strict=True), strict=True):
        if result in types:
            parts[result] = new
        else:
            result.replace_with(b.const(-1, result.dtype) if op.name == "tf.TensorListElementShape" else new[0])
