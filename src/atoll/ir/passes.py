"""Passes are plain functions of a module. This table gives them their flags, and runs lists of them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Concatenate, ParamSpec, TypeAlias

from .graph import Op

Options = ParamSpec("Options")
Pass: TypeAlias = Callable[[Op], None]
Observer: TypeAlias = Callable[[str, Op], None]  # called with the name of each pass that has run, and the module
PASSES: dict[str, Callable[..., None]] = {}


def module_pass(
    flag: str,
) -> Callable[[Callable[Concatenate[Op, Options], None]], Callable[Concatenate[Op, Options], None]]:
    """Offers a function to `atoll opt` as `--flag`. Its keyword arguments are the options, its docstring the help."""

    def register(run: Callable[Concatenate[Op, Options], None]) -> Callable[Concatenate[Op, Options], None]:
        PASSES[flag] = run
        return run

    return register


def function_pass(
    flag: str,
) -> Callable[[Callable[Concatenate[Op, Options], None]], Callable[Concatenate[Op, Options], None]]:
    """As `module_pass`, for a pass that looks at one function at a time. The result takes a module or a function."""

    def register(run: Callable[Concatenate[Op, Options], None]) -> Callable[Concatenate[Op, Options], None]:
        @functools.wraps(run)
        def on_each(root: Op, /, *args: Options.args, **options: Options.kwargs) -> None:
            if root.name == "builtin.module":
                for op in root.body.ops:
                    on_each(op, *args, **options)
            elif root.name == "func.func" and root.body.first is not None:
                run(root, *args, **options)

        return module_pass(flag)(on_each)

    return register


def name_of(step: Callable[..., None]) -> str:
    run = step.func if isinstance(step, functools.partial) else step
    return next((flag for flag, known in PASSES.items() if known is run), run.__name__)


def run_passes(module: Op, steps: Iterable[Pass], observe: Observer | None = None) -> None:
    for step in steps:
        step(module)
        if observe:
            observe(name_of(step), module)
