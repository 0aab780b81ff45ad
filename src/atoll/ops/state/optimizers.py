"""The fused optimiser steps, ResourceApply* and ResourceSparseApply*.

Each formula takes the values of the op's variables and then its other operands, and gives the variables' new values.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from atoll.dialects import tf
from atoll.ir import Op, Value

from ..builder import Builder
from ..table import Function, Meaning, expands
from .variables import assign, read

New: TypeAlias = Sequence[Value]


def _optimizer(name: str) -> Callable[[Function], Function]:
    def register(formula: Function) -> Function:
        step = Meaning(formula)

        @expands(f"ResourceApply{name}")
        def dense(b: Builder, *operands: Value, op: Op) -> list[Value]:
            handles = [operand for operand in operands if operand.dtype.kind == "resource"]
            old = [read(b, handle, op["T"]) for handle in handles]
            for handle, new in zip(handles, step(op, b, *old, *operands[len(old) :]), strict=True):
                assign(b, handle, new)
            return []

        @expands(f"ResourceSparseApply{name}")
        def sparse(b: Builder, *operands: Value, op: Op) -> list[Value]:
            _apply_to_rows(b, op, step, operands)
            return []

        return formula

    return register


def _apply_to_rows(b: Builder, op: Op, step: Meaning, operands: Sequence[Value]) -> None:
    """A sparse step has the operands of the dense one, and `indices` right after the gradient."""
    entry = tf.op_def(op.name.removeprefix("tf."))
    assert entry is not None
    at = [arg.name for arg in entry.inputs].index("indices")
    handles = [operand for operand in operands if operand.dtype.kind == "resource"]

    def apply(gradient: Value, indices: Value) -> list[Value]:
        old = [b.ResourceGather(handle, indices, dtype=gradient.dtype) for handle in handles]
        others = (*operands[len(old) : at - 1], gradient, *operands[at + 1 :])
        for handle, new in zip(handles, step(op, b, *old, *others), strict=True):
            b.op("ResourceScatterUpdate", handle, indices, new)
        return []

    gradient, indices = operands[at - 1 : at + 1]
    if indices.made_by("tf.Unique") and indices.index == 0:
        apply(gradient, indices)
    else:  # a row that is named twice takes two steps
        b.repeat(indices.shape[0], [], lambda i: apply(b.slice(gradient, 0, i, 1), b.slice(indices, 0, i, 1)))


def _average(old: Value, new: Value, decay: Value) -> Value:
    return old + (new - old) * (1 - decay)


def _shrink(b: Builder, x: Value, amount: Value) -> Value:
    return b.Sign(x) * b.Maximum(b.Abs(x) - amount, 0)


@_optimizer("GradientDescent")
def _descent(b: Builder, x: Value, rate: Value, g: Value) -> New:
    return [x - rate * g]


@_optimizer("ProximalGradientDescent")
def _proximal_descent(b: Builder, x: Value, rate: Value, l1: Value, l2: Value, g: Value) -> New:
    return [_shrink(b, x - rate * g, rate * l1) / (1 + l2 * rate)]


@_optimizer("Momentum")
def _momentum(b: Builder, x: Value, speed: Value, rate: Value, g: Value, keep: Value, *, use_nesterov: bool) -> New:
    speed = speed * keep + g
    return [x - rate * (g + speed * keep if use_nesterov else speed), speed]


@_optimizer("KerasMomentum")
def _keras_momentum(
    b: Builder, x: Value, speed: Value, rate: Value, g: Value, keep: Value, *, use_nesterov: bool
) -> New:
    speed = speed * keep - g * rate
    return [x + (speed * keep - g * rate if use_nesterov else speed), speed]


@_optimizer("Adagrad")
def _adagrad(b: Builder, x: Value, squares: Value, rate: Value, g: Value, *, update_slots: bool) -> New:
    squares = squares + g * g if update_slots else squares
    return [x - g * rate * b.Rsqrt(squares), squares]


@_optimizer("AdagradV2")
def _adagrad_v2(
    b: Builder, x: Value, squares: Value, rate: Value, epsilon: Value, g: Value, *, update_slots: bool
) -> New:
    squares = squares + g * g if update_slots else squares
    return [x - g * rate / (b.Sqrt(squares) + epsilon), squares]


@_optimizer("ProximalAdagrad")
def _proximal_adagrad(b: Builder, x: Value, squares: Value, rate: Value, l1: Value, l2: Value, g: Value) -> New:
    squares = squares + g * g
    return [*_proximal_descent(b, x, rate * b.Rsqrt(squares), l1, l2, g), squares]


@_optimizer("AdagradDA")
def _dual_averaging(b: Builder, *operands: Value) -> New:
    x, total, squares, g, rate, l1, l2, count = operands
    total, squares, steps = total + g, squares + g * g, b.cast(count, x.dtype)
    return [-rate * _shrink(b, total, steps * l1) / (l2 * steps * rate + b.Sqrt(squares)), total, squares]


@_optimizer("Adadelta")
def _adadelta(b: Builder, *operands: Value) -> New:
    x, squares, moves, rate, decay, epsilon, g = operands
    squares = _average(squares, g * g, decay)
    move = b.Sqrt(moves + epsilon) * b.Rsqrt(squares + epsilon) * g
    return [x - move * rate, squares, _average(moves, move * move, decay)]


@_optimizer("RMSProp")
def _rms_prop(b: Builder, *operands: Value) -> New:
    x, square, speed, rate, decay, keep, epsilon, g = operands
    square = _average(square, g * g, decay)
    speed = speed * keep + g * rate / b.Sqrt(square + epsilon)
    return [x - speed, square, speed]


@_optimizer("CenteredRMSProp")
def _centered_rms_prop(b: Builder, *operands: Value) -> New:
    x, mean, square, speed, rate, decay, keep, epsilon, g = operands
    mean, square = _average(mean, g, decay), _average(square, g * g, decay)
    speed = speed * keep + g * rate / b.Sqrt(square - mean * mean + epsilon)
    return [x - speed, mean, square, speed]


@_optimizer("Adam")
def _adam(b: Builder, *operands: Value, use_nesterov: bool) -> New:
    x, m, v, power1, power2, rate, beta1, beta2, epsilon, g = operands
    m, v = _average(m, g, beta1), _average(v, g * g, beta2)
    direction = _average(m, g, beta1) if use_nesterov else m
    return [x - direction * (rate * b.Sqrt(1 - power2) / (1 - power1)) / (b.Sqrt(v) + epsilon), m, v]


@_optimizer("AdamWithAmsgrad")
def _amsgrad(b: Builder, *operands: Value) -> New:
    x, m, v, peak, power1, power2, rate, beta1, beta2, epsilon, g = operands
    m, v = _average(m, g, beta1), _average(v, g * g, beta2)
    peak = b.Maximum(peak, v)
    return [x - m * (rate * b.Sqrt(1 - power2) / (1 - power1)) / (b.Sqrt(peak) + epsilon), m, v, peak]


@_optimizer("AdaMax")
def _adamax(b: Builder, *operands: Value) -> New:
    x, m, v, power1, rate, beta1, beta2, epsilon, g = operands
    m, v = _average(m, g, beta1), b.Maximum(beta2 * v, b.Abs(g))
    return [x - rate / (1 - power1) * (m / (v + epsilon)), m, v]


@_optimizer("AddSign")
def _add_sign(b: Builder, *operands: Value) -> New:
    x, m, rate, alpha, weight, beta, g = operands
    m = _average(m, g, beta)
    return [x - rate * (alpha + weight * b.Sign(g) * b.Sign(m)) * g, m]


@_optimizer("PowerSign")
def _power_sign(b: Builder, *operands: Value) -> New:
    x, m, rate, log_base, weight, beta, g = operands
    m = _average(m, g, beta)
    return [x - rate * b.Exp(log_base * weight * b.Sign(g) * b.Sign(m)) * g, m]


@_optimizer("FtrlV2")
def _ftrl_v2(b: Builder, *operands: Value, multiply_linear_by_lr: bool) -> New:
    x, squares, linear, g, rate, l1, l2, shrinkage, power = operands
    new_squares, pull = squares + g * g, g + 2 * shrinkage * x
    before, after = squares**-power, new_squares**-power
    if multiply_linear_by_lr:
        pull, l1, l2 = pull * rate, l1 * rate, l2 * rate
    else:
        before, after = before / rate, after / rate
    linear = linear + pull - (after - before) * x
    return [b.where(b.Abs(linear) > l1, -_shrink(b, linear, l1) / (after + 2 * l2), 0), new_squares, linear]


@_optimizer("Ftrl")
def _ftrl(b: Builder, *operands: Value, multiply_linear_by_lr: bool) -> New:
    *others, power = operands
    return _ftrl_v2(b, *others, b.const(0, power.dtype), power, multiply_linear_by_lr=multiply_linear_by_lr)
