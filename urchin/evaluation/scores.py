"""What every task reports."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from urchin.errors import UrchinError
from urchin.evaluation.ranking import Ranking


class MissingError(UrchinError):
    """A task lacks its data or its checkpoints. A table shows it as missing, with this message."""


class Score(msgspec.Struct, frozen=True, omit_defaults=True):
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
    variants: "dict[str, Score]" = {}
    statistics: dict[str, float] = {}

    @classmethod
    def absent(cls, reason: str) -> "Score":
        """The result of a task that could not be scored."""
        return cls(None, {}, missing=reason)


class Scored(NamedTuple):
    """A score, the table of items behind it, and the task's entry in the submission file."""

    score: Score
    columns: Sequence[str]
    rows: Iterable[Sequence[Any]]
    predictions: Any = None


def report_ranking(ranking: Ranking) -> Scored:
    """A ranking's score, and a row for each item with its candidates and their log-probabilities."""
    items, width = ranking.task.items, ranking.scores.shape[1]
    broken = int(np.count_nonzero(np.isnan(ranking.scores).sum(1) > [width - len(item.candidates) for item in items]))
    notes = (f"{broken:,} items have a NaN score, which never wins: the weights are broken.",) if broken else ()
    statistics: dict[str, float] = {"items": len(items), "ties": int(np.count_nonzero(ranking.winners.sum(1) > 1))}
    columns = ["group", "item", "credit", "answer", "chosen"]
    columns += [f"{name}_{index}" for name in ("log_probability", "text") for index in range(width)]
    outcomes = ranking.task.numbers, ranking.credit.tolist(), ranking.choices.tolist(), ranking.scores.tolist()
    rows = (
        [item.group, number, credit, item.answer, chosen, *scores, *(candidate.text for candidate in item.candidates)]
        for item, number, credit, chosen, scores in zip(items, *outcomes, strict=True)
    )
    score = Score(ranking.score, ranking.groups, ranking.interval, notes=notes, statistics=statistics)
    return Scored(score, columns, rows)
