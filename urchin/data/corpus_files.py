"""Which files of a folder are its corpus."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from urchin.data.held_out import held_out_pair
from urchin.data.locations import cache_folder
from urchin.data.outputs import is_output
from urchin.data.tables import TABLES, has_column
from urchin.data.text_files import format_suffix, refuse_archive, uncompressed_name
from urchin.errors import UrchinError

_SUFFIXES = (".txt", ".text", ".train", ".dev", ".val", ".valid", ".validation", ".test", ".parquet", "")
_PAPERWORK = re.compile(
    r"(read_?me|licen[cs]e|copying|citation|changelog)(\.\w+)?|thumbs\.db|desktop\.ini|icon\r|.*~", re.IGNORECASE
)
# What a run, a study, a checkpoint, a fine-tuned task and each kind of export hold.
_OUR_FILES = {"run.json", "study.json", "_CHECKPOINT_METADATA", "latest.json", "model.safetensors", "step.mlir"}


def corpus_files(path: Path, held_out: Path | None = None) -> dict[str, Path]:
    """The file at `path`, or the corpus files at any depth under it, in order of their relative names.

    Names of held-out text are refused beside those of training text, unless their files are at or under `held_out`.
    """
    if not path.exists():
        raise UrchinError(f"{path} does not exist. Give a text file or a table, or a folder of them.")
    if not path.is_dir():
        if not path.is_file():
            raise UrchinError(f"{path} is a pipe or a device, and a corpus is read twice. Save the text to a file.")
        return {path.name: path}
    if (path / "run.json").exists():
        raise UrchinError(f"{path} is a run folder, not a corpus. Give the text itself.")
    found = dict(sorted((file.relative_to(path).as_posix(), file) for file in files_under(path) if not is_output(file)))
    files = {name: file for name, file in found.items() if _holds_text(file)}
    if not files:
        for file in found.values():
            refuse_archive(file)
        raise UrchinError(
            f"{path} holds no corpus files. They are .txt or .train files, or tables with a column `text`."
        )
    known = held_out and held_out.resolve()
    if both := held_out_pair(name for name in files if not (known and files[name].resolve().is_relative_to(known))):
        raise UrchinError(
            f"{path} holds both training text ({both[0]}) and held-out text ({both[1]}). "
            "Give a file or folder that holds only one kind, or rename the file if it is not held out."
        )
    first: dict[str, str] = {}
    for name in files:
        if (twin := first.setdefault(uncompressed_name(name), name)) != name:
            raise UrchinError(f"{path} holds both {twin} and {name}, so its text would count twice. Move one away.")
    if skipped := [name for name in found if name not in files]:
        listed = ", ".join(skipped[:5]) + (f" and {len(skipped) - 5} more" if len(skipped) > 5 else "")
        logging.getLogger(__name__).warning(
            "%s: skipped %s (not text, nor a table with a column `text`).", path, listed
        )
    return files


def files_under(folder: Path) -> Iterator[Path]:
    """The files at any depth, but for hidden ones, READMEs, licences, backups and the folders that urchin makes."""

    def refuse(error: OSError) -> None:
        raise UrchinError(f"Cannot list {error.filename}: {error.strerror}. Check its permissions.") from error

    seen = {cache_folder().resolve()}
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        real = Path(parent).resolve()
        if real in seen or (Path(parent) != folder and _OUR_FILES.intersection(names)):  # Links can lead back up.
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        yield from (Path(parent, name) for name in names if not name.startswith(".") and not _PAPERWORK.fullmatch(name))


def _holds_text(file: Path) -> bool:
    return format_suffix(file) in _SUFFIXES or (format_suffix(file) in TABLES and has_column(file, "text"))
