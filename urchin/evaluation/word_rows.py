"""Puts a table with a word or region a row back together into the texts that were read, or refuses it.

Two things prove that an item's text is whole and in order: a column that holds all of it, and positions that run
without a gap. With neither, the order of the rows is taken, but only if nothing in the table speaks against it.
"""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple, NoReturn

from urchin.data.plain_text import UNSPACED_SCRIPT, plain_text
from urchin.data.tables import Table, find_column
from urchin.errors import UrchinError

SENTENCES = ("sentence", "text", "stimulus")
ITEMS = (
    *("item", "item_id", "item_number", "sentence", "sentence_id", "sent_id", "text_id", "story", "story_id"),
    *("condition", "cond", "condition_name", "trial", "list", "subject", "participant"),
)
POSITIONS = ("word_index", "word_number", "word_num", "position", "zone", "word_id")
REGION_NUMBERS = ("region_number", "region")
_WHOLE_NUMBER = re.compile(r"[^\d-]*(-?\d{1,15})(?:[.,]0+)?")  # Also 3.0 and R3.
_ENDS_SENTENCE = re.compile(r"[.!?\u3002\uff01\uff1f]\W*$")
_SMALL = 50  # A column whose least number is above this holds a measure, such as a reading time.
_NUMBER_THEM = "If the rows are right, number each item's words from 1 in a column, and name it with --position."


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
    rows = _Rows(table, column, keys, keys_given=bool(item))
    position = table.find(position) if position else rows.position_column()
    groups, slots = rows.by_position(position) if position else rows.in_order()
    regions = [list({slots[row]: row for row in sorted(group, key=slots.__getitem__)}.values()) for group in groups]
    sentences = rows.sentences(regions)
    unproven = [group for group, sentence in zip(regions, sentences, strict=True) if not sentence]
    if not position or len({slots[group[0]] for group in regions}) > 1:  # A count through the table proves less.
        rows.require_no_other_reading(unproven, position)
    places = {row: (n, slots[row] - slots[regions[n][0]]) for n, group in enumerate(groups) for row in group}
    layout = f"a word or region a row in `{column}`, items told apart by `{'`, `'.join(keys)}`"
    return Gathered(
        [[rows.words[row] for row in group] for group in regions],
        sentences,
        [places[row] for row in range(len(table))],
        layout + (f", in the order of `{position}`" if position else ""),
    )


@dataclasses.dataclass(frozen=True)
class _Rows:
    table: Table
    column: str
    keys: list[str]
    keys_given: bool

    @cached_property
    def words(self) -> list[str]:
        return self.table.texts(self.column, allow_empty=True)

    @cached_property
    def plain(self) -> list[str]:
        return list(map(plain_text, self.words))

    @cached_property
    def labels(self) -> list[tuple[str, ...]]:
        labels = list(zip(*(self.table.texts(name, allow_empty=True) for name in self.keys), strict=True))
        for row, label in enumerate(labels):
            # Merged cells leave a label on an item's first row alone.
            merged = row and label != labels[row - 1] and (row == 1 or labels[row - 1] != labels[row - 2])
            if not any(label) or (merged and all(a in ("", b) for a, b in zip(label, labels[row - 1], strict=True))):
                self.refuse(row, f"`{self.keys[label.index('')]}` is empty. Give every row its item.")
        return labels

    def refuse(self, row: int, message: str) -> NoReturn:
        raise UrchinError(f"{self.table.place(row)}: {message}")

    def cells(self, name: str) -> list[str]:
        return [str(value).strip() for value in self.table.values(name)]

    def numbers(self, name: str) -> list[int | None]:
        return [int(match[1]) if (match := _WHOLE_NUMBER.fullmatch(cell)) else None for cell in self.cells(name)]

    def position_column(self) -> str | None:
        """The first column with a usual name whose numbers belong to words, not to whole items."""
        items = len(set(self.labels))
        lone_words = len(set(zip(self.labels, self.plain, strict=True))) == items
        # A region may hold several words, and then its number does not order them.
        for name in POSITIONS if self.column == self.table.find("word") else POSITIONS + REGION_NUMBERS:
            if (found := self.table.find(name)) and found not in (self.column, *self.keys):
                numbers = self.numbers(found)
                if len(set(zip(self.labels, numbers, strict=True))) > items or (lone_words and any(numbers)):
                    return found
        return None

    def in_order(self) -> tuple[list[list[int]], list[int]]:
        """Each run of rows with the same labels is an item."""
        groups = [list(group) for _, group in groupby(range(len(self.table)), self.labels.__getitem__)]
        seen = {}
        for group in groups:
            text = [self.plain[row] for row in group]
            if seen.setdefault(label := self.labels[group[0]], text) != text:
                self.refuse(
                    group[0],
                    f"item {', '.join(label)} comes back with other text. Sort the rows by item and position, "
                    "and name every column that tells items apart with --item A,B.",
                )
        return groups, list(range(len(self.table)))

    def by_position(self, name: str) -> tuple[list[list[int]], list[int]]:
        """Rows with the same labels are an item, in any order. Several readers' rows may share a position."""
        positions, groups, first = [], defaultdict(list), {}
        for row, number in enumerate(self.numbers(name)):
            if number is None:
                self.refuse(row, f"`{name}` is not a whole number. Give every row its position.")
            positions.append(number)
            groups[self.labels[row]].append(row)
            if self.plain[earlier := first.setdefault((self.labels[row], number), row)] != self.plain[row]:
                self.refuse(
                    row,
                    f"`{name}` {number} of this item is {self.words[row]!r} here and {self.words[earlier]!r} on line "
                    f"{self.table.lines[earlier]}. Name every column that tells items apart with --item A,B; those "
                    f"rows differ in {', '.join(self._differing(row, earlier)) or 'nothing else'}.",
                )
        base, last, counts_on = 0 if min(positions) == 0 else 1, None, len(set(positions)) == len(first)
        for group in groups.values():
            ordered = sorted(group, key=positions.__getitem__)
            expected = base
            if (
                last is not None
                and positions[ordered[0]] > positions[last]
                and self._goes_on(last, group[0], counts_on)
            ):
                expected = positions[last] + 1
            for number, (row, *_) in groupby(ordered, positions.__getitem__):
                if number != expected:
                    self.refuse(
                        row,
                        f"`{name}` is {number} where this item needs {expected}, so some of its text is missing. Give "
                        "every word a row, and an empty region an empty one; or score whole sentences with "
                        "--sentences COLUMN. If one text is spread over several items, as when readers skip words, "
                        "name only the columns that tell texts apart with --item A,B.",
                    )
                expected += 1
            last = ordered[-1]
        return list(groups.values()), positions

    def sentences(self, items: list[list[int]]) -> list[str]:
        """Each item's whole text, from a column of any name that holds it. Its rows must spell it."""
        spelled, found, partial = [_letters(self.words[row] for row in rows) for rows in items], [""] * len(items), []
        for name in self._others():
            cells = self.cells(name)
            if any(cells[row] != cells[rows[0]] for rows in items for row in rows):
                continue
            texts = [_letters([cells[rows[0]]]) for rows in items]
            folded = [text.casefold() for text in texts]
            held = [self._bare[row] in text for rows, text in zip(items, folded, strict=True) for row in rows]
            if all(held) or (find_column(SENTENCES, [name]) and 2 * sum(held) > len(held)):
                for number, (rows, text) in enumerate(zip(items, texts, strict=True)):
                    if text == spelled[number]:
                        found[number] = cells[rows[0]]
                    elif text and (len(rows) > 1 or " " in cells[rows[0]] or UNSPACED_SCRIPT.search(text)):
                        partial.append((number, name))
        for number, name in partial:
            if not found[number]:
                self.refuse(
                    items[number][0],
                    f"this item's `{self.column}` rows do not spell its `{name}`: words or punctuation are missing, "
                    f"repeated or out of order. To score every word of it, use --sentences {name}.",
                )
        return found

    def require_no_other_reading(self, items: list[list[int]], position: str | None) -> None:
        """Refuses items in the order of their rows if a column, or the text itself, suggests another order or split."""
        for name in self._others():
            cells = self.cells(name)
            varying = [rows for rows in items if len({cells[row] for row in rows}) > 1]
            if name in (position, *self.keys) or not varying:
                continue
            if self._numbers_words(name, items):
                self._require_counting(name, items)
            elif all(self._splits(cells, rows) for rows in varying):
                self.refuse(
                    varying[0][0],
                    f"`{name}` splits this item into parts that may be different texts or readings. If they are, "
                    f"use --item {','.join([*self.keys, name])}. {_NUMBER_THEM}",
                )
        for rows in items:
            words = [self.plain[row] for row in rows if self.plain[row]]
            text = "\n".join([*words, ""])
            if len(words) > 1 and (words[0] == words[1] or text in (text + text)[1:-1]):
                self.refuse(rows[0], f"this item's words repeat, as if each reader had a row. {_NUMBER_THEM}")

    @cached_property
    def _bare(self) -> list[str]:
        return [re.sub(r"^\W+|\W+$|\s", "", word).casefold() for word in self.plain]

    def _others(self) -> list[str]:
        return [name for name in self.table.columns if name != self.column]

    def _differing(self, row: int, other: int) -> list[str]:
        return [f"`{name}`" for name in self._others() if self.table.rows[row][name] != self.table.rows[other][name]]

    def _goes_on(self, last: int, first: int, counts_on: bool) -> bool:
        """Whether one count may span two items: the sentences of a story, or any if it runs through the table."""
        if self.labels[last][0] != self.labels[first][0]:
            return counts_on
        return self.keys_given or _ENDS_SENTENCE.search(self.plain[last]) is not None

    def _numbers_words(self, name: str, items: list[list[int]]) -> bool:
        """Whether a column of any name holds small whole numbers, each of which stands for one word of its item."""
        numbers = [number for number in self.numbers(name) if number is not None]
        if len(numbers) < len(self.table) or min(numbers) > _SMALL or max(numbers) > _SMALL + 2 * len(numbers):
            return False
        if find_column(REGION_NUMBERS, [name]):
            return True
        if numbers in ([len(word) for word in self.plain], [len(word) for word in self._bare]):
            return False
        pairs = {(rows[0], numbers[row], self.plain[row]) for rows in items for row in rows}
        return len(pairs) == len({pair[:2] for pair in pairs})

    def _require_counting(self, name: str, items: list[list[int]]) -> None:
        numbers = [number or 0 for number in self.numbers(name)]
        base = 0 if min(numbers) == 0 else 1
        for rows in items:
            wrong = [] if numbers[rows[0]] in (base, numbers[rows[0] - 1] + 1 if rows[0] else base) else rows[:1]
            if find_column(REGION_NUMBERS, [name]):  # A region may have several words, or none.
                wrong += [row for earlier, row in pairwise(rows) if numbers[row] < numbers[earlier]]
            else:
                wrong += [row for earlier, row in pairwise(rows) if numbers[row] != numbers[earlier] + 1]
            if wrong:
                self.refuse(
                    wrong[0],
                    f"`{name}` seems to number the words, and is {numbers[wrong[0]]} here: words are missing, repeated "
                    f"or out of order. To go by it, use --position {name}. {_NUMBER_THEM}",
                )

    def _splits(self, cells: list[str], rows: list[int]) -> bool:
        """Whether each of a column's values has several rows, in one block or by turns, or else a whole sentence."""
        values = [cells[row] for row in rows]
        kinds, runs = len(set(values)), [len(list(run)) for _, run in groupby(values)]
        by_turns = len(values) >= 3 * kinds and values[kinds:] == values[:-kinds]
        ends = [rows[number] for number, pair in enumerate(pairwise([*values, None])) if pair[0] != pair[1]]
        sentences = all(_ENDS_SENTENCE.search(self.plain[row]) for row in ends)
        return by_turns or (len(runs) == kinds and (min(runs) > 1 or sentences))


def _letters(texts: Iterable[str]) -> str:
    return "".join(plain_text(" ".join(texts)).split())
