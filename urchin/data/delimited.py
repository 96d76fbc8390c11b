"""The rows of a CSV or TSV file, whose header, delimiter and quoting are found from its lines."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from urchin.data.columns import Required, find_column, require_columns
from urchin.data.text_files import format_suffix
from urchin.errors import UrchinError

_Row = tuple[int, list[str]]
_Lines = Callable[[], Iterable[str]]
_MOST_TITLE_ROWS = 20


def delimited_rows(path: Path, lines: _Lines, required: Required) -> tuple[str, Iterator[_Row]]:
    """The delimiter, and the rows from the header on."""
    delimiter, start, header = find_header(path, lines(), required)
    quoted = delimiter != "\t" or _is_quoted(path, lines, start, len(header) == 1 and format_suffix(path) == ".csv")
    return delimiter, _split(path, lines(), start, delimiter, quoted)


def find_header(path: Path, lines: Iterable[str], required: Required) -> tuple[str, int, list[str]]:
    """The delimiter, line and names that show most of the required columns, and then the first, widest header."""
    csv.field_size_limit(2**31 - 1)
    # `sep=;` is Excel's hint, which the header gives away anyway.
    filled = (line for line in enumerate(lines, 1) if not re.fullmatch(r'(sep=.)?[\s,;"]*', line[1]))
    candidates = []
    for number, line in islice(filled, _MOST_TITLE_ROWS):
        for delimiter in "\t;,":  # The tab comes first because it is the least likely to split a lone column's text.
            names = [name for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if name]
            found = sum(find_column(wanted, names) is not None for wanted in required)
            candidates.append(((found, found > 0 and len(names) > 1, -number, len(names)), delimiter, number, names))
    if not candidates:
        raise UrchinError(f"{path} is empty. Give a header and at least one row.")
    _, delimiter, number, names = max(candidates, key=lambda candidate: candidate[0])
    require_columns(path, required, names)
    return delimiter, number, names


def _is_quoted(path: Path, lines: _Lines, start: int, lone_csv_column: bool) -> bool:
    """Whether a TSV's quotation marks are a CSV writer's. A script writes cells as they are, and then they are text."""
    spans_lines = False
    try:
        for _, cells in _split(path, lines(), start, "\t", quoted=True):
            for cell in filter(re.compile("[\t\n]").search, cells):
                alone = len(cells) == 1 and not (lone_csv_column and " " in cell)
                if "\n" in cell and ("\t" in cell or alone):  # An opening mark has swallowed rows.
                    return False
                spans_lines = True
    except UrchinError:
        return False
    if spans_lines or lone_csv_column:
        return True
    # A writer quotes its header too, or else exactly the cells that need it.
    as_text, doubt = False, None
    for number, cells in _split(path, lines(), start, "\t", quoted=False):
        for cell in cells:
            if not cell.startswith('"'):
                as_text |= '"' in cell or "," in cell
            elif number == start or '""' in cell:
                return True
            elif re.fullmatch(r'"\S*[^\W\d],"', cell):
                doubt = doubt or f"{path}, line {number}: {cell}"
            else:
                as_text |= not re.search('[,;]|^" | "$', cell)
    if doubt and not as_text:
        raise UrchinError(f"{doubt} may be a quoted word, or a cell that a spreadsheet quoted. Save the table as CSV.")
    return not as_text


def _split(path: Path, lines: Iterable[str], start: int, delimiter: str, quoted: bool) -> Iterator[_Row]:
    """The line and cells of each row that is not empty, from the header on line `start`."""
    quoting, lines = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE, islice(lines, start - 1, None)
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    number, width = start, 0
    try:
        for cells in reader:
            width = width or len(cells)
            if any(map(str.strip, cells[width:])):
                raise UrchinError(
                    f"{path}, line {number}: {len(cells)} cells under a header of {width}. "
                    f"Put double quotes around any cell that holds {delimiter!r}."
                )
            if any(map(str.strip, cells)):
                yield number, cells
            number = start + reader.line_num
    except csv.Error as error:
        raise UrchinError(
            f"{path}, line {number}: a cell's quotes do not pair up ({error}). "
            "Put the whole cell in double quotes, and double those inside it."
        ) from error
