"""Stimuli for `urchin surprisal`: a sentence a line, or a table with a row for each sentence, word or region."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from urchin.data.csv_writing import write_csv
from urchin.data.tables import Table, is_table, read_table
from urchin.data.text_files import filled_lines, format_suffix, with_plain_spaces
from urchin.errors import UrchinError
from urchin.evaluation.surprisal import Surprisals

_SENTENCES = ("sentence", "text", "stimulus")
_REGIONS = ("word", "region_text", "content", "region")
_ITEMS = (
    *("item", "item_id", "item_number", "sentence", "sentence_id", "sent_id", "text_id", "story", "story_id"),
    *("condition", "cond", "condition_name", "trial", "list", "subject", "participant"),
)
_POSITIONS = ("word_index", "word_id", "word_number", "word_num", "position", "zone", "region_number", "region")


@dataclasses.dataclass(frozen=True)
class Stimuli:
    """Items to score, and the output's first columns: one row for each word or region of each item, in order."""

    items: list[list[str]]
    columns: list[str]
    rows: list[list[Any]]
    layout: str
    """How the file was understood, for the user to check."""

    def write(self, path: str | Path, surprisals: Sequence[Surprisals]) -> None:
        """Write the rows with their surprisals in bits. A region without a token of its own gets empty cells."""
        found = (values for item in surprisals for values in zip(item.corrected, item.plain, item.tokens, strict=True))
        rows = (
            [*row, *(f"{nats / math.log(2):.5f}" if tokens else None for nats in (corrected, plain)), tokens]
            for row, (corrected, plain, tokens) in zip(self.rows, found, strict=True)
        )
        write_csv(path, _with_columns(self.columns, "surprisal", "surprisal_plain", "tokens"), rows)


def read_stimuli(
    path: str | Path, sentences: str | None = None, regions: str | None = None, item: Sequence[str] = ()
) -> Stimuli:
    """Read stimuli, finding the columns by their usual names unless they are given.

    Args:
        path: A `.txt` file with a sentence a line, or a table.
        sentences: The column that holds a whole item in each row, to be split at white space.
        regions: The column that holds one word or region in each row.
        item: With `regions`, the columns that together tell one item from the next.
    """
    path = Path(path).expanduser()
    if format_suffix(path) in (".txt", ".text", "") and not (sentences or regions or item or is_table(path)):
        if not (lines := dict(filled_lines(path))):
            raise UrchinError(f"{path} is empty. Give a sentence a line.")
        return _split(["line"], [[number] for number in lines], list(lines.values()), "a sentence a line")
    table = read_table(path, [sentences or regions or _REGIONS + _SENTENCES, *item])
    if not sentences and (column := regions or _region_column(table)):
        return _gather(table, column, item, check_sentences=regions is None)
    column = sentences or str(table.find(*_SENTENCES))
    if item:
        raise UrchinError(f"{path}: each row's `{column}` is a whole item. Drop --item, or add --regions COLUMN.")
    rows = [list(row.values()) for row in table.rows]
    return _split(table.columns, rows, table.texts(column), f"a sentence a row in `{column}`")


def _region_column(table: Table) -> str | None:
    column = table.find(*_REGIONS)
    if column is None or column != table.find("region"):
        return column
    if text := table.find("text"):
        return text  # `region` then numbers or names the regions
    if all(any(map(str.isdecimal, cell)) for cell in table.texts(column, allow_empty=True)):
        raise UrchinError(f"{table.path}: `{column}` numbers the regions. Name their text with --regions COLUMN.")
    return column


def _split(columns: list[str], rows: list[list[Any]], sentences: list[str], layout: str) -> Stimuli:
    items = [sentence.split() for sentence in sentences]
    words = [[*row, *word] for row, item in zip(rows, items, strict=True) for word in enumerate(item, 1)]
    return Stimuli(items, _with_columns(columns, "word_index", "word"), words, layout)


def _gather(table: Table, column: str, item: Sequence[str], check_sentences: bool) -> Stimuli:
    names = list(item) or [found for name in _ITEMS if (found := table.find(name)) and found != table.find(column)]
    if not names:
        raise UrchinError(f"{table.path}: no column tells one item from the next. Name it with --item COLUMN.")
    keys = list(zip(*(table.texts(name, allow_empty=True) for name in names), strict=True))
    texts = [with_plain_spaces(text) for text in table.texts(column, allow_empty=True)]
    positions, sentences = _cells(table, _POSITIONS, column), _cells(table, _SENTENCES, column)
    remedy = "Sort the rows by item and position, and name every column that tells items apart with --item A,B."
    items, seen = [], {}
    for key, group in itertools.groupby(range(len(table)), keys.__getitem__):
        rows = list(group)
        items.append([texts[row] for row in rows])
        if not any(key):
            raise UrchinError(f"{table.place(rows[0])}: `{names[0]}` is empty. Give every row its item.")
        if seen.setdefault(key, items[-1]) != items[-1]:
            raise UrchinError(f"{table.place(rows[0])}: item {', '.join(key)} comes back with other text. {remedy}")
        numbered = [row for row in rows if positions[row].isdecimal()]
        for earlier, row in itertools.pairwise(numbered):
            if int(positions[row]) < int(positions[earlier]):
                raise UrchinError(f"{table.place(row)}: the position goes back within one item. {remedy}")
        if check_sentences and len(rows) == 1 and with_plain_spaces(sentences[rows[0]]) not in ("", texts[rows[0]]):
            raise UrchinError(
                f"{table.place(rows[0])}: this row could be a sentence or one word of it. Say which column to "
                "score, with --sentences COLUMN or --regions COLUMN."
            )
    layout = f"a word or region a row in `{column}`, items told apart by `{'`, `'.join(names)}`"
    return Stimuli(items, table.columns, [list(row.values()) for row in table.rows], layout)


def _cells(table: Table, names: Sequence[str], other_than: str) -> list[str]:
    column = table.find(*names)
    return [""] * len(table) if column in (None, table.find(other_than)) else table.texts(column, allow_empty=True)


def _with_columns(columns: list[str], *added: str) -> list[str]:
    """The user's columns keep their names; ours give way."""
    result = list(columns)
    for name in added:
        while name in map(str.lower, result):
            name = f"urchin_{name}"
        result.append(name)
    return result
