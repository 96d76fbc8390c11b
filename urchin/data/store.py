"""Entries of the cache: one process builds each, the others wait for it, and a damaged one is built again."""

import mmap
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from urchin.data.atomic import cannot_write, replacing
from urchin.data.locations import cache_folder
from urchin.data.locks import locked
from urchin.errors import UrchinError

_CHUNK = 1 << 20
_CHECKED = 0x2144DF1C  # The CRC-32 of any bytes that end in their own CRC-32.


def cached(name: str, build: Callable[[], Iterable[bytes]]) -> memoryview:
    """The entry `name` of the cache, memory-mapped. If it is missing or damaged, `build` gives its parts first."""
    path = cache_folder() / name
    try:
        entry = _read(path) or _write_once(path, build)
    except OSError as error:
        raise cannot_write(f"to the cache in {cache_folder()} (URCHIN_CACHE moves it)", error) from error
    if entry is None:
        raise UrchinError(f"{path} does not read back as it was written. Set URCHIN_CACHE to a folder on another disk.")
    return entry


def _read(path: Path) -> memoryview | None:
    with suppress(OSError), path.open("rb") as file:
        checksum = 0
        while chunk := file.read(_CHUNK):
            checksum = zlib.crc32(chunk, checksum)
        if checksum == _CHECKED:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))[:-4]


def _write_once(path: Path, build: Callable[[], Iterable[bytes]]) -> memoryview | None:
    with locked(Path(f"{path}.lock")):
        if entry := _read(path):
            return entry
        for leftover in path.parent.glob(f".{path.name[:40]}*.partial"):  # From a process that was killed.
            leftover.unlink()
        checksum = 0
        with replacing(path) as file:
            for part in build():
                checksum = zlib.crc32(part, checksum)
                file.write(part)
            file.write(checksum.to_bytes(4, "little"))
        return _read(path)
