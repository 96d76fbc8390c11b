"""Entries of the cache: one process builds each, and the others wait for it."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import filelock

from urchin.data.locations import cache_folder
from urchin.errors import UrchinError

Entry = TypeVar("Entry")


def cached(name: str, load: Callable[[Path], Entry | None], build: Callable[[Path], None]) -> Entry:
    """The entry at `name` under the cache folder. If `load` finds it missing or damaged, `build` writes it first."""
    path = cache_folder() / name
    if (entry := load(path)) is not None:
        return entry
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(f"{path}.lock")
        try:
            lock.acquire(timeout=1)
        except filelock.Timeout:
            logging.getLogger(__name__).warning("Waiting for another process to finish %s.", path)
            lock.acquire()
        try:
            if (entry := load(path)) is None:
                for leftover in path.parent.glob(f".{path.name}*.partial"):  # From a process that was killed.
                    leftover.unlink()
                build(path)
                entry = load(path)
        finally:
            lock.release()
    except OSError as error:
        raise UrchinError(
            f"Cannot write to the cache in {cache_folder()}: {error.strerror or error}. "
            "Free some space there, or set URCHIN_CACHE to another folder."
        ) from error
    if entry is None:
        raise UrchinError(f"{path} does not read back as it was written. Set URCHIN_CACHE to a folder on another disk.")
    return entry
