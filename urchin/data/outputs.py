"""Writing where a user says. An output replaces only what urchin wrote there, and only while it is unedited.

The proof is a hidden file beside the output, with a line for each file written: its SHA-256 and its name. It moves
with its folder, and is only appended to, so that processes can share it.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from urchin.data.atomic import cannot_write, is_stream, partial_name, write_atomically
from urchin.errors import UrchinError

RECORD = ".urchin-outputs"


def is_output(file: Path) -> bool:
    """Whether `write_output` wrote this file, and it is unedited."""
    return _first_foreign([file], file.parent) is None


def check_output(path: str | Path, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse, before the work starts, a file that `write_output` would refuse, or that is one of the `inputs`."""
    if is_stream(Path(path)):
        return
    target = _real(path)
    if target.is_dir():
        raise UrchinError(f"{path} is a folder. Give the name of a file.")
    if target.exists():
        if any(Path(source).exists() and target.samefile(source) for source in inputs):
            raise UrchinError(f"{path} is also an input, and would be lost. Choose another name for the output.")
        if target.stat().st_size and not is_output(target):
            raise UrchinError(
                f"{path} exists, and urchin did not write it or it was edited since. Remove it, or choose another name."
            )
    check_writable(target.parent)


def write_output(path: str | Path, content: bytes | str) -> None:
    """Write bytes, or text as UTF-8, whole or not at all: to a new or empty file, an earlier output or a stream."""
    check_output(path)
    content = content.encode() if isinstance(content, str) else content
    if not is_stream(Path(path)):
        target = _real(path)
        try:
            # Recorded first, so that a stop between the two writes leaves a file that is known either way.
            _record(target.parent, [_line(hashlib.sha256(content).hexdigest(), Path(target.name))])
        except OSError as error:
            raise cannot_write(path, error) from error
    write_atomically(path, content)


def check_folder(path: str | Path) -> None:
    """Refuse, before the work starts, a folder that `output_folder` would refuse."""
    target = _real(path)
    if target.exists() and not target.is_dir():
        raise UrchinError(f"{path} is a file. Choose a new or empty folder.")
    if foreign := _first_foreign(_files(target), target.parent):
        raise UrchinError(
            f"{path} already holds something that urchin did not write, or that was edited since: "
            f"{foreign.relative_to(target)}. Choose a new or empty folder."
        )
    check_writable(target)


@contextmanager
def output_folder(path: str | Path) -> Iterator[Path]:
    """A folder to fill, which becomes `path` once the block has ended well. That may be an earlier such folder."""
    check_folder(path)
    target = _real(path)
    # A folder that exists is filled in place, since it may be a mount or someone's working directory.
    partial = (target if target.exists() else target.parent) / partial_name(target)
    try:
        partial.mkdir(parents=True)
        yield partial
        lines = [_line(_digest(file), target.name / file.relative_to(partial)) for file in _files(partial)]
        with suppress(OSError):  # The parent may be read-only. Without its record, the folder is never replaced.
            _record(target.parent, lines)
        if target.exists():
            check_folder(path)
            for old in target.iterdir():
                if old != partial:
                    shutil.rmtree(old) if old.is_dir() else old.unlink()
            for new in partial.iterdir():
                new.rename(target / new.name)
        else:
            partial.rename(target)
    except OSError as error:
        if error.filename and partial.name not in str(error.filename) and partial.exists():
            raise  # It is about a file that the block read.
        raise cannot_write(path, error) from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def check_writable(folder: str | Path) -> None:
    """Refuse a folder in which nothing can be written, or that cannot be made. Nothing is left behind."""
    try:
        nearest = next(place for place in (_real(folder), *_real(folder).parents) if place.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise cannot_write(f"in {folder}", error) from error


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _files(folder: Path) -> Iterator[Path]:
    """All but its subfolders, its records, and what an `output_folder` in it has half made."""
    for path in folder.rglob("*"):
        unfinished = path.relative_to(folder).parents[-2:][0].match(".*.????????.partial")
        if (path.is_symlink() or not path.is_dir()) and path.name != RECORD and not unfinished:
            yield path


def _first_foreign(files: Iterable[Path], folder: Path) -> Path | None:
    record = folder / RECORD
    known = set(record.read_bytes().splitlines()) if record.is_file() else set()
    names = {line.partition(b"  ")[2] for line in known}  # so that only a file with a recorded name is read
    for file in files:
        name = file.relative_to(folder)
        if _quoted(name) not in names or not file.is_file() or _line(_digest(file), name) not in known:
            return file
    return None


def _digest(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _line(digest: str, name: Path) -> bytes:
    return digest.encode() + b"  " + _quoted(name)


def _quoted(name: Path) -> bytes:
    return quote(os.fsencode(name.as_posix())).encode()


def _record(folder: Path, lines: list[bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / RECORD).open("ab") as record:
        record.write(b"".join(line + b"\n" for line in lines))
