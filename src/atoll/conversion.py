"""`atoll.convert`: read, compile, write."""

from __future__ import annotations

import dataclasses
import gc
import io
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Unpack, cast

from atoll import outputs, pipeline, sources
from atoll.dialects import stablehlo
from atoll.interface import Signature, count_ops, is_tflite, signatures_of, size_text
from atoll.ir import Array, ModelError, Op, Undecided, Unsupported, UsageError
from atoll.ir.diagnostics import listening, printable
from atoll.ir.passes import Observer, Pass, run_passes
from atoll.sources import PathLike, Selection
from atoll.targets import Options

if TYPE_CHECKING:
    from atoll.calls import Data

TARGETS = ("tflite", "stablehlo", "graphdef", "mlir")
SUFFIXES = {".tflite": "tflite", ".h": "tflite", ".pb": "graphdef", ".mlir": "stablehlo", ".mlirbc": "stablehlo"}


class Settings(Selection, total=False):
    """Which part of a model to take, and the fields of `targets.Options`."""

    runtime: str
    max_list_size: int | None
    pad_outputs: bool
    quantize: str | None
    calibration: Data | None
    io_type: str | tuple[str, str] | None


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
    notes: list[str]  # what quantising did

    def __str__(self) -> str:
        place = printable(str(self.path or "in memory"))
        head = f"{place}: {self.target}, {size_text(self.size)}, {sum(self.ops.values())} ops"
        lines = [*(f"{key}{signature}" for key, signature in self.signatures.items()), *self.notes]
        return "\n  ".join([head, *map(printable, lines)])


def convert(
    model: PathLike,
    output: PathLike | None = None,
    *,
    to: str | None = None,
    raw: bool = False,
    observe: Observer | None = None,
    **settings: Unpack[Settings],
) -> Conversion:
    """Converts a model, or raises an `AtollError` and leaves `output` as it was.

    `to` is one of `TARGETS`; by default the suffix of `output` tells. With no `output`, the result has the `data`.
    `raw` only translates, and runs no pass. `observe` is called after each pass, with its name and the module.
    """
    path = None if output is None else Path(output)
    target = target_of(to, path)
    if path:
        outputs.check_is_no_part_of(path, Path(model))
    with no_collection(), outputs.replacing(path) if path else nullcontext(io.BytesIO()) as file:
        module = sources.read(model, keep_edges=raw, **selection_in(settings))
        passes = [] if raw else passes_for(module, target, settings)
        is_suspect = is_tflite(module) and settings.get("calibration") is None  # whose errors are the caller's own
        with listening() as heard, _suspecting_damage(model) if is_suspect else nullcontext():
            run_passes(module, passes, observe)
            signatures, ops = signatures_of(module), count_ops(module)
            state = _write(module, target, file, path, raw)
        data = file.getvalue() if isinstance(file, io.BytesIO) else None
        size = file.tell() if file.seekable() else 0
    notes, doubts = ([str(each) for each in heard if each.severity == kind] for kind in ("remark", "warning"))
    for doubt in doubts:
        warnings.warn(printable(doubt), stacklevel=2)
    return Conversion(target, path, data, size, signatures, ops, state, notes)


@contextmanager
def _suspecting_damage(model: PathLike) -> Iterator[None]:
    """A .tflite file has no checksum, and its schema does not say which operands an op takes."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, Undecided, Unsupported, ValueError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise ModelError(f"{model} seems damaged: an op does not fit its operands ({cause})") from error


def target_of(to: str | None, path: Path | None) -> str:
    target = to or (SUFFIXES.get(path.suffix.lower()) if path else "tflite")
    if target not in TARGETS:
        given = f"'{to}' is no target" if to else f"the suffix of {path} names no target"
        raise UsageError(f"{given}. Choose one with --to: {', '.join(TARGETS)}.")
    return target


def selection_in(settings: Mapping[str, Any]) -> Selection:
    if unknown := [name for name in settings if name not in Settings.__annotations__]:
        raise TypeError(f"there is no setting '{unknown[0]}'; there are {', '.join(Settings.__annotations__)}")
    return cast(Selection, {name: value for name, value in settings.items() if name in Selection.__annotations__})


def passes_for(module: Op, target: str, settings: Mapping[str, Any]) -> list[Pass]:
    """The way from a module that was just read to a target."""
    given = {name: value for name, value in settings.items() if name not in Selection.__annotations__}
    options = Options(**{name: value for name, value in given.items() if value is not None})
    if target != "tflite" and (options.quantize or options.io_type or options.calibration is not None):
        raise UsageError(f"only a .tflite model can be quantised, and the target is {target}")
    if options.calibration is not None:
        from atoll.calls import calls_from

        options = dataclasses.replace(options, calibration=calls_from(given["calibration"], signatures_of(module)))
    return (pipeline.passes_from_tflite if is_tflite(module) else pipeline.passes)(target, options)


def _write(module: Op, target: str, file: BinaryIO, path: Path | None, raw: bool) -> dict[str, Array]:
    """Gives the state that the file cannot hold."""
    if target == "stablehlo":
        return _write_stablehlo(module, file, path)
    if target == "tflite":
        _write_tflite(module, file, path)
    elif target == "graphdef":
        from atoll.formats import graphdef

        graphdef.write(module, file)
    else:
        import atoll.dialects.syntax  # noqa: F401
        from atoll.ir.text import to_text

        file.write(to_text(module, debug_info=raw).encode())  # a translation keeps the names of nodes
    return {}


def _write_tflite(module: Op, file: BinaryIO, path: Path | None) -> None:
    from atoll.formats import tflite

    if path and path.suffix.lower() == ".h":
        from atoll.formats import c_array

        tflite.write(module, model := io.BytesIO())
        c_array.write(model.getvalue(), path.stem, file)
    else:
        tflite.write(module, file)


def _write_stablehlo(module: Op, file: BinaryIO, path: Path | None) -> dict[str, Array]:
    from atoll.formats import stablehlo as files

    files.write(module, file, bytecode=path is not None and path.suffix.lower() == files.BYTECODE_SUFFIX)
    if (state := files.first_state(module)) and path:
        file.flush()  # a full disk must show before the state is replaced
        with outputs.replacing(stablehlo.state_path(path)) as beside:
            files.write_state(state, beside)
    return state


_collection_lock = threading.Lock()
_collection_was_enabled: list[bool] = []  # an entry for each conversion under way, on any thread


@contextmanager
def no_collection() -> Iterator[None]:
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
