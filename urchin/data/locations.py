"""Where things that can be rebuilt are kept."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """The folder that `URCHIN_CACHE` names, or else the user's cache. It may not exist yet, and is safe to delete."""
    return Path(os.environ.get("URCHIN_CACHE") or platformdirs.user_cache_path("urchin")).expanduser().absolute()
