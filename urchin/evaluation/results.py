"""The table of a model's scores, beside the baselines'."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from urchin.errors import UrchinError
from urchin.evaluation.scores import ScoredItems, TaskScore

_FINE_TUNED = "`one label` is the best that a constant answer scores on a fine-tuned task."
_GROUPED = (
    "Where a task has groups, such as BLiMP's paradigms, its interval takes those as the sample, not their items."
)


@dataclasses.dataclass(frozen=True)
class Results:
    """A model's scores by task. `print` shows their table.

    Args:
        scores: By task, then the averages.
        remarks: What sets the model apart from the baselines, such as another corpus.
        files: What to upload to a leaderboard, if that was written.
        titles: What the table calls a task or variant, where that is not its name.
        baselines: Other models' scores, a column each.
        by_group: The tasks whose groups get a row each.
        details: The items and predictions behind each task's score.
    """

    scores: dict[str, TaskScore]
    remarks: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    titles: Mapping[str, str] = dataclasses.field(default_factory=dict, repr=False)
    baselines: Mapping[str, Mapping[str, TaskScore]] = dataclasses.field(default_factory=dict, repr=False)
    by_group: Collection[str] = ()
    details: Mapping[str, ScoredItems] = dataclasses.field(default_factory=dict, repr=False, compare=False)

    @property
    def submission(self) -> Path | None:
        """The first of `files`, which is a Strict track's only one."""
        return next(iter(self.files), None)

    def title(self, name: str) -> str:
        """What the table calls a task."""
        return self.titles.get(name, name)

    def items(self, task: str) -> Any:
        """A pandas table with a row for each of a task's items. A ranking's has their `group` and `credit`."""
        import pandas as pd

        items = self.details[task].items if task in self.details else None
        if isinstance(items, Path) and items.is_file() and items.read_bytes().strip():
            return pd.read_csv(items, dtype={"group": str}, keep_default_na=False, na_values=[""])
        if not (isinstance(items, Mapping) and items):
            raise UrchinError(f"These results have no items of {task!r}. Score a task that has some, such as blimp.")
        return pd.DataFrame(items)

    def require_no_refusal(self) -> None:
        """Raise the errors that kept any task from being scored. Absent data is no error."""
        if causes := [f"{name}: {score.missing}." for name, score in self.scores.items() if score.refused]:
            raise UrchinError("\n".join(causes))

    def rows(self) -> list[list[str]]:
        """The table's cells, header first. A column with nothing in it is left out."""
        rows = []
        for name, score in self.scores.items():
            theirs = {model: _cell(scores[name]) for model, scores in self.baselines.items() if name in scores}
            listed = score.phenomena or (score.groups if name in self.by_group else {})
            parts = score.variants | {key: TaskScore(value, {}, partial=score.partial) for key, value in listed.items()}
            rows.append(_row(self.title(name), score) | theirs)
            rows += [_row(f"  {self.title(title)}", part) for title, part in parts.items()]
        columns = ["task", "this run", "95% interval", "epoch kept", "one label", *self.baselines]
        header = [column for column in columns if any(column in row for row in rows)]
        return [header, *([row.get(column, "") for column in header] for row in rows)]

    def notes(self) -> list[str]:
        """What qualifies the scores, and why each missing one is missing."""
        notes, missing, averages = list(self.remarks), defaultdict(list), []
        if any("best_epoch" in score.statistics for score in self.scores.values()):
            notes.append(_FINE_TUNED)
        if any(score.unit == "groups" for score in self.scores.values()):
            notes.append(_GROUPED)
        for name, score in self.scores.items():
            notes += [f"{self.title(name)}: {note}" for note in score.notes]
            for title, variant in score.variants.items():
                if variant.missing:
                    missing[variant.missing].append(f"{self.title(name)} ({self.title(title)})")
            if score.missing and "missing_as_zero" in score.statistics:
                averages.append(f"{self.title(name)} would be {score.statistics['missing_as_zero']:.2f}.")
            elif score.missing:
                missing[score.missing].append(self.title(name))
        notes += [
            f"{', '.join(names)} {'are' if names[1:] else 'is'} missing: {why}." for why, names in missing.items()
        ]
        if averages:
            notes.append(f"An average needs all its tasks whole. Counting the others as 0, {averages[-1]}")
        return notes + [f"To submit: {path}" for path in self.files]

    def table(self) -> str:
        """The rows in aligned columns, then the notes."""
        rows = self.rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows if row]
        return "\n".join([*map(str.rstrip, lines), "", *self.notes()]).rstrip()

    def __add__(self, other: "Results") -> "Results":
        """One table of both."""
        joined = {name: {**getattr(self, name), **getattr(other, name)} for name in ("scores", "titles", "details")}
        remarks, by_group = tuple(dict.fromkeys(self.remarks + other.remarks)), [*self.by_group, *other.by_group]
        return dataclasses.replace(self, remarks=remarks, by_group=by_group, **joined)

    def __str__(self) -> str:
        return self.table()


def _row(title: str, score: TaskScore) -> dict[str, str]:
    row = {"task": title, "this run": _cell(score)}
    if score.interval:
        row["95% interval"] = "{:.1f} to {:.1f}".format(*score.interval)
    if "best_epoch" in score.statistics:
        row["epoch kept"] = "{best_epoch:.0f} of {epochs:.0f}".format_map(score.statistics)
        row["one label"] = f"{score.statistics['constant']:.2f}"
    return row


def _cell(score: TaskScore) -> str:
    return "missing" if score.score is None else f"{score.score:.2f}" + (" (part)" if score.partial else "")
