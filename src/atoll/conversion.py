"""`atoll.convert`: read, compile, write."""

from __future__ import annotations

import gc
import io
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import BinaryIO, Unpack

from atoll import outputs, pipeline, sources
from atoll.dialects import stablehlo, tf_saved_model, tfl
from atoll.ir import Array, Op, UsageError, Value
from atoll.ir.diagnostics import printable
from atoll.ir.passes import Observer, run_passes
from atoll.sources import PathLike, Selection
from atoll.targets import Options

TARGETS = ("tflite", "stablehlo", "graphdef", "mlir")
_BY_SUFFIX = {".tflite": "tflite", ".pb": "graphdef", ".mlir": "stablehlo", ".mlirbc": "stablehlo"}


@dataclass(frozen=True)
class Tensor:
    """An input or output. An open dimension is None, and so is a shape of unknown rank."""

    dtype: str
    shape: tuple[int | None, ...] | None

    @classmethod
    def of(cls, value: Value) -> Tensor:
        return cls(value.dtype.label, value.type.plain.shape)  # type: ignore[arg-type]

    def __str__(self) -> str:
        dims = "..." if self.shape is None else ", ".join("?" if dim is None else str(dim) for dim in self.shape)
        return f"{self.dtype}[{dims}]"


@dataclass(frozen=True)
class Signature:
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]

    def __str__(self) -> str:
        sides = (
            ", ".join(f"{printable(name)}: {t}" for name, t in side.items()) for side in (self.inputs, self.outputs)
        )
        return "({}) -> ({})".format(*sides)


def signatures_of(module: Op, dialect: ModuleType = tf_saved_model) -> dict[str, Signature]:
    def described(values: dict[str, Value]) -> dict[str, Tensor]:
        return {name: Tensor.of(value) for name, value in values.items()}

    functions = dialect.signatures(module).items()
    return {key: Signature(described(dialect.inputs(f)), described(dialect.outputs(f))) for key, f in functions}


@dataclass(frozen=True)
class Conversion:
    """What `convert` made. Printing it gives a summary."""

    target: str
    path: Path | None
    data: bytes | None  # the converted model, where no output was named
    size: int  # in bytes
    signatures: dict[str, Signature]
    ops: dict[str, int]  # how many of each kind
    state: dict[str, Array]  # for StableHLO, the first values of the variables that the caller has to keep

    def __str__(self) -> str:
        size = f"{self.size / 1e6:.1f} MB" if self.size >= 1e6 else f"{self.size / 1e3:.1f} kB"
        head = f"{printable(str(self.path or 'in memory'))}: {self.target}, {size}, {sum(self.ops.values())} ops"
        return "\n".join([head, *(f"  {printable(key)}{signature}" for key, signature in self.signatures.items())])


def convert(
    model: PathLike,
    output: PathLike | None = None,
    *,
    to: str | None = None,
    runtime: str = "litert",
    max_list_size: int | None = None,
    pad_outputs: bool = False,
    raw: bool = False,
    observe: Observer | None = None,
    **selection: Unpack[Selection],
) -> Conversion:
    """Converts a model, or raises an `AtollError` and leaves `output` as it was.

    `to` is one of `TARGETS`; by default the suffix of `output` tells. With no `output`, the result has the `data`.
    `raw` only translates, and runs no pass. `observe` is called after each pass, with its name and the module.
    """
    path = None if output is None else Path(output)
    target, options = _target(to, path), Options(runtime, max_list_size, pad_outputs)
    if path:
        outputs.check_is_no_part_of(path, Path(model))
    with _no_collection(), outputs.replacing(path) if path else nullcontext(io.BytesIO()) as file:
        module = sources.read(model, keep_edges=raw, **selection)
        passes = pipeline.passes_from_tflite if tfl.SCHEMA_VERSION in module.attrs else pipeline.passes
        run_passes(module, [] if raw else passes(target, options), observe)
        signatures, ops = (
            signatures_of(module, stablehlo if target == "stablehlo" else tf_saved_model),
            _count_ops(module),
        )
        state = _write(module, target, file, path)
        data = file.getvalue() if isinstance(file, io.BytesIO) else None
        return Conversion(target, path, data, file.tell() if file.seekable() else 0, signatures, ops, state)


def _target(to: str | None, path: Path | None) -> str:
    target = to or (_BY_SUFFIX.get(path.suffix) if path else "tflite")
    if target not in TARGETS:
        given = f"'{to}' is no target" if to else f"the suffix of {path} names no target"
        raise UsageError(f"{given}. Choose one with --to: {', '.join(TARGETS)}.")
    return target


def _write(module: Op, target: str, file: BinaryIO, path: Path | None) -> dict[str, Array]:
    """Gives the state that the file cannot hold."""
    if target == "stablehlo":
        return _write_stablehlo(module, file, path)
    if target == "tflite":
        from atoll.formats import tflite

        tflite.write(module, file)
    elif target == "graphdef":
        from atoll.formats import graphdef

        graphdef.write(module, file)
    else:
        import atoll.dialects.syntax  # noqa: F401
        from atoll.ir.text import to_text

        file.write(to_text(module).encode())
    return {}


def _write_stablehlo(module: Op, file: BinaryIO, path: Path | None) -> dict[str, Array]:
    from atoll.formats import stablehlo as files

    files.write(module, file, bytecode=path is not None and path.suffix == files.BYTECODE_SUFFIX)
    if (state := files.first_state(module)) and path:
        file.flush()  # a full disk must show before the state is replaced
        with outputs.replacing(stablehlo.state_path(path)) as beside:
            files.write_state(state, beside)
    return state


def _count_ops(module: Op) -> dict[str, int]:
    computing = (op for op in module.walk() if op.operands and not op.spec.terminator)
    return dict(Counter(op.name for op in computing).most_common())


_collection_lock = threading.Lock()
_collection_was_enabled: list[bool] = []  # an entry for each conversion under way, on any thread


@contextmanager
def _no_collection() -> Iterator[None]:
    """The IR is all cycles and little garbage, so Python's collector would only walk it again and again."""
    with _collection_lock:
        _collection_was_enabled.append(gc.isenabled())
        gc.disable()
    try:
        yield
    finally:
        with _collection_lock:
            if _collection_was_enabled.pop() and not _collection_was_enabled:
                gc.enable()
