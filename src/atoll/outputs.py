"""Writing files so that each is either whole or as it was."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from atoll.ir import UsageError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once the block has ended well."""
    if path.is_dir():
        raise UsageError(f"{path} cannot be written: it is a folder")
    if path.exists() and not path.is_file():  # such as /dev/stdout, which must not be replaced
        with path.open("wb") as device:
            yield device
        return
    real = path.resolve()
    draft = real.with_name(f".{real.name}.{os.urandom(4).hex()}.part")
    try:
        with draft.open("xb") as file:
            yield file
        draft.replace(real)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}") from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def check_is_no_part_of(output: Path, model: Path) -> None:
    """Refuses an output that would replace the model, or one of a SavedModel's own files."""
    written, read = output.resolve(), model.resolve()
    folder = read.parent if read.stem == "saved_model" and read.is_file() else read
    own = [read, folder / "saved_model.pb", folder / "saved_model.pbtxt", folder / "variables", folder / "assets"]
    if written in own or any(part in written.parents for part in own[1:]):
        raise UsageError(f"{output} is the input, or a part of it. Choose another output.")
