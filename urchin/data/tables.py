"""CSV, TSV and JSON Lines as people save them."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from urchin.data.columns import Required, find_column, require_columns
from urchin.data.delimited import delimited_rows, find_header
from urchin.data.numerals import proven_marks, read_number
from urchin.data.text_files import filled_lines, format_suffix, read_fragments
from urchin.errors import UrchinError

JSON_LINES = (".jsonl", ".ndjson", ".json")
TABLES = (".csv", ".tsv", *JSON_LINES)
_MOST_KEYS = 1000
_MISSING = {"", "na", "n/a", "#n/a", "nan", "none", "null"}


@dataclass(frozen=True)
class Table:
    """A table's rows. Methods find a column whatever its letter case, spaces, hyphens or underscores."""

    path: Path
    columns: list[str]
    """As the file spells them."""
    rows: list[dict[str, Any]]
    """Keyed by `columns`. CSV and TSV cells are strings, JSON values keep their type, and a missing cell is ""."""
    lines: list[int]
    """The line on which each row starts."""
    delimiter: str | None
    """None for JSON Lines."""

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return self.find(name) is not None

    def find(self, *names: str) -> str | None:
        """The file's spelling of the first of `names` that it has."""
        return find_column(names, self.columns)

    def place(self, row: int) -> str:
        """The file and line of a row, to start a message with."""
        return f"{self.path}, line {self.lines[row]}"

    def values(self, name: str) -> list[Any]:
        """A column's cells as they stand."""
        [column] = require_columns(self.path, [name], self.columns)
        return [row[column] for row in self.rows]

    def texts(self, name: str, allow_empty: bool = False) -> list[str]:
        """A column as text without surrounding space. "None" and "NA" are text like any other."""
        texts = []
        for row, value in enumerate(self.values(name)):
            if isinstance(value, list | dict):
                raise UrchinError(f"{self.place(row)}: `{name}` holds a list or an object. Give a string.")
            texts.append("" if value is None else value.strip() if isinstance(value, str) else json.dumps(value))
            if not texts[-1] and not allow_empty:
                raise UrchinError(f"{self.place(row)}: `{name}` is empty. Fill it in, or delete the row.")
        return texts

    def numbers(self, name: str, allow_missing: bool = False) -> list[float]:
        """A column as finite numbers, with a decimal point or comma. If allowed, an empty or NA cell becomes NaN."""
        texts = self.texts(name, allow_empty=True)
        marks = self._decimal_marks(texts)
        numbers = []
        for row, text in enumerate(texts):
            readings = {number for mark in marks if (number := read_number(text, mark)) is not None}
            if len(readings) > 1:
                raise UrchinError(
                    f"{self.place(row)}: `{name}` is {text}, which could be {min(readings)} or {max(readings)}. "
                    "Write it without a thousands separator, or with a fourth decimal."
                )
            if not readings and not (allow_missing and text.lower() in _MISSING):
                raise UrchinError(
                    f"{self.place(row)}: `{name}` is {repr(text) if text else 'empty'}, not a finite number written "
                    "like the rest of its column. Correct it, or delete the row."
                )
            numbers.append(readings.pop() if readings else math.nan)
        return numbers

    def _decimal_marks(self, texts: list[str]) -> Sequence[str]:
        """The marks that could be a column's: by its own cells, or else by the delimiter and the other columns."""
        commas = any("," in text for text in texts)
        if proven := ["."] if self.delimiter is None else proven_marks(texts):
            return proven[0]
        if self.delimiter == "," and not commas:
            return "."
        if self.delimiter == ";" and commas:  # Semicolons speak for a decimal comma.
            return ".," if self._table_marks == ["."] else ","
        if len(self._table_marks) == 1:
            return self._table_marks
        return ".," if commas or self.delimiter == ";" else "."

    @cached_property
    def _table_marks(self) -> list[str]:
        # A number with an exponent often keeps its point when the rest of a table is converted.
        return proven_marks(cell.strip() for row in self.rows for cell in row.values() if "e" not in cell.lower())


def read_table(path: str | Path, required: Required = ()) -> Table:
    """Reads JSON Lines (`.jsonl`, `.ndjson`, `.json`), or else a table split by commas, semicolons or tabs.

    Args:
        path: The file, which may be compressed. Empty rows are skipped.
        required: The columns that it must have; a tuple stands for any one of its names. The header is the first
            row that has them all, and rows above it are a title.

    Raises:
        UrchinError: A column is missing, a row is malformed, or there are no rows.
    """
    path = Path(path).expanduser()
    table = _read_json_lines(path) if format_suffix(path) in JSON_LINES else _read_delimited(path, required)
    if not table.rows:
        raise UrchinError(f"{path} has no rows. Add at least one.")
    require_columns(path, required, table.columns)
    return table


def stream_rows(path: Path, required: Required) -> Iterator[tuple[int, dict[str, Any]]]:
    """The line and the cells of each row, for a table that need not fit in memory. A short row lacks its last cells."""
    if format_suffix(path) in JSON_LINES:
        for number, row in _json_objects(path):
            if not all(name in row for name in required):
                require_columns(f"{path}, line {number}", required, list(row))
            yield number, row
        return
    _, rows = delimited_rows(path, partial(read_fragments, path), required)
    header = next(rows)[1]
    yield from ((number, dict(zip(header, cells, strict=False))) for number, cells in rows)


def has_column(path: Path, name: str) -> bool:
    """Whether the first row of a table names this column."""
    try:
        if format_suffix(path) in JSON_LINES:
            return find_column(name, list(next(_json_objects(path), (0, {}))[1])) is not None
        return bool(find_header(path, (line for _, line in islice(filled_lines(path), 1)), [name]))
    except UrchinError:
        return False


def is_table(path: Path) -> bool:
    """By its name, or by its first line: spreadsheets save tab-separated tables as .txt."""
    return format_suffix(path) in TABLES or "\t" in next(filled_lines(path), (0, ""))[1]


def _read_json_lines(path: Path) -> Table:
    objects = dict(_json_objects(path))
    names = list(dict.fromkeys(name for row in objects.values() for name in row))
    if len(names) > _MOST_KEYS:
        raise UrchinError(f"{path} has over {_MOST_KEYS} different keys. Give every line the same ones.")
    # A key that is respelled on a later line is the same column, unless some line has both spellings.
    first = {name: next(other for other in names if find_column(name, [other])) for name in names}
    rows = [{name if first[name] in row else first[name]: row[name] for name in row} for row in objects.values()]
    blank = {name: "" for row in rows for name in row}
    return Table(path, list(blank), [blank | row for row in rows], list(objects), None)


def _json_objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in filled_lines(path):
        if line in ("{", "[") or line.startswith("[{"):
            raise UrchinError(f"{path} is one JSON document, not JSON Lines. Write one object a line.")
        try:
            row = json.loads(line)
            if "\\ud" in line or "\\uD" in line:
                json.dumps(row, ensure_ascii=False).encode()  # JSON can spell half a character.
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            raise UrchinError(f"{path}, line {number}: not JSON ({cause}). Write one object a line.") from error
        if not isinstance(row, dict):
            raise UrchinError(f"{path}, line {number}: not a JSON object. Write one {{...}} a line.")
        yield number, row


def _read_delimited(path: Path, required: Required) -> Table:
    lines = list(read_fragments(path))  # Once, as it may be a pipe.
    delimiter, rows = delimited_rows(path, lambda: lines, required)
    (start, *numbers), cells = zip(*rows, strict=True)
    used = [column for column in zip_longest(*cells, fillvalue="") if any(map(str.strip, column))]
    header, *body = zip(*used, strict=True)
    # A lone column without a name is usually an index, and keeps its empty name.
    columns = [name.strip() or (f"column {n}" if header.count("") > 1 else "") for n, name in enumerate(header, 1)]
    if twice := [name for name in columns if columns.count(name) > 1]:
        raise UrchinError(f"{path}, line {start}: two columns are called {twice[0]!r}. Rename one.")
    return Table(path, columns, [dict(zip(columns, row, strict=True)) for row in body], numbers, delimiter)
