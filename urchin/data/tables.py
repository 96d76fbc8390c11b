"""CSV, TSV and JSON Lines as people save them."""

import csv
import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from urchin.data.numerals import conventions, read_number
from urchin.data.text_files import format_suffix, read_fragments
from urchin.errors import UrchinError

Required = Sequence[str | tuple[str, ...]]
_Row = tuple[int, list[str]]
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
        return next((column for name in names for column in _matches(name, self.columns)), None)

    def place(self, row: int) -> str:
        """The file and line of a row, to start a message with."""
        return f"{self.path}, line {self.lines[row]}"

    def values(self, name: str) -> list[Any]:
        """A column's cells as they stand."""
        column = self.find(name)
        if column is None:
            raise _lacks(self.path, [name], self.columns)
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

    def _decimal_marks(self, texts: list[str]) -> str:
        """The marks that could be a column's: by its own cells, or else the whole table's, or else the delimiter."""
        if self.delimiter is None:
            return "."
        if marks := conventions(texts):
            return marks[0]
        commas = any("," in text for text in texts)
        if self.delimiter == "," and not commas:
            return "."
        if self.delimiter == ";" and commas and self._table_marks == ".":
            return ".,"  # Semicolons speak for a decimal comma, and the other columns against it.
        if len(self._table_marks) == 1:
            return self._table_marks
        if self.delimiter == ";":
            return "," if commas else ".,"
        return ".," if commas else "."

    @cached_property
    def _table_marks(self) -> str:
        # A number with an exponent often keeps its point when the rest of a table is converted.
        return conventions(cell.strip() for row in self.rows for cell in row.values() if "e" not in cell.lower())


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
    if format_suffix(path) in (".xlsx", ".xls", ".ods", ".numbers"):
        raise UrchinError(f"{path} is a workbook. Save its sheet as CSV UTF-8.")
    is_json = format_suffix(path) in (".jsonl", ".ndjson", ".json")
    table = _read_json_lines(path) if is_json else _read_delimited(path, required)
    if not table.rows:
        raise UrchinError(f"{path} has no rows. Add at least one.")
    if absent := _absent(required, table.columns):
        raise _lacks(path, absent, table.columns)
    return table


@lru_cache(maxsize=1024)
def _key(name: str) -> str:
    return re.sub(r"[\s_\-]+", "", name).casefold()


def _matches(name: str, columns: Sequence[str]) -> list[str]:
    return [name] if name in columns else [column for column in columns if _key(column) == _key(name)]


def _absent(required: Required, columns: Sequence[str]) -> list[str]:
    choices = [(names,) if isinstance(names, str) else names for names in required]
    return ["` or `".join(names) for names in choices if not any(_matches(name, columns) for name in names)]


def _lacks(path: Path, absent: list[str], columns: Sequence[str]) -> UrchinError:
    found = ", ".join(column[:40] for column in columns[:20])
    return UrchinError(f"{path} has no column `{'`, and no `'.join(absent)}`; it has: {found}. Add or rename one.")


def _read_json_lines(path: Path) -> Table:
    rows, lines = [], []
    for number, line in enumerate(read_fragments(path), 1):
        if line.isspace():
            continue
        try:
            row = json.loads(line)
            if "\\ud" in line or "\\uD" in line:
                json.dumps(row, ensure_ascii=False).encode()  # JSON can spell half a character.
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            raise UrchinError(f"{path}, line {number}: not JSON ({cause}). Write one object a line.") from error
        if not isinstance(row, dict):
            raise UrchinError(f"{path}, line {number}: not a JSON object. Write one {{...}} a line.")
        rows.append(row)
        lines.append(number)
    # A key that is respelled on a later line is the same column, unless some line has both spellings.
    names = dict.fromkeys(name for row in rows for name in row)
    first = {_key(name): name for name in reversed(names)}
    column = {name: first[_key(name)] for name in names}
    rows = [{name if column[name] in row else column[name]: value for name, value in row.items()} for row in rows]
    blank = {name: "" for row in rows for name in row}
    if len(blank) > _MOST_KEYS:
        raise UrchinError(f"{path} has over {_MOST_KEYS} different keys. Give every line the same ones.")
    return Table(path, list(blank), [blank | row for row in rows], lines, None)


def _read_delimited(path: Path, required: Required) -> Table:
    lines = list(read_fragments(path))
    csv.field_size_limit(2**31 - 1)
    if lines and re.fullmatch(r"sep=.\s*", lines[0]):  # Excel's hint, which the header gives away anyway.
        lines[0] = "\n"
    delimiter, start = _find_header(lines, required)
    rows = _split_rows(path, lines, start, delimiter)
    if not rows:
        raise UrchinError(f"{path} is empty. Give a header and at least one row.")
    (header_line, header), *body = rows
    if absent := _absent(required, header):
        raise _lacks(path, absent, header)
    for number, cells in body:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise UrchinError(
                f"{path}, line {number}: {len(cells)} cells under a header of {len(header)}. "
                f"Put double quotes around any cell that holds {delimiter!r}."
            )
        cells += [""] * (len(header) - len(cells))
    used = [i for i, name in enumerate(header) if name.strip() or any(cells[i].strip() for _, cells in body)]
    columns = [header[i].strip() for i in used]
    if len(set(columns)) < len(columns):
        twice = next(name for name in columns if columns.count(name) > 1)
        raise UrchinError(f"{path}, line {header_line}: two columns are called {twice!r}. Rename one.")
    records = [{name: cells[i] for name, i in zip(columns, used, strict=True)} for _, cells in body]
    return Table(path, columns, records, [number for number, _ in body], delimiter)


def _find_header(lines: list[str], required: Required) -> tuple[str, int]:
    """The delimiter and line index that show most of the required columns, and then the first, widest header."""
    candidates = []
    for index, line in islice(((i, line) for i, line in enumerate(lines) if line.strip(" \t\n,;")), _MOST_TITLE_ROWS):
        for delimiter in "\t;,":  # The tab comes first because it is the least likely to split a lone column's text.
            names = [name for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if name]
            found = len(required) - len(_absent(required, names))
            candidates.append(((found, found > 0 and len(names) > 1, -index, len(names)), delimiter, index))
    return max(candidates, key=lambda candidate: candidate[0])[1:] if candidates else (",", len(lines))


def _split_rows(path: Path, lines: list[str], start: int, delimiter: str) -> list[_Row]:
    if delimiter != "\t":
        return list(_parse(path, lines, start, delimiter, csv.QUOTE_MINIMAL))
    # Spreadsheets quote a TSV's cells, but scripts do not, and then a quotation mark is text that swallows rows.
    with suppress(UrchinError):
        rows = list(_parse(path, lines, start, delimiter, csv.QUOTE_MINIMAL))
        if not any("\n" in cell and ("\t" in cell or len(cells) == 1) for _, cells in rows for cell in cells):
            return rows
    return list(_parse(path, lines, start, delimiter, csv.QUOTE_NONE))


def _parse(path: Path, lines: list[str], start: int, delimiter: str, quoting: Any) -> Iterator[_Row]:
    reader = csv.reader(lines[start:], delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield number, cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise UrchinError(
            f"{path}, line {number}: a cell's quotes do not pair up ({error}). "
            "Put the whole cell in double quotes, and double those inside it."
        ) from error
