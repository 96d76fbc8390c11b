"""Cuts a corpus file into blocks: the small units by which it is counted, split, trimmed and tokenized.

Blocks depend on the text alone, so a file saved with other line ends or extra empty lines gives the same ones.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from urchin.data.columns import find_column, require_columns
from urchin.data.held_out import held_out_pair
from urchin.data.tables import TABLES, stream_rows
from urchin.data.text_files import format_suffix, read_fragments
from urchin.errors import UrchinError

LONGEST_FRAGMENT = 1 << 16
"""Lines are read this many characters at a time, which keeps memory flat however long they are."""
_FULL_BLOCK = 1 << 13
_MOST_SPLITS = 100
_HEADING = re.compile(r" ?= = = .* = = =\s*")
_HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_CHINESE_WORD = re.compile(rf"[{_HAN}]|[^\W{_HAN}]+")


class Block(NamedTuple):
    """A stretch of one document. Its text ends in a line end unless the line goes on in the next block."""

    text: str
    opens_document: bool
    words: int | None = None
    """The file's own count, if it has one."""


class _Row(msgspec.Struct, rename="kebab"):
    text: str | None
    num_tokens: Annotated[float, msgspec.Meta(ge=0, lt=2**53)] | None = None
    split: Any = None


def word_counter(language: str) -> Callable[[str], int]:
    """Counts strings between white space or, for `zh`, Han characters and runs of other letters or digits."""
    split = _CHINESE_WORD.findall if language == "zh" else str.split
    return lambda text: len(split(text))


def file_blocks(path: Path) -> Iterator[Block]:
    """The blocks of a text file, or of a table's column `text`."""
    if format_suffix(path) in (".parquet", *TABLES):
        rows = _parquet_rows(path) if format_suffix(path) == ".parquet" else _table_rows(path)
        return (block for row in _of_one_split(path, rows) for block in _row_blocks(row))
    return _blocks(read_fragments(path, LONGEST_FRAGMENT), headings=True)


def text_blocks(text: str, headings: bool = True) -> Iterator[Block]:
    """The blocks that a file holding `text` would give."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    fragments = re.finditer(rf"[^\n]{{0,{LONGEST_FRAGMENT - 1}}}\n|[^\n]{{1,{LONGEST_FRAGMENT}}}", text)
    return _blocks((match[0] for match in fragments), headings)


def _blocks(fragments: Iterable[str], headings: bool) -> Iterator[Block]:
    held: list[str] = []
    position, full_at, opens, whole = 0, 0, True, True
    for line in _cut_between_words(fragments):
        if whole and line.isspace() and line[-1] == "\n":
            continue
        heading = headings and whole and "= = =" in line and _HEADING.fullmatch(line) is not None
        if held and (heading or position >= full_at):
            yield Block("".join(held), opens)
            held, opens = [], heading
            # Blocks start as single lines and grow, so that a small file can still be split finely.
            full_at = position + min(position >> 8, _FULL_BLOCK)
        held.append(line)
        position += len(line)
        whole = line[-1] == "\n"
    if held:
        yield Block("".join(held), opens)


def _cut_between_words(fragments: Iterable[str]) -> Iterator[str]:
    """Moves each cut in a long line back to a space, and ends the last line."""
    rest = ""
    for fragment in fragments:
        if fragment[-1] == "\n":
            yield rest + fragment
            rest = ""
            continue
        rest += fragment
        if len(fragment) == LONGEST_FRAGMENT:
            space = rest.rfind(" ", 1)
            cut = space if space > 0 else len(rest) - 1
            yield rest[:cut]
            rest = rest[cut:]
    if rest:
        yield rest + "\n"


def _row_blocks(row: _Row) -> Iterator[Block]:
    """A row is a document. Its own count of words, if it has one, is shared among its blocks."""
    blocks = list(text_blocks(row.text or "", headings=False))
    words, length = round(row.num_tokens or 0), sum(len(block.text) for block in blocks)
    for block in blocks:
        share = round(words * len(block.text) / length)
        yield block if row.num_tokens is None else block._replace(words=share)
        words, length = words - share, length - len(block.text)


def _of_one_split(path: Path, rows: Iterable[_Row]) -> Iterator[_Row]:
    """A table may hold a whole data set, with each row's part named in a column `split`."""
    seen: set[str] = set()
    for row in rows:
        if isinstance(row.split, str) and row.split not in seen and len(seen) < _MOST_SPLITS:
            seen.add(row.split)
            if both := held_out_pair(sorted(seen)):
                raise UrchinError(
                    f"{path} holds both training text ({both[0]}) and held-out text ({both[1]}), by its column "
                    "`split`. Save each kind in a file of its own."
                )
        yield row


def _table_rows(path: Path) -> Iterator[_Row]:
    spelling = lru_cache(find_column)
    for number, row in stream_rows(path, ["text"]):
        text, split = (row[found] if (found := spelling(name, tuple(row))) else None for name in ("text", "split"))
        if not isinstance(text, str | None):
            raise UrchinError(f"{path}, line {number}: `text` holds {type(text).__name__}. Store it as a string.")
        yield _Row(text, split=split)


def _parquet_rows(path: Path) -> Iterator[_Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    number = 0
    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
            require_columns(path, ["text"], names := file.schema_arrow.names)
            columns = {key: name for key in ("text", "num-tokens", "split") if (name := find_column(key, names))}
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(256, [group], list(columns.values()), use_threads=False):
                    for row in batch.to_pylist():
                        number += 1
                        yield msgspec.convert({key: row[columns[key]] for key in columns}, _Row)
    except msgspec.ValidationError as error:
        raise UrchinError(f"{path}, row {number}: {error}. `text` is a string, and `num-tokens` a count.") from error
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise UrchinError(f"Cannot read {path} as Parquet after row {number}: {error}. Fetch it again.") from error
