"""File locks, which keep two processes from doing one job."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from urchin.data.atomic import cannot_write
from urchin.errors import UrchinError


@contextmanager
def locked(path: Path, busy: str | None = None) -> Iterator[None]:
    """Hold the lock file `path`. If another process has it, wait, or else raise an `UrchinError` that says `busy`."""
    import filelock

    lock = filelock.FileLock(path)
    try:
        try:
            held = lock.acquire(timeout=0 if busy else 1)
        except filelock.Timeout:
            if busy:
                raise UrchinError(busy) from None
            logging.getLogger(__name__).warning("Waiting for another process to release %s.", path)
            held = lock.acquire()
    except OSError as error:
        raise cannot_write(path, error) from error
    with held:
        yield
