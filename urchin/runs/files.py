"""JSON files that are written whole and checked when read."""

from pathlib import Path
from typing import Any

import msgspec

from urchin.config import convert
from urchin.data.atomic import write_atomically
from urchin.errors import UrchinError


def write_json(path: Path, value: Any) -> None:
    """Write indented JSON atomically. A number that is not finite becomes null."""
    write_atomically(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def read_json(path: Path, kind: Any = Any) -> Any:
    """Read JSON as the type `kind`, checking every field."""
    try:
        return convert(msgspec.json.decode(path.read_bytes()), kind)
    except (OSError, msgspec.DecodeError) as error:
        raise UrchinError(f"Cannot read {path}: {error}. Restore it from a copy.") from error
