"""Output folders that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from urchin.errors import UrchinError


def require_empty(path: str | Path) -> None:
    """Refuse a file, or a folder that holds anything."""
    if Path(path).is_file() or any(Path(path).glob("*")):
        raise UrchinError(f"{path} already holds something. Choose a new or empty folder with --out.")


@contextmanager
def new_folder(path: str | Path) -> Iterator[Path]:
    """A folder to fill, which takes the name `path` once the block has ended well. Nothing is overwritten."""
    require_empty(path)
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    partial.mkdir(parents=True)
    try:
        yield partial
        if target.exists():
            # It is filled in place, since it may be someone's working directory.
            for item in partial.iterdir():
                shutil.move(item, target)
        else:
            partial.rename(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
