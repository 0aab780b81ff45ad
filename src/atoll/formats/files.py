"""Finding and parsing a model's file, and saying what a wrong one is."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from google.protobuf.message import DecodeError

from atoll.ir import ModelError

from .schemas import Message, message

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_TEXT_SUFFIXES = (".pbtxt", ".txt", ".prototxt", ".textproto")
_MAX_LISTED = 8
_ARCHIVE = "is an archive; unpack it, and give the folder that holds saved_model.pb"
_KERAS = "is a Keras file; load it in Keras, call model.export(FOLDER), and give that folder"
_CHECKPOINT = "belongs to a checkpoint, which has weights but no signature; export a SavedModel, and give its folder"
# What a file is that has these bytes at this offset.
_MARKS = (
    (0, b"version https://git-lfs", "is a Git LFS pointer; run `git lfs pull` to fetch the real file"),
    (0, b"\x89HDF", _KERAS),
    (4, b"TFL3", "is a LiteRT model; give it the suffix .tflite"),
    (0, b"PK\3\4", _ARCHIVE),
    (0, b"\x1f\x8b", _ARCHIVE),
    (0, b"BZh", _ARCHIVE),
    (0, b"\xfd7zXZ", _ARCHIVE),
    (0, b"\x28\xb5\x2f\xfd", _ARCHIVE),
    (0, b"7z\xbc\xaf", _ARCHIVE),
    (257, b"ustar", _ARCHIVE),
    (0, b"<!doctype html", "is a web page; download the model itself"),
    (0, b"<!DOCTYPE html", "is a web page; download the model itself"),
)


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except FileNotFoundError:
        raise ModelError(f"{path} is missing") from None
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None


def wrong_kind(data: bytes) -> str | None:
    """The end of a sentence about a file that could not be parsed, where its first bytes tell why."""
    if not data:
        return "is empty"
    return next((verdict for offset, mark, verdict in _MARKS if data.startswith(mark, offset)), None)


def locate(path: Path) -> Path:
    """The file that holds the graph of the model at `path`."""
    if path.suffix == ".keras":
        raise ModelError(f"{path} {_KERAS}")
    if _is_checkpoint(path):
        raise ModelError(f"{path} {_CHECKPOINT}")
    if not path.is_dir():
        return path
    if file := _saved_model_in(path):
        return file
    inner = [file for folder in sorted(path.iterdir()) if (file := _saved_model_in(folder))]
    if len(inner) == 1:  # as TensorFlow Serving keeps a version
        return inner[0]
    if others := [str(file.parent) for file in inner] or sorted(map(str, path.glob("*.pb"))):
        raise ModelError(f"{path} holds no saved_model.pb; give one of {listed(others)}")
    if any(path.glob("*.index")):
        raise ModelError(f"{path} {_CHECKPOINT}")
    raise ModelError(f"{path} holds no saved_model.pb")


def _saved_model_in(folder: Path) -> Path | None:
    return next((folder / name for name in SAVED_MODEL_FILES if (folder / name).is_file()), None)


def _is_checkpoint(path: Path) -> bool:
    if not path.exists():
        return Path(f"{path}.index").exists()
    named = path.suffix in (".index", ".meta", ".ckpt") or path.suffix.startswith(".data-") or path.name == "checkpoint"
    return named and path.is_file()


def parse(path: Path) -> Message:
    """The SavedModel or GraphDef in a file. Its name says which to try first."""
    with opened(path) as file:
        data = file.read()
    kinds = ("SavedModel", "GraphDef") if path.name in SAVED_MODEL_FILES else ("GraphDef", "SavedModel")
    faults = []
    for kind in kinds:
        try:
            proto = _parse_text(data, kind) if path.suffix.lower() in _TEXT_SUFFIXES else _parse_binary(data, kind)
        except ValueError as error:
            faults.append(str(error))
            continue
        if proto.meta_graphs if kind == "SavedModel" else proto.node and proto.node[0].op:
            return proto
        faults.append("it holds no graph")
    raise ModelError(f"{path} {wrong_kind(data) or f'is no valid {kinds[0]}: {faults[0]}'}")


def _parse_binary(data: bytes, kind: str) -> Message:
    try:
        return message(kind).FromString(data)
    except DecodeError:
        is_text = data[:200].decode(errors="replace").replace("\r", "").replace("\n", "").isprintable()
        hint = "if it is in text format, give it the suffix .pbtxt" if is_text else "it is cut short or damaged"
        raise ValueError(hint) from None


def _parse_text(data: bytes, kind: str) -> Message:
    from google.protobuf import text_format

    proto = message(kind)()
    try:
        return text_format.Parse(data.decode("utf-8-sig"), proto, descriptor_pool=proto.DESCRIPTOR.file.pool)
    except (text_format.ParseError, RecursionError) as error:
        raise ValueError(str(error)[:200]) from None


def listed(names: Collection[str]) -> str:
    """Names for a message, which stays short however many there are."""
    shown = ", ".join(f"'{name}'" for name in list(names)[:_MAX_LISTED])
    return shown if len(names) <= _MAX_LISTED else f"{shown} and {len(names) - _MAX_LISTED} more"


def offer(name: str, known: Collection[str]) -> str:
    """The end of a message about a name that is not `known`."""
    if near := difflib.get_close_matches(name, known, n=3):
        return f"; did you mean {' or '.join(map(repr, near))}?"
    return f"; it has {listed(known)}" if known else ""
