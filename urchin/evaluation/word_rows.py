"""Puts a table with a word or region a row back together into the texts that were read, or refuses it.

Two things prove that an item's text is whole and in order: a column that holds all of it, and positions that run
without a gap. With neither, the order of the rows is taken, but only if nothing in the table speaks against it.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from urchin.data.columns import find_column
from urchin.data.plain_text import UNSPACED_SCRIPT, plain_text
from urchin.data.tables import Table
from urchin.errors import UrchinError
from urchin.evaluation.row_order import require_no_context, require_no_other_reading
from urchin.evaluation.word_table import ITEMS, POSITIONS, REGION_NUMBERS, SENTENCES, WordTable

_REGION_MARKS = re.compile(r"[/|_*^]")


class Gathered(NamedTuple):
    """Each item's regions and its sentence if the table has it, and each row's item and region."""

    items: list[list[str]]
    sentences: list[str]
    places: list[tuple[int, int]]
    layout: str


def gather(table: Table, column: str, item: Sequence[str] = (), position: str | None = None) -> Gathered:
    """The items whose words are in `column`. The columns `item` tell them apart, and `position` orders their rows."""
    keys = list(dict.fromkeys(found for name in item or ITEMS if (found := table.find(name)) and found != column))
    if not keys:
        raise UrchinError(f"{table.path}: no column tells one item from the next. Name it with --item COLUMN.")
    words = WordTable(table, column, keys, keys_given=bool(item))
    position = table.find(position) if position else _position_column(words)
    groups, slots = _by_position(words, position) if position else _in_order(words)
    regions = [list({slots[row]: row for row in sorted(group, key=slots.__getitem__)}.values()) for group in groups]
    sentences = _sentences(words, regions)
    if unproven := [group for group, sentence in zip(regions, sentences, strict=True) if not sentence]:
        require_no_context(words, unproven)
        if not position or len({slots[group[0]] for group in regions}) > 1:  # A count through the table proves less.
            require_no_other_reading(words, unproven, position)
    places = {row: (n, slots[row] - slots[regions[n][0]]) for n, group in enumerate(groups) for row in group}
    layout = f"a word or region a row in `{column}`, items told apart by `{'`, `'.join(keys)}`"
    return Gathered(
        [[words.words[row] for row in group] for group in regions],
        sentences,
        [places[row] for row in range(len(table))],
        layout + (f", in the order of `{position}`" if position else ""),
    )


def _position_column(words: WordTable) -> str | None:
    """The first column with a usual name whose numbers belong to words, not to whole items."""
    items = len(set(words.labels))
    lone_words = len(set(zip(words.labels, words.plain, strict=True))) == items
    # A region may hold several words, and then its number does not order them.
    for name in POSITIONS if words.column == words.table.find("word") else POSITIONS + REGION_NUMBERS:
        if (found := words.table.find(name)) and found not in (words.column, *words.keys):
            numbers = words.numbers(found)
            if len(set(zip(words.labels, numbers, strict=True))) > items or (lone_words and any(numbers)):
                return found
    return None


def _in_order(words: WordTable) -> tuple[list[list[int]], list[int]]:
    """Each run of rows with the same labels is an item."""
    groups = [list(group) for _, group in groupby(range(len(words.table)), words.labels.__getitem__)]
    seen = {}
    for group in groups:
        text = [words.plain[row] for row in group]
        if seen.setdefault(label := words.labels[group[0]], text) != text:
            words.refuse(
                group[0],
                f"item {', '.join(label)} comes back with other text. Sort the rows by item and position, "
                "and name every column that tells items apart with --item A,B.",
            )
    return groups, list(range(len(words.table)))


def _by_position(words: WordTable, name: str) -> tuple[list[list[int]], list[int]]:
    """Rows with the same labels are an item, in any order. Several readers' rows may share a position."""
    positions, groups, first = [], defaultdict(list), {}
    for row, number in enumerate(words.numbers(name)):
        if number is None:
            words.refuse(row, f"`{name}` is not a whole number. Give every row its position.")
        positions.append(number)
        groups[words.labels[row]].append(row)
        if words.plain[earlier := first.setdefault((words.labels[row], number), row)] != words.plain[row]:
            differing = [f"`{other}`" for other, cells in words.others() if cells[row] != cells[earlier]]
            words.refuse(
                row,
                f"`{name}` {number} of this item is {words.words[row]!r} here and {words.words[earlier]!r} on line "
                f"{words.table.lines[earlier]}. Name every column that tells items apart with --item A,B; those "
                f"rows differ in {', '.join(differing) or 'nothing else'}.",
            )
    base, last, counts_on = 0 if min(positions) == 0 else 1, None, len(set(positions)) == len(first)
    for group in groups.values():
        ordered, expected = sorted(group, key=positions.__getitem__), base
        if last is not None and positions[ordered[0]] > positions[last] and _goes_on(words, last, group[0], counts_on):
            expected = positions[last] + 1
        for number, (row, *_) in groupby(ordered, positions.__getitem__):
            if number != expected:
                words.refuse(
                    row,
                    f"`{name}` is {number} where this item needs {expected}, so some of its text is missing. Give "
                    "every word a row, and an empty region an empty one; or score whole sentences with "
                    "--sentences COLUMN. If one text is spread over several items, as when readers skip words, "
                    "name only the columns that tell texts apart with --item A,B.",
                )
            expected += 1
        last = ordered[-1]
    return list(groups.values()), positions


def _goes_on(words: WordTable, last: int, first: int, counts_on: bool) -> bool:
    """Whether one count may span two items: the sentences of a story, or any if it runs through the table."""
    if words.labels[last][0] != words.labels[first][0]:
        return counts_on
    return words.keys_given or words.ends_sentence(last)


def _sentences(words: WordTable, items: list[list[int]]) -> list[str]:
    """Each item's whole text, from a column of any name that holds it. Its rows must spell it."""
    spelled, found, partial = [_letters(words.words[row] for row in rows) for rows in items], [""] * len(items), []
    for name, cells in words.others():
        if any(cells[row] != cells[rows[0]] for rows in items for row in rows):
            continue
        texts = [_letters([cells[rows[0]]]) for rows in items]
        folded = [text.casefold() for text in texts]
        held = [words.bare[row] in text for rows, text in zip(items, folded, strict=True) for row in rows]
        if all(held) or (find_column(SENTENCES, [name]) and 2 * sum(held) > len(held)):
            for number, (rows, text) in enumerate(zip(items, texts, strict=True)):
                if text == spelled[number]:
                    found[number] = cells[rows[0]]
                elif _REGION_MARKS.sub("", text) == spelled[number]:  # The old dog / slept.
                    continue
                elif text and (len(rows) > 1 or " " in cells[rows[0]] or UNSPACED_SCRIPT.search(text)):
                    partial.append((number, name))
    for number, name in partial:
        if not found[number]:
            words.refuse(
                items[number][0],
                f"this item's `{words.column}` rows do not spell its `{name}`: words or punctuation are missing, "
                f"repeated or out of order. To score every word of it, use --sentences {name}.",
            )
    return found


def _letters(texts: Iterable[str]) -> str:
    return "".join(plain_text(" ".join(texts)).split())
