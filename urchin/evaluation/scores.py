"""What every task reports."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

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
        missing: Why there is no score, and how to get one.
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

    @classmethod
    def absent(cls, reason: str) -> "TaskScore":
        """The result of a task that could not be scored."""
        return cls(None, {}, missing=reason)

    @property
    def whole(self) -> float | None:
        """The score, unless it is partial."""
        return None if self.partial else self.score

    def of_size(self, found: int, official: int | None) -> "TaskScore":
        """Marked as partial unless `found` items are the `official` number."""
        if official in (None, found):
            return self
        note = f"{found:,} items, where the full official set has {official:,}."
        return msgspec.structs.replace(self, partial=True, notes=(*self.notes, note))


class ScoredItems(NamedTuple):
    """A score, the columns of the table of items behind it, and the task's entry in a submission file."""

    score: TaskScore
    items: Mapping[str, Sequence[Any]] = {}
    predictions: Any = None
