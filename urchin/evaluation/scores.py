"""What every task reports."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

import msgspec

from urchin.errors import UrchinError


class MissingError(UrchinError):
    """A task lacks its data, or something of the model's. A table shows it as missing, with this message."""


class TaskScore(msgspec.Struct, frozen=True, omit_defaults=True):
    """One task's result.

    Args:
        score: In percent, or None if there is none.
        groups: The scores that it is the mean of.
        interval: The 95% confidence interval of a ranking task.
        unit: What that interval takes as a sample. A test of a difference should sample the same.
        phenomena: The mean of the groups that test each linguistic phenomenon.
        missing: Why there is no score, and how to get one.
        refused: The cause is an error, such as a damaged file, rather than something absent.
        partial: The data is not the whole official set, so the score enters no average.
        notes: What a reader must know to trust the score.
        variants: Other measures on the same data, such as controls.
        statistics: Counts and tests behind the score.
    """

    score: float | None
    groups: dict[str, float]
    interval: tuple[float, float] | None = None
    missing: str | None = None
    partial: bool = False
    notes: tuple[str, ...] = ()
    variants: "dict[str, TaskScore]" = {}
    statistics: dict[str, float] = {}
    unit: Literal["items", "groups"] | None = None
    phenomena: dict[str, float] = {}
    refused: bool = False

    @classmethod
    def absent(cls, reason: str) -> "TaskScore":
        """The result of a task that could not be scored."""
        return cls(None, {}, missing=reason)

    @property
    def whole(self) -> float | None:
        """The score, unless it is partial."""
        return None if self.partial else self.score

    def of_size(self, found: int, official: int) -> "TaskScore":
        """Marked as partial unless `found` items are the `official` number."""
        if found == official:
            return self
        note = f"{found:,} items, where the official set has {official:,}."
        return msgspec.structs.replace(self, partial=True, notes=(*self.notes, note))


class ScoredItems(NamedTuple):
    """What a task measured.

    Args:
        score: The result.
        items: The columns of a table with a row for each item, or the CSV file that holds it.
        predictions: The task's entry in a submission file.
    """

    score: TaskScore
    items: Mapping[str, Sequence[Any]] | Path = MappingProxyType({})
    predictions: Any = None
