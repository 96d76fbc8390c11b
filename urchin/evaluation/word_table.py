"""A table with a word or region a row: its words, the labels of their items, and the usual names of its columns."""

import dataclasses
import re
from collections.abc import Iterator
from functools import cached_property
from typing import NoReturn

from urchin.data.plain_text import plain_text
from urchin.data.tables import Table
from urchin.errors import UrchinError

SENTENCES = ("sentence", "text", "stimulus")
REGIONS = ("word", "region_text", "content", "region")
READERS = ("trial", "subject", "participant")
ITEMS = (
    *("item", "item_id", "item_number", "sentence", "sentence_id", "sent_id", "text_id", "story", "story_id"),
    *("condition", "cond", "condition_name", "list", *READERS),
)
POSITIONS = ("word_index", "word_number", "word_num", "position", "zone", "word_id")
REGION_NUMBERS = ("region_number", "region")
_WHOLE_NUMBER = re.compile(r"[^\d-]*(-?\d{1,15})(?:[.,]0+)?")  # Also 3.0 and R3.
_ENDS_SENTENCE = re.compile(r"[.!?\u3002\uff01\uff1f]\W*$")


@dataclasses.dataclass(frozen=True)
class WordTable:
    """The words are in `column`, and `keys` tell their items apart. The user named those if `keys_given`."""

    table: Table
    column: str
    keys: list[str]
    keys_given: bool

    @cached_property
    def words(self) -> list[str]:
        """As the file spells them."""
        return self.table.texts(self.column, allow_empty=True)

    @cached_property
    def plain(self) -> list[str]:
        """The words in their plain form."""
        return list(map(plain_text, self.words))

    @cached_property
    def bare(self) -> list[str]:
        """The words without case, spaces or outer punctuation."""
        return [re.sub(r"^\W+|\W+$|\s", "", word).casefold() for word in self.plain]

    @cached_property
    def labels(self) -> list[tuple[str, ...]]:
        """Each row's cells under `keys`."""
        labels = list(zip(*(self.table.texts(name, allow_empty=True) for name in self.keys), strict=True))
        for row, label in enumerate(labels):
            # Merged cells leave a label on an item's first row alone.
            merged = row and label != labels[row - 1] and (row == 1 or labels[row - 1] != labels[row - 2])
            if not any(label) or (merged and all(a in ("", b) for a, b in zip(label, labels[row - 1], strict=True))):
                self.refuse(row, f"`{self.keys[label.index('')]}` is empty. Give every row its item.")
        return labels

    def others(self) -> Iterator[tuple[str, list[str]]]:
        """The name and the cells of each column but the words'."""
        return ((name, self.cells(name)) for name in self.table.columns if name != self.column)

    def cells(self, name: str) -> list[str]:
        """A column as text, whatever it holds."""
        return [str(value).strip() for value in self.table.values(name)]

    def numbers(self, name: str) -> list[int | None]:
        """A column as whole numbers, with None for any other cell."""
        return [int(match[1]) if (match := _WHOLE_NUMBER.fullmatch(cell)) else None for cell in self.cells(name)]

    def ends_sentence(self, row: int) -> bool:
        """Whether a row's word ends in a full stop or the like."""
        return _ENDS_SENTENCE.search(self.plain[row]) is not None

    def refuse(self, row: int, message: str) -> NoReturn:
        """Raises an `UrchinError` that names the row's line."""
        raise UrchinError(f"{self.table.place(row)}: {message}")
