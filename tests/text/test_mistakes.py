"""Wrong text gets an error that shows the place, and never a traceback."""

import random
import re

import pytest

import atoll.dialects.syntax
import atoll.dialects.verifiers  # noqa: F401
from atoll.ir import Refusal
from atoll.ir.text import parse, to_text
from atoll.ir.verify import verify
from tests.support.lit import FILES

# Each text has ‸ where the caret must point.
MISTAKES = {
    '"a.b"(‸%x) : (i1) -> ()': "undeclared value '%x'",
    '%x = "a.b"() : () -> i1\n"a.b"(‸%x) : (f32) -> ()': "has type i1, but is used as f32",
    '%x = "a.b"() : () -> i1\n‸%x = "a.b"() : () -> i1': "redefinition of '%x'",
    '‸%x:2 = "a.b"() : () -> i1': "has 1 results, but 2 are named",
    '%x = "a.b"() : () -> i1\nfunc.func @f() -> i1 {\n return ‸%x : i1\n}': "undeclared value",
    "‸tf.Add %a, %b : i1": "write it in the generic form",
    '"a.b"() : () -> tensor<2x‸float>': "expected a type",
    '"a.b"() : () -> ‸!absent': "undefined alias",
    '"a.b"() {a = 1, ‸a = 2} : () -> ()': "duplicate attribute",
    '"a.b"() {a = ‸300 : i8} : () -> ()': "out of range",
    '"a.b"() {a = ‸1 : f32} : () -> ()': "expected a float",
    '"a.b"() {a = ‸"\\q"} : () -> ()': "unknown escape",
    '"a.b"() {a = ‸dense<[1, 2]> : tensor<3xi32>} : () -> ()': "shape [2], but the type has [3]",
    '"a.b"() {a = dense<‸[[1], 2]> : tensor<2x1xi32>} : () -> ()': "differ in shape",
    '"a.b"() {a = ‸dense<"0x000000"> : tensor<2xi16>} : () -> ()': "no whole number",
    '"a.b"() {a = ‸dense<1> : tensor<?xi32>} : () -> ()': "static shape",
    '"a.b"() {a = ‸dense<1> : tensor<999999999x999999999xi32>} : () -> ()': "at most",
    "func.func @f() {\n cf.br ‸^nowhere\n}": "no block '^nowhere'",
    "func.func @f() {\n return‸\n\n": "expected an op",
}


@pytest.mark.parametrize("marked", MISTAKES)
def test_the_caret_points_at_the_mistake(marked):
    *above, before = marked.partition("‸")[0].split("\n")
    with pytest.raises(Refusal) as raised:
        parse(marked.replace("‸", ""), "f.mlir")
    message, line, caret = str(raised.value).split("\n")
    assert message.startswith(f"f.mlir:{len(above) + 1}:{len(before) + 1}: error: ")
    assert MISTAKES[marked] in message
    assert line.startswith(before)
    assert caret == " " * len(before) + "^"


@pytest.mark.parametrize(
    ("start", "level"),
    [
        ("", '"a.b"() ({'),
        ("", "module {"),
        ("", "tf_executor.island wraps "),
        ("", "tf_executor.graph { tf_executor.island {"),
        ("#a = ", "["),
        ("#a = ", "{a = "),
        ("#a = ", "#tf_type.func<@f, {a = "),
        ("#a = dense<", "["),
        ("#a = loc(", "callsite("),
        ("#a = loc(", '"name"('),
        ("!a = ", "tensor<!tf_type.variant<"),
        ("!a = ", "("),
    ],
)
def test_endless_nesting_is_refused(start, level):
    with pytest.raises(Refusal, match="levels deep") as raised:
        parse(start + level * 10_000)
    assert len(str(raised.value)) < 400


@pytest.mark.parametrize(
    ("first", "step"),
    [
        ("#a0 = 1", "#a{1} = [#a{0}]"),
        ("#a0 = 1", "#a{1} = {{x = #a{0}, y = #a{0}}}"),
        ("!a0 = i1", "!a{1} = tuple<!a{0}, !a{0}>"),
        ("!a0 = i1", "!a{1} = !tf_type.variant<tensor<!a{0}>>"),
        ("#a0 = loc(unknown)", "#a{1} = loc(callsite(#a{0} at #a{0}))"),
    ],
)
def test_aliases_that_grow_without_end_are_refused(first, step):
    with pytest.raises(Refusal, match="too large or too deep"):
        parse("\n".join([first, *(step.format(index, index + 1) for index in range(2000))]))


def test_a_long_chain_of_callers_is_no_nesting():
    text = '"a.b"() : () -> () loc(' + 'callsite("f" at ' * 500 + "unknown" + ")" * 501
    assert text in to_text(parse(text), debug_info=True)


def test_a_huge_splat_costs_nothing():
    text = '"a.b"() {a = dense<1.500000e+00> : tensor<100000x100000x100xf32>} : () -> ()'
    assert text in to_text(parse(text))


def test_damaged_text_is_refused_or_printed():
    """Drops or swaps a token of each case of the FileCheck tests."""
    rng, accepted = random.Random(0), 0
    cases = [re.sub("//.*", "", case) for path in FILES for case in path.read_text(encoding="utf-8").split("// -----")]
    for case in rng.choices(cases, k=2000):
        tokens = re.findall(r'\s*(?:"[^"\n]*"|[%@#!^]?[\w.]+|\S)', case)
        tokens[rng.randrange(len(tokens))] = rng.choice(["", rng.choice(tokens)])
        try:
            module = parse("".join(tokens))
            verify(module)
        except Refusal:
            continue
        assert to_text(parse(to_text(module, debug_info=True))) == to_text(module)
        accepted += 1
    assert accepted > 10
