"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from urchin.data.numerals import read_number
from urchin.data.outputs import write_output

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")


def write_csv(path: str | Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write `csv_text` through `write_output`, so that no file of the user's is replaced."""
    write_output(path, csv_text(columns, rows))


def csv_text(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A table as CSV. None and NaN become empty cells.

    Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers are left as they are.
    """
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: Any) -> str:
    if value is None or value != value:
        return ""
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)
    is_formula = _FORMULA.match(text) and text != "-inf" and all(read_number(text, mark) is None for mark in ".,")
    return "'" + text if is_formula else text
