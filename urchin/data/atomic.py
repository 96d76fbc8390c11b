"""Writes that leave the old file or the new one, never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from urchin.errors import UrchinError


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `path` once the block has ended well. Missing folders are made."""
    if path.is_char_device() or path.is_fifo():  # Such as /dev/stdout, which must not be replaced.
        with path.open("wb") as file:
            yield file
        return
    path = Path(os.path.realpath(path))  # A link stays a link.
    partial = path.parent / f".{path.name}.{os.getpid()}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def write_atomically(path: str | Path, content: bytes | str) -> None:
    """Writes bytes, or text as UTF-8, through `replacing`. A failure is an `UrchinError`."""
    try:
        with replacing(Path(path)) as file:
            file.write(content.encode() if isinstance(content, str) else content)
    except OSError as error:
        raise UrchinError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or choose another place, then try again."
        ) from error
