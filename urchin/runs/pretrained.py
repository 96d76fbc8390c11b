"""The runs that ship in the package, such as `pretrained:english`.

Each is opened as a copy in the user's cache, so that its scores, pages and fine-tuned tasks have a place to go.
"""

import hashlib
import os
from pathlib import Path

import msgspec

from urchin.data.atomic import write_atomically
from urchin.data.locations import cache_folder
from urchin.errors import UrchinError
from urchin.runs.files import read_json

SCHEME = "pretrained:"
FOLDER = Path(__file__).resolve().parents[1] / "pretrained"
CARD = "README.md"
"""What the card `FOLDER/NAME.md` is called in the copy."""
TERMS = (
    "The weights come from a model that ships with urchin-lm. They are for non-commercial research and teaching, and "
    "are not under its Apache licence. The card in its folder urchin/pretrained gives the sources and the terms."
)
"""A note in the copy's summary, and so in its pages, its exports and each run that goes on from it."""


def pretrained_name(path: str | os.PathLike[str]) -> str | None:
    """The NAME of `pretrained:NAME`, or of a path to its folder in the package. None for any other path."""
    if (given := os.fspath(path)).startswith(SCHEME):
        return given.removeprefix(SCHEME).rstrip("/")
    folder = Path(given).resolve()
    return folder.name if folder.parent == FOLDER else None


def working_copy(name: str) -> Path:
    """The folder in which a shipped run is opened. Whatever is missing or damaged there is copied again."""
    known = sorted(record.parent.name for record in FOLDER.glob("*/run.json"))
    if name not in known:
        shipped = ", ".join(SCHEME + each for each in known) or "none"
        raise UrchinError(f"There is no model {SCHEME}{name}. This installation has: {shipped}.")
    shipped = FOLDER / name
    files = {path.relative_to(shipped): path.read_bytes() for path in sorted(shipped.rglob("*")) if path.is_file()}
    # Installations with different weights may share a cache.
    copy = cache_folder() / "pretrained" / hashlib.sha256(files[Path("model.safetensors")]).hexdigest()[:12] / name
    files[Path(CARD)] = (FOLDER / f"{name}.md").read_bytes()
    summary = read_json(shipped / "summary.json", dict)
    files[Path("summary.json")] = msgspec.json.encode(summary | {"notes": [*summary["notes"], TERMS]})
    try:
        for file, content in files.items():
            is_score = file.parts[0] == "evaluation"  # which the user may have measured again
            if not ((copy / file).is_file() and (is_score or (copy / file).read_bytes() == content)):
                write_atomically(copy / file, content)
    except UrchinError as error:
        raise UrchinError(f"{error} {SCHEME}{name} is opened in the cache, which URCHIN_CACHE moves.") from error
    return copy.resolve()
