"""Writes that leave the old file or the new one, never a part."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from urchin.errors import UrchinError

_REMEDIES = {
    errno.ENOSPC: "Free some space, or choose another place.",
    errno.EDQUOT: "Free some of your quota, or choose another place.",
    errno.ENOLCK: "That file system has no file locks: choose a folder on another.",
    errno.ENOSYS: "That file system has no file locks, or lacks another call: choose a folder on another.",
    errno.ENOTDIR: "A file stands where the path needs a folder.",
    errno.EEXIST: "A file stands where the path needs a folder.",
    errno.EISDIR: "Give the name of a file.",
}


def cannot_write(path: str | Path, error: OSError) -> UrchinError:
    """The error to raise for a failed write, with the system's cause and the remedy that fits it."""
    remedy = _REMEDIES.get(error.errno or 0, "Choose another place.")
    return UrchinError(f"Cannot write {path}: {error.strerror or error}. {remedy}")


def is_stream(path: Path) -> bool:
    """Whether `path` is a device, a pipe or an open descriptor such as /dev/stdout, even one that leads to a file."""
    descriptor = path.parent.as_posix() in ("/dev/fd", "/proc/self/fd") or path.match("/dev/std*")
    return descriptor or path.is_char_device() or path.is_fifo()


def partial_name(path: Path) -> str:
    """A hidden name to make `path` under, which no other thread or host has."""
    return f".{path.name[:40]}.{secrets.token_hex(4)}.partial"


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `path` once the block has ended well. Missing folders are made."""
    if is_stream(path):
        with path.open("ab") as file:
            yield file
        return
    path = Path(os.path.realpath(path))  # A link stays a link.
    partial = path.parent / partial_name(path)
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
    """Write bytes, or text as UTF-8, over whatever is there. For a path that a user chose, use `write_output`."""
    try:
        with replacing(Path(path)) as file:
            file.write(content.encode() if isinstance(content, str) else content)
    except BrokenPipeError:
        raise  # the reader has all it wants
    except OSError as error:
        raise cannot_write(path, error) from error
