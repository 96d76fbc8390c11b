"""UTF-8 text, plain or compressed, with any line ends and with or without a byte-order mark."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from urchin.errors import UrchinError

_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
_BINARY = re.compile("(?!\udcff\udcfe|\udcfe\udcff).*[\x01-\x08]")  # UTF-16 has control bytes too, after its mark.
_OPENERS = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ARCHIVES = (".zip", ".tar", ".tgz", ".tbz2", ".txz", ".7z", ".rar", ".zst", ".lz4")
_DOCUMENTS = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".epub", ".xlsx", ".xls", ".ods", ".numbers")


def read_lines(path: str | Path) -> Iterator[str]:
    """Each line of a file without its line end. Empty lines are kept, so that callers can number them."""
    return (line.removesuffix("\n") for line in read_fragments(path))


def filled_lines(path: str | Path) -> Iterator[tuple[int, str]]:
    """Each line that is not empty, with its number and without surrounding space."""
    return ((number, line) for number, line in enumerate(map(str.strip, read_fragments(path)), 1) if line)


def read_fragments(path: str | Path, limit: int = -1) -> Iterator[str]:
    """Each line of a file with its line end as LF. A line of more than `limit` characters comes in several parts.

    Raises:
        UrchinError: The file cannot be read or is not UTF-8.
    """
    path, number = Path(path), 1
    opener = _OPENERS.get(path.suffix.lower(), open)
    refuse_archive(path)
    if format_suffix(path) in _DOCUMENTS:
        raise UrchinError(f"{path} is a document or a workbook, not plain text. Save it as UTF-8 text or as CSV UTF-8.")
    try:
        # Bad bytes arrive as surrogates, so that the message can name their line.
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            for fragment in iter(partial(file.readline, limit), ""):
                if "\0" in fragment or (not fragment.isascii() and _NOT_TEXT.search(fragment)):
                    raise _not_text(path, number, fragment)
                number += fragment[-1] == "\n"
                yield fragment
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        if isinstance(error, OSError) and error.errno:  # A decompressor's own errors have no number.
            raise UrchinError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        kind = opener.__module__.replace("lzma", "xz")
        raise UrchinError(f"{path} is not a whole {kind} file ({error}). Download or compress it again.") from error


def _not_text(path: Path, number: int, fragment: str) -> UrchinError:
    if number == 1 and _BINARY.match(fragment):
        return UrchinError(
            f"{path} holds binary data, not text. Save it as UTF-8 text or as CSV. If it is only compressed, end its "
            "name in .gz, .bz2 or .xz."
        )
    return UrchinError(
        f"{path}, line {number}: byte 0x{ord(_NOT_TEXT.findall(fragment)[0]) & 0xFF:02X} is not UTF-8 text. Save the "
        "file as UTF-8, or convert it, for example with `iconv -f WINDOWS-1252 -t UTF-8` (or `-f UTF-16`)."
    )


def refuse_archive(path: Path) -> None:
    """Raises an `UrchinError` if the name is that of an archive."""
    if format_suffix(path) in _ARCHIVES:
        raise UrchinError(f"{path} is a {format_suffix(path)} archive. Unpack it, and give what it holds.")


def format_suffix(path: Path) -> str:
    """The suffix that names a file's format: `.txt` for `A.TXT.gz`."""
    return Path(uncompressed_name(path.name)).suffix.lower()


def uncompressed_name(name: str) -> str:
    """`A.TXT` for `A.TXT.gz`."""
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in _OPENERS else name
