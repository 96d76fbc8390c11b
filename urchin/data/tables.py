"""CSV, TSV and JSON Lines as people save them."""

import csv
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from urchin.data.numerals import proven_marks, read_number
from urchin.data.text_files import filled_lines, format_suffix, read_fragments
from urchin.errors import UrchinError

Required = Sequence[str | tuple[str, ...]]
_Row = tuple[int, list[str]]
JSON_LINES = (".jsonl", ".ndjson", ".json")
TABLES = (".csv", ".tsv", *JSON_LINES)
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_MOST_TITLE_ROWS = 20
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
        path: The file, which may be gzipped. Empty rows are skipped.
        required: The columns that it must have; a tuple stands for any one of its names. The header is the first
            row that has them all, and rows above it are a title.

    Raises:
        UrchinError: A column is missing, a row is malformed, or there are no rows.
    """
    path = Path(path).expanduser()
    if format_suffix(path) in _WORKBOOKS:
        raise UrchinError(f"{path} is a workbook. Save its sheet as CSV UTF-8.")
    table = _read_json_lines(path) if format_suffix(path) in JSON_LINES else _read_delimited(path, required)
    if not table.rows:
        raise UrchinError(f"{path} has no rows. Add at least one.")
    require_columns(path, required, table.columns)
    return table


def is_table(path: Path) -> bool:
    """By its name, or by its first line: spreadsheets save tab-separated tables as .txt."""
    return format_suffix(path) in TABLES + _WORKBOOKS or "\t" in next(filled_lines(path), (0, ""))[1]


def _key(name: str) -> str:
    return re.sub(r"[\s_\-]+", "", name).casefold()


def find_column(names: str | Sequence[str], columns: Sequence[str]) -> str | None:
    """The spelling among `columns` of the first of `names` that is there."""
    spelling = {_key(column): column for column in reversed(columns)}
    names = [names] if isinstance(names, str) else names
    return next((name if name in columns else spelling[_key(name)] for name in names if _key(name) in spelling), None)


def require_columns(path: Path, required: Required, columns: Sequence[str]) -> list[str]:
    """`find_column` for each required column of the file at `path`, which must have them all."""
    absent = [names for names in required if find_column(names, columns) is None]
    if wanted := "`, and no `".join(names if isinstance(names, str) else "` or `".join(names) for names in absent):
        found = ", ".join(column[:40] for column in columns[:20])
        raise UrchinError(f"{path} has no column `{wanted}`; it has: {found}. Add or rename one.")
    return [str(find_column(names, columns)) for names in required]


def _read_json_lines(path: Path) -> Table:
    objects = dict(_json_objects(path))
    names = list(dict.fromkeys(name for row in objects.values() for name in row))
    if len(names) > _MOST_KEYS:
        raise UrchinError(f"{path} has over {_MOST_KEYS} different keys. Give every line the same ones.")
    # A key that is respelled on a later line is the same column, unless some line has both spellings.
    first = {name: next(other for other in names if _key(other) == _key(name)) for name in names}
    rows = [{name if first[name] in row else first[name]: row[name] for name in row} for row in objects.values()]
    blank = {name: "" for row in rows for name in row}
    return Table(path, list(blank), [blank | row for row in rows], list(objects), None)


def _json_objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in filled_lines(path):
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
    lines = list(read_fragments(path))
    delimiter, start = _find_header(path, lines, required)
    rows = dict(_split(path, lines, start, delimiter, _quoting(path, lines, start, delimiter)))
    header = [name.strip() for name in rows.pop(start)]
    require_columns(path, required, header)
    for number, cells in rows.items():
        if any(map(str.strip, cells[len(header) :])):
            raise UrchinError(
                f"{path}, line {number}: {len(cells)} cells under a header of {len(header)}. "
                f"Put double quotes around any cell that holds {delimiter!r}."
            )
    used = [column for column in zip_longest(header, *rows.values(), fillvalue="") if any(map(str.strip, column))]
    columns, *body = zip(*used, strict=True)
    if twice := [name for name in columns if columns.count(name) > 1]:
        raise UrchinError(f"{path}, line {start}: two columns are called {twice[0]!r}. Rename one.")
    return Table(path, list(columns), [dict(zip(columns, cells, strict=True)) for cells in body], list(rows), delimiter)


def _find_header(path: Path, lines: Iterable[str], required: Required) -> tuple[str, int]:
    """The delimiter and line that show most of the required columns, and then the first, widest header."""
    csv.field_size_limit(2**31 - 1)
    # `sep=;` is Excel's hint, which the header gives away anyway.
    filled = (line for line in enumerate(lines, 1) if not re.fullmatch(r'(sep=.)?[\s,;"]*', line[1]))
    ranks = {}
    for number, line in islice(filled, _MOST_TITLE_ROWS):
        for delimiter in "\t;,":  # The tab comes first because it is the least likely to split a lone column's text.
            names = [name for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if name]
            found = sum(find_column(wanted, names) is not None for wanted in required)
            ranks[delimiter, number] = found, found > 0 and len(names) > 1, -number, len(names)
    if not ranks:
        raise UrchinError(f"{path} is empty. Give a header and at least one row.")
    return max(ranks, key=ranks.__getitem__)


def _quoting(path: Path, lines: Iterable[str], start: int, delimiter: str) -> Any:
    """Spreadsheets quote a TSV's cells, but scripts do not, and then a quotation mark is text that swallows rows."""
    rows = _split(path, lines, start, delimiter, csv.QUOTE_MINIMAL)
    swallowed = ("\n" in cell and ("\t" in cell or len(cells) == 1) for _, cells in rows for cell in cells)
    with suppress(UrchinError):
        if delimiter != "\t" or not any(swallowed):
            return csv.QUOTE_MINIMAL
    return csv.QUOTE_NONE


def _split(path: Path, lines: Iterable[str], start: int, delimiter: str, quoting: Any) -> Iterator[_Row]:
    """The line and cells of each row that is not empty, from the line `start` on."""
    lines, number = islice(lines, start - 1, None), start
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield number, cells
            number = start + reader.line_num
    except csv.Error as error:
        raise UrchinError(
            f"{path}, line {number}: a cell's quotes do not pair up ({error}). "
            "Put the whole cell in double quotes, and double those inside it."
        ) from error
