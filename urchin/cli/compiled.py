"""JAX's cache of compiled programs, which makes a repeated command quick."""

import glob
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from urchin.data.locations import cache_folder

_UNREADABLE = "Error reading persistent compilation cache entry for '(.*?)':"


@contextmanager
def keeping_compiled_programs() -> Iterator[None]:
    """Cache what the block compiles, and mend damaged entries.

    JAX writes an entry in place, so a stop can cut one short. It then warns and compiles again, but never overwrites.
    The warning names the program, and with that program's entries removed it stores the new one.
    """
    import jax

    folder = os.environ.get("JAX_COMPILATION_CACHE_DIR")
    if folder is None:
        jax.config.update("jax_compilation_cache_dir", folder := str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    show = warnings.showwarning

    def mend_or_show(message: Warning | str, *details: Any) -> None:
        if not (unreadable := re.match(_UNREADABLE, str(message))):
            return show(message, *details)
        for entry in Path(folder).glob(f"{glob.escape(unreadable[1])}-*-cache"):
            with suppress(OSError):
                entry.unlink()

    with warnings.catch_warnings():
        warnings.filterwarnings("always", _UNREADABLE)
        warnings.showwarning = mend_or_show  # pyright: ignore[reportAttributeAccessIssue]
        yield
