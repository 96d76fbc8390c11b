"""UTF-8 text, plain or gzipped, with any line ends and with or without a byte-order mark."""

import gzip
import re
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from urchin.errors import UrchinError

_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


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
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        # Bad bytes arrive as surrogates, so that the message can name their line.
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            for fragment in iter(partial(file.readline, limit), ""):
                if "\0" in fragment or (not fragment.isascii() and _NOT_TEXT.search(fragment)):
                    raise UrchinError(
                        f"{path}, line {number}: byte 0x{ord(_NOT_TEXT.findall(fragment)[0]) & 0xFF:02X} is not UTF-8 "
                        "text. Save the file as UTF-8, or convert it, for example with "
                        "`iconv -f WINDOWS-1252 -t UTF-8` (or `-f UTF-16`)."
                    )
                number += fragment[-1] == "\n"
                yield fragment
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UrchinError(f"{path} is not a whole gzip file ({error}). Download or compress it again.") from error
    except OSError as error:
        raise UrchinError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error


def with_plain_spaces(text: str) -> str:
    """For typed or pasted items: a no-break space looks like a space, and a model would score it as a rare token."""
    return text.replace("\u00a0", " ").replace("\u202f", " ")


def format_suffix(path: Path) -> str:
    """The suffix that names a file's format: `.txt` for `A.TXT.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix
