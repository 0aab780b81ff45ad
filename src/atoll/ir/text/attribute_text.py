"""The text of attributes and locations."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..attributes import UNIT, DialectAttribute, FunctionType, ShapeAttr, Symbol, Verbatim, is_splat
from ..deferred import Deferred
from ..diagnostics import Loc
from ..numbers import float_text, rounded, to_bytes
from ..types import BOOL, F32, F64, I64, Array, DType, Type, dtype_of, type_of
from .tensor_proto import proto_text

IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_$.]*+"
_is_identifier = re.compile(IDENTIFIER).fullmatch
_needs_escapes = re.compile(r"[^ !#-\[\]-~]").search
_ESCAPES = {code: f"\\{code:02X}" for code in range(256) if _needs_escapes(chr(code))} | {ord("\\"): "\\\\"}
_MOST_LISTED = 100  # a longer array of numbers is written in hexadecimal


def string_text(string: str | bytes) -> str:
    if isinstance(string, str):
        if not _needs_escapes(string):
            return f'"{string}"'
        string = string.encode("utf-8", "surrogateescape")
    return f'"{string.decode("latin-1").translate(_ESCAPES)}"'


def name_text(name: str) -> str:
    return name if _is_identifier(name) else string_text(name)


def signature_text(inputs: Iterable[str], results: list[str]) -> str:
    single = len(results) == 1 and results[0][0] != "("
    return f"({', '.join(inputs)}) -> {results[0] if single else '(' + ', '.join(results) + ')'}"


def dictionary_text(attrs: Mapping[str, Any], elide_over: int | None = None) -> str:
    entries = (
        name_text(key) if value is UNIT else f"{name_text(key)} = {attribute_text(value, elide_over)}"
        for key, value in sorted(attrs.items())
    )
    return f"{{{', '.join(entries)}}}"


def attribute_text(attribute: object, elide_over: int | None = None, in_list: bool = False) -> str:
    """Arrays of more than `elide_over` elements are left out. In a list, i64 and f64 numbers go without their type."""
    match attribute:
        case str() | bytes():
            return string_text(attribute)
        case bool() | np.bool_():
            return "true" if attribute else "false"
        case int():
            return str(attribute) if in_list else f"{attribute} : i64"
        case float() | np.number():
            text, dtype = _number(attribute)
            return text if in_list and dtype in (I64, F64) and "x" not in text else f"{text} : {dtype!r}"
        case list():
            return f"[{', '.join([attribute_text(item, elide_over, in_list=True) for item in attribute])}]"
        case np.ndarray():
            return f"{_elements_text(attribute, elide_over)} : {type_of(attribute)!r}"
        case Deferred():
            return attribute_text(attribute.whole, elide_over)
        case dict():
            return dictionary_text(attribute, elide_over)
        case Symbol(name, attrs):
            return f"#tf_type.func<@{name_text(name)}, {dictionary_text(attrs)}>" if attrs else f"@{name_text(name)}"
        case ShapeAttr(None):
            return "#tf_type.shape<*>"
        case ShapeAttr(dims) if dims is not None:
            return f"#tf_type.shape<{'x'.join(str(dim) if type(dim) is int else '?' for dim in dims)}>"
        case FunctionType(inputs, results):
            return signature_text(map(repr, inputs), list(map(repr, results)))
        case Verbatim(text):
            return text
        case DialectAttribute():
            return str(attribute)
        case DType() | Type():
            return repr(attribute)
        case Loc():
            return f"loc({location_text(attribute)})"
        case tuple():
            texts, dtypes = zip(*map(_number, attribute), strict=True) if attribute else ((), (I64,))
            return f"array<{dtypes[0]!r}{': ' * bool(texts)}{', '.join(texts)}>"
    raise TypeError(f"{attribute!r} is no attribute")


def location_text(loc: Loc) -> str:
    frames = [_frame_text(loc)]
    while loc.caller is not None:
        loc = loc.caller
        frames.append(_frame_text(loc))
    return "".join(f"callsite({frame} at " for frame in frames[:-1]) + frames[-1] + ")" * (len(frames) - 1)


def _frame_text(loc: Loc) -> str:
    if loc.parts:
        place = f"fused[{', '.join(map(location_text, loc.parts))}]"
    else:
        place = f"{string_text(loc.file)}:{loc.line}:{loc.column}" if loc.file else ""
    if not loc.name and not loc.function:
        return place or "unknown"
    name = string_text(f"{loc.name}@{loc.function}" if loc.function else loc.name)
    return f"{name}({place})" if place else name


def _number(number: Any) -> tuple[str, DType]:
    array = rounded(number, F32) if type(number) is float else np.asarray(number)
    dtype = dtype_of(array)
    return _element_text(array.item(), dtype), dtype


def _element_text(element: Any, dtype: DType) -> str:
    match dtype.kind:
        case "float":
            return float_text(element, dtype)
        case "complex":
            part = F32 if dtype.numpy.itemsize == 8 else F64
            return f"({float_text(element.real, part)},{float_text(element.imag, part)})"
        case "bool":
            return "true" if element else "false"
        case "string":
            return string_text(element)
    return str(element)


def _elements_text(array: Array, elide_over: int | None) -> str:
    dtype = dtype_of(array)
    is_elided = elide_over is not None and array.size > elide_over
    if dtype.kind == "quantized" and not is_elided:
        return proto_text(array)
    if array.size == 0:
        return "dense<>"
    if array.size == 1 or is_splat(array) or _is_uniform(array):
        return f"dense<{_element_text(array.item(0), dtype)}>"
    if is_elided:
        return "dense_resource<__elided__>"
    if array.size > _MOST_LISTED and dtype is not BOOL and array.dtype != object:
        return f'dense<"0x{to_bytes(array, dtype).hex().upper()}">'
    texts = [_element_text(element, dtype) for element in array.ravel().tolist()]
    for dim in reversed(array.shape):
        texts = [f"[{', '.join(texts[start : start + dim])}]" for start in range(0, len(texts), dim)]
    return f"dense<{texts[0]}>"


def _is_uniform(array: Array) -> bool:
    """Compares bits, as 0.0 is not -0.0 and a NaN is itself."""
    if array.dtype == object:
        return len(set(array.flat)) == 1
    first = array.flat[:1].tobytes()
    return array.flat[-1:].tobytes() == first and array.tobytes() == first * array.size
