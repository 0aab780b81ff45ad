"""What symbolic sizes conclude holds for any numbers in their place."""

import math
import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from atoll.ir import Size, Undecided, sizes

SYMBOLS = [Size.symbol("dim", None, 0), Size.symbol("dim", None, 1), Size.symbol("element", None, 2)]
FUNCTIONS = {"floordiv": operator.floordiv, "mod": operator.mod, "min": min, "max": max}
OPERATIONS = [
    *((each, each) for each in (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod)),
    (sizes.minimum, min),
    (sizes.maximum, max),
]
leaves = st.integers(-3, 8) | st.sampled_from(SYMBOLS)
expressions = st.recursive(leaves, lambda inner: st.tuples(st.sampled_from(OPERATIONS), inner, inner), max_leaves=6)


def number(dim, values):
    if isinstance(dim, int):
        return dim

    def of(atom):
        if atom.kind in FUNCTIONS:
            return FUNCTIONS[atom.kind](*(number(arg, values) for arg in atom.args))
        return values[atom.args[1]]

    return sum(scale * math.prod(map(of, atoms)) for atoms, scale in dim.terms.items())


def both_ways(expression, values):
    """The expression as a symbolic size, and computed on plain numbers."""
    if not isinstance(expression, tuple):
        return expression, number(expression, values)
    (symbolic, plain), *operands = expression
    (a, x), (b, y) = (both_ways(operand, values) for operand in operands)
    result = plain(x, y)
    return symbolic(a, b), result


@settings(derandomize=True, max_examples=400, deadline=None)
@given(expressions, expressions, st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(-9, 9)))
def test_conclusions_hold(left, right, values):
    try:
        (a, x), (b, y) = both_ways(left, values), both_ways(right, values)
    except ZeroDivisionError:
        return
    assert number(a, values) == x
    assert x >= 0 or not sizes.is_nonnegative(a)
    assert x <= y or not sizes.at_most(a, b)


def test_products_cancel():
    batch, length, _ = SYMBOLS
    assert batch * length * 12 // (4 * length) == 3 * batch
    assert (2 * batch + 1) // 2 == batch


def test_an_order_that_is_not_proved_is_undecided():
    batch, length, _ = SYMBOLS
    assert batch < batch + 1
    with pytest.raises(Undecided):
        _ = batch < length
