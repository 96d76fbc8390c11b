"""Finding a table's columns, whatever their letter case, spaces, hyphens or underscores."""

import re
from collections.abc import Sequence
from pathlib import Path

from urchin.errors import UrchinError

Required = Sequence[str | tuple[str, ...]]
"""The columns that a table must have. A tuple stands for any one of its names."""


def _key(name: str) -> str:
    return re.sub(r"[\s_\-]+", "", name).casefold()


def find_column(names: str | Sequence[str], columns: Sequence[str]) -> str | None:
    """The spelling among `columns` of the first of `names` that is there."""
    spelling = {_key(column): column for column in reversed(columns)}
    names = [names] if isinstance(names, str) else names
    return next((name if name in columns else spelling[_key(name)] for name in names if _key(name) in spelling), None)


def require_columns(path: str | Path, required: Required, columns: Sequence[str]) -> list[str]:
    """`find_column` for each required column of the file at `path`, which must have them all."""
    absent = [names for names in required if find_column(names, columns) is None]
    if wanted := "`, and no `".join(names if isinstance(names, str) else "` or `".join(names) for names in absent):
        found = ", ".join(column[:40] for column in columns[:20])
        raise UrchinError(f"{path} has no column `{wanted}`; it has: {found}. Add or rename one.")
    return [str(find_column(names, columns)) for names in required]
