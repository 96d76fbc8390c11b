"""Which files of a folder are its corpus."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from urchin.data.text_files import format_suffix
from urchin.errors import UrchinError

_SUFFIXES = (".txt", ".text", ".train", ".dev", ".valid", ".test", ".parquet", "")
_PAPERWORK = re.compile(
    r"(read_?me|licen[cs]e|copying|citation|changelog)(\.\w+)?|thumbs\.db|desktop\.ini|icon\r|.*~", re.IGNORECASE
)
_HELD_OUT = {"dev", "valid", "validation", "test"}


def corpus_files(path: Path) -> dict[str, Path]:
    """The file at `path`, or the text and Parquet files at any depth under it, in order of their relative names."""
    if not path.exists():
        raise UrchinError(f"{path} does not exist. Give a text or Parquet file, or a folder of them.")
    if not path.is_dir():
        if not path.is_file():
            raise UrchinError(f"{path} is a pipe or a device, and a corpus is read twice. Save the text to a file.")
        if format_suffix(path) in (".json", ".jsonl"):
            raise UrchinError(f"{path} is JSON, and a corpus is plain text or Parquet. Save its text as one of those.")
        return {path.name: path}
    found = dict(sorted((file.relative_to(path).as_posix(), file) for file in files_under(path)))
    files = {name: file for name, file in found.items() if format_suffix(file) in _SUFFIXES}
    if not files:
        raise UrchinError(f"{path} holds no corpus files. Their names end in .txt, .train or .parquet, or .txt.gz.")
    labels = {label for name in files for label in re.split(r"[/.]|-(?=\d)", name.lower())}
    if "train" in labels and (held_out := labels & _HELD_OUT):
        raise UrchinError(
            f"{path} holds both `train` and `{min(held_out)}` text. Give a file or folder that holds only one kind."
        )
    if twice := next((name for name in files if f"{name}.gz" in files), None):
        raise UrchinError(f"{path} holds both {twice} and {twice}.gz, so its text would count twice. Move one away.")
    if skipped := [name for name in found if name not in files]:
        listed = ", ".join(skipped[:5]) + (f" and {len(skipped) - 5} more" if len(skipped) > 5 else "")
        logging.getLogger(__name__).warning("%s: skipped %s (not named as text or Parquet).", path, listed)
    return files


def files_under(folder: Path) -> Iterator[Path]:
    """The files at any depth, but for hidden ones, READMEs, licences and backups."""

    def refuse(error: OSError) -> None:
        raise UrchinError(f"Cannot list {error.filename}: {error.strerror}. Check its permissions.") from error

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in seen:  # A link back up the tree.
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        yield from (Path(parent, name) for name in names if not name.startswith(".") and not _PAPERWORK.fullmatch(name))
