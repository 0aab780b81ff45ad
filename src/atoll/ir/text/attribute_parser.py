"""Reading types, attributes and locations, and their aliases."""

from __future__ import annotations

import re
from typing import Any

from ..attributes import UNIT, FunctionType, ShapeAttr, Symbol, Verbatim
from ..diagnostics import NOWHERE, Loc
from ..numbers import BadLiteral, numbers
from ..types import BF16, BOOL, F32, F64, I64, RESOURCE, VARIANT, DType, PartialShape, Type, bare, dtype_named
from .aliases import Aliases
from .attribute_text import IDENTIFIER, attribute_text, name_text
from .elements import NUMBER, Elements
from .scanner import Scanner, token
from .syntax import ATTRIBUTES, TYPES
from .tensor_proto import proto_array

_ALIAS_NAME = r"[#!][\w$.-]++"
_PREFIXED_NAME = token(_ALIAS_NAME)
_LOCATION_ALIAS = re.compile(rf"^[ \t]*({_ALIAS_NAME})\s*=\s*loc\b", re.MULTILINE)
_SCALAR_TYPE = token(r"(?:[su]?i\d+|f(?:16|32|64|80|128|\dE\w+)|bf16|tf32|index|none)\b")
_DIMENSIONS = token(r"\*\s*x|(?:(?:\d{1,18}|\?)\s*x\s*)*+")
_SHAPE = token(r"\*|(?:(?:\d{1,18}|\?)\s*x?\s*)*+")
_DIMENSION = re.compile(r"\d+|\?")
_NODE_LOCATION = token(r'loc\("[^"\\\n]*+"\)')
_RANGE_END = token(r"\d*:\d+")
_WORD = re.compile(IDENTIFIER)
_ELEMENTS_KEPT_AS_TEXT = ("sparse", "dense_resource", "affine_map", "affine_set", "strided")

# Guesses at where a text ends, for `remembered`.
_TENSOR = r"tensor<[^<>\n]*+(?:<[^<>\n]*+(?:<[^<>\n]*+>[^<>\n]*+)*+>[^<>\n]*+)*+>"
_TENSOR_TEXT = token(_TENSOR)
_SIGNATURE_TEXT = token(rf"\([^()\n]*+\) -> (?:{_TENSOR}|\([^()\n]*+\))")
_DICTIONARY_TEXT = token(r"\{[^}]{0,1000}+\}")
_PROPERTIES_TEXT = token(r"<\{[^}]{0,1000}+\}>")


def _dimensions(text: str) -> PartialShape | None:
    return None if "*" in text else tuple(None if dim == "?" else int(dim) for dim in _DIMENSION.findall(text))


def _node(text: str) -> Loc:
    name, _, function = text.partition("@")
    return Loc(name, function)


class AttributeParser(Scanner):
    def __init__(self, text: str, filename: str, first_line: int) -> None:
        super().__init__(text, filename, first_line)
        self._aliases = Aliases()
        self._alias_ends: dict[int, int] = {}  # by where each definition begins
        self._has_read_ahead = False

    def alias_definition(self) -> None:
        """`#name = attribute` or `!name = type`."""
        if (start := self.at) not in self._alias_ends:
            name = self.token(_PREFIXED_NAME, "an alias")
            if name in self._aliases:
                raise self.error(f"redefinition of alias '{name}'", start)
            self.expect("=")
            if not self._aliases.define(name, self.type() if name[0] == "!" else self.attribute()):
                raise self.error(f"'{name}' stands for too large or too deep a text", start)
            self._alias_ends[start] = self.at
        self.at = self._alias_ends[start]

    def _alias(self, name: str, at: int) -> Any:
        if name not in self._aliases and not self._has_read_ahead:
            # The aliases of locations stand at the end of a file, after their uses.
            self._has_read_ahead, resume = True, self.at
            for match in _LOCATION_ALIAS.finditer(self.text, resume):
                self.at = match.start(1)
                self.alias_definition()
            self.at = resume
        if name not in self._aliases:
            raise self.error(f"undefined alias '{name}'", at)
        return self._aliases[name]

    # Types

    def type(self) -> Type:
        if self.sees("tensor"):
            return self.remembered(_TENSOR_TEXT, lambda: self.nested(self._tensor_type))
        if scalar := self.accept_token(_SCALAR_TYPE):
            return bare(scalar)
        if self.sees("!"):
            return self._dialect_type()
        if self.sees("("):
            return bare(attribute_text(self.signature()))
        for container in ("complex", "tuple"):
            if self.accept_keyword(container):
                return bare(f"{container}<{', '.join(map(repr, self.enclosed('<', self.type, '>')))}>")
        for container in ("memref", "vector"):
            if self.accept_keyword(container):
                return bare(container + self.angled())
        raise self.error("expected a type")

    def types(self) -> list[Type]:
        return self.separated(self.type)

    def result_types(self) -> list[Type]:
        """One type, or any number in parentheses."""
        return self.enclosed("(", self.type, ")") if self.sees("(") else [self.type()]

    def signature(self) -> FunctionType:
        """`(A, B) -> C`"""
        return self.remembered(_SIGNATURE_TEXT, self._signature)

    def _signature(self) -> FunctionType:
        inputs = self.enclosed("(", self.type, ")")
        self.expect("->")
        return FunctionType(tuple(inputs), tuple(self.result_types()))

    def _tensor_type(self) -> Type:
        self.keyword("tensor")
        self.expect("<")
        shape = _dimensions(self.token(_DIMENSIONS, "dimensions"))
        start, element = self.at, self.type()
        if element.is_tensor:
            raise self.error("a tensor cannot be the element of a tensor", start)
        type = Type(element.dtype, shape)
        if self.accept(","):
            type = bare(f"{repr(type)[:-1]}, {attribute_text(self.attribute())}>")
        self.expect(">")
        return type

    def _dialect_type(self) -> Type:
        start, name = self.at, self.token(_PREFIXED_NAME, "a type")
        if name in (RESOURCE.name, VARIANT.name) and self.sees("<"):
            return Type(dtype_named(name).holding(*self.enclosed("<", self.type, ">")), None, is_tensor=False)
        if "." not in name and not self.sees("<"):
            aliased: Type = self._alias(name, start)
            return aliased
        try:
            return bare(TYPES.get(name.partition(".")[0], str)(name + self.angled()))
        except ValueError as error:
            raise self.error(str(error), start) from None

    # Attributes

    def attrs(self, keyword: str = "") -> dict[str, Any]:
        """`{a = 1}` or `keyword {a = 1}`, or nothing."""
        if self.accept_keyword(keyword) if keyword else self.sees("{"):
            return dict(self.remembered(_DICTIONARY_TEXT, self._dictionary))
        return {}

    def properties(self) -> dict[str, Any]:
        """`<{a = 1}>`, or nothing."""
        return dict(self.remembered(_PROPERTIES_TEXT, self._properties)) if self.sees("<") else {}

    def _properties(self) -> dict[str, Any]:
        self.expect("<")
        attrs = self._dictionary()
        self.expect(">")
        return attrs

    def symbol(self) -> str:
        self.expect("@")
        return self.name("the name of a symbol")

    def attribute(self) -> Any:
        start = self.at
        try:
            return self._attribute()
        except BadLiteral as error:
            raise self.error(str(error), start) from None

    def _attribute(self) -> Any:
        if (literal := self.accept_token(NUMBER)) is not None:
            return self._number(literal)
        match self.text[self.at : self.at + 1]:
            case '"':
                return self.string()
            case "[":
                return self.enclosed("[", self.attribute, "]")
            case "{":
                return self.attrs()
            case "@":
                return self._symbol_reference()
            case "#":
                return self._dialect_attribute()
            case "(":
                return self.signature()
            case "!":
                return self._type_attribute()
        if (word := _WORD.match(self.text, self.at)) is None:
            raise self.error("expected an attribute")
        return self._keyword_attribute(word[0])

    def _keyword_attribute(self, keyword: str) -> Any:
        if keyword == "loc":
            return self.location()
        if keyword not in ("dense", "array", "unit", *_ELEMENTS_KEPT_AS_TEXT):
            return self._type_attribute()
        self.advance(len(keyword))
        if keyword == "dense":
            return self._dense()
        if keyword == "array":
            return self._array()
        return UNIT if keyword == "unit" else self._verbatim(keyword)

    def _type_attribute(self) -> Type | DType:
        type = self.type()
        return type if type.is_tensor else type.dtype

    def _dictionary(self) -> dict[str, Any]:
        attrs: dict[str, Any] = {}

        def entry() -> None:
            start, key = self.at, self.name("the name of an attribute")
            if key in attrs or key[:1] in ("", "^"):
                raise self.error(f"{'duplicate' if key in attrs else 'invalid'} attribute name '{key}'", start)
            attrs[key] = self.attribute() if self.accept("=") else UNIT

        self.enclosed("{", entry, "}")
        return attrs

    def _number(self, literal: str) -> Any:
        if literal.isalpha():
            return literal == "true"
        type = self.type() if self.accept(":") else bare((F64 if "." in literal else I64).name)
        if type.is_tensor or type.dtype is BF16 or type.dtype.kind not in ("bool", "int", "uint", "float"):
            return Verbatim(f"{literal} : {type!r}")
        return self._scalars([literal], type.dtype)[0]

    @staticmethod
    def _scalars(literals: list[str], dtype: DType) -> list[Any]:
        array = numbers(literals, dtype)
        return list(array.tolist() if dtype in (BOOL, I64, F32) else array)

    def _array(self) -> tuple[Any, ...] | Verbatim:
        self.expect("<")
        dtype = self.type().dtype
        literals = self.separated(lambda: self.token(NUMBER, "a number")) if self.accept(":") else []
        self.expect(">")
        if dtype.kind not in ("bool", "int", "uint", "float"):
            raise BadLiteral(f"an array cannot hold {dtype!r}")
        return tuple(self._scalars(literals, dtype)) if literals or dtype is I64 else Verbatim(f"array<{dtype!r}>")

    def _dense(self) -> Any:
        start = self.at
        self.expect("<")
        elements = Elements(self)
        self.expect(":")
        type = self.type()
        if type.dtype.kind not in ("opaque", "resource", "variant"):
            return elements.array(type)
        self.at = start
        return self._verbatim("dense")

    def _verbatim(self, name: str) -> Any:
        text = name + self.angled()
        if not self.accept(":"):
            return Verbatim(text)
        type = self.type()
        return Verbatim(f"{text} : {type!r}") if (array := proto_array(text, type)) is None else array

    def _symbol_reference(self) -> Symbol | Verbatim:
        names = [self.symbol()]
        while self.accept("::"):
            names.append(self.symbol())
        return Symbol(names[0]) if len(names) == 1 else Verbatim("::".join(f"@{name_text(name)}" for name in names))

    def _dialect_attribute(self) -> Any:
        start, name = self.at, self.token(_PREFIXED_NAME, "an attribute")
        if name in ATTRIBUTES and self.sees("<"):
            return ATTRIBUTES[name](self)
        if name not in ("#tf_type.shape", "#tf_type.func"):
            return self._verbatim(name) if "." in name or self.sees("<") else self._alias(name, start)
        self.expect("<")
        attribute: ShapeAttr | Symbol
        if name == "#tf_type.shape":
            attribute = ShapeAttr(_dimensions(self.token(_SHAPE, "dimensions")))
        else:
            function = self.symbol()
            self.expect(",")
            attribute = Symbol(function, self.attrs() or None)
        self.expect(">")
        return attribute

    # Locations

    def location(self) -> Loc | None:
        """`loc(...)`, or nothing."""
        if not self.sees("loc"):
            return None
        if commonest := self.accept_token(_NODE_LOCATION):
            return _node(commonest[len('loc("') : -len('")')])
        return self._parenthesized_location() if self.accept_keyword("loc") else None

    def _parenthesized_location(self) -> Loc:
        self.expect("(")
        loc = self.nested(self._location)
        self.expect(")")
        return loc

    def _location(self) -> Loc:
        callees = []
        while self.accept_keyword("callsite"):
            self.expect("(")
            callees.append(self.nested(self._location))
            self.keyword("at")
        loc = self._frame()
        for callee in reversed(callees):
            self.expect(")")
            loc = (Loc(parts=(callee,)) if callee.caller else callee)._replace(caller=loc)
        return loc

    def _frame(self) -> Loc:
        start = self.at
        if self.sees('"'):
            return self._named_location(self.string())
        if self.sees("#") and isinstance(loc := self._alias(self.token(_PREFIXED_NAME, "an alias"), start), Loc):
            return loc
        if self.accept_keyword("unknown"):
            return NOWHERE
        if self.accept_keyword("fused"):
            self.angled()
            return Loc(parts=tuple(self.enclosed("[", self._location, "]")))
        raise self.error("expected a location", start)

    def _named_location(self, text: str) -> Loc:
        if self.accept(":"):
            loc = Loc(file=text, line=self.integer(), column=self.integer() if self.accept(":") else 0)
            if self.accept_keyword("to"):  # of a range only the start is kept
                self.token(_RANGE_END, "the end of a range")
            return loc
        node = _node(text)
        place = self._parenthesized_location() if self.sees("(") else NOWHERE
        if place.name or place.caller:
            return node._replace(parts=(place,))
        return place._replace(name=node.name, function=node.function)
