"""Scores as the leaderboard shows them: its averages, and a table beside the published entries."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

from urchin.evaluation.scores import Score

_PIQA = ("global_piqa_parallel", "global_piqa_nonparallel")
_NLP = ("blimp", "blimp_supplement", "ewok", "entity_tracking_filtered", "comps", "global_piqa", "glue")
_HUMAN_LIKE = ("reading", "aoa")
AVERAGES = {
    "global_piqa": _PIQA,
    "nlp_average": _NLP,
    "human_like_average": _HUMAN_LIKE,
    "overall_average": _NLP + _HUMAN_LIKE,
}

BASELINES = {
    name: dict(zip(_NLP + _HUMAN_LIKE, scores, strict=True))
    for name, scores in {
        "GPT-2 10M": (65.23, 57.25, 50.63, 19.10, 51.81, 35.09, 63.80, 5.63, -12.15),
        "best 10M": (68.27, 63.28, 49.82, 29.40, 52.16, 40.05, 69.05, 8.20, 0.0),
        "GPT-2 100M": (74.73, 65.00, 54.37, 16.91, 55.85, 36.62, 67.75, 6.93, -11.58),
        "best 100M": (79.53, 71.86, 56.36, 24.52, 59.41, 40.67, 73.03, 6.85, 0.0),
    }.items()
}
"""The 2026 baselines and the leading entries (Qiushi-Engine, BabySteps SidBert), by words of official corpus."""

_TITLES = {
    "blimp": "BLiMP",
    "blimp_supplement": "BLiMP Supplement",
    "ewok": "EWoK",
    "entity_tracking_filtered": "Entity Tracking",
    "comps": "COMPS",
    "global_piqa_parallel": "GlobalPIQA parallel",
    "global_piqa_nonparallel": "GlobalPIQA non-parallel",
    "global_piqa": "GlobalPIQA",
    "glue": "(Super)GLUE",
    "reading": "Reading",
    "aoa": "Age of acquisition",
    "nlp_average": "NLP average",
    "human_like_average": "Human-like average",
    "overall_average": "Overall average",
    "pairs": "Minimal pairs",
}
_VARIANTS = {
    "punctuation": "control: ends in . ! ?",
    "unigram": "control: unigram",
    "clean": "clean",
    "clean_punctuation": "clean control: punctuation",
    "clean_unigram": "clean control: unigram",
}


def with_averages(scores: Mapping[str, Score]) -> dict[str, Score]:
    """`scores` and each average whose tasks they list. One with a missing or partial task has no score."""
    result = dict(scores)
    for name, members in AVERAGES.items():
        if not all(member in result for member in members):
            continue
        parts = {member: result[member] for member in members}
        whole = {member: part.score for member, part in parts.items() if part.score is not None and not part.partial}
        if lacking := [_TITLES[member] for member in members if member not in whole]:
            result[name] = Score.absent(f"it lacks a whole score for {', '.join(lacking)}")
        else:
            result[name] = Score(fmean(whole.values()), whole)
    return result


@dataclasses.dataclass(frozen=True)
class Results:
    """A run's scores by task. `print` shows their table.

    Args:
        scores: By the submission file's keys, with the averages.
        remarks: What sets the run apart from the track's entries, such as another corpus.
        submission: The file to upload, if one was written.
    """

    scores: dict[str, Score]
    remarks: tuple[str, ...] = ()
    submission: Path | None = None

    def rows(self) -> list[list[str]]:
        """The table's cells, header first."""
        baselines = {} if self.scores.keys() <= {"pairs"} else BASELINES
        published = [
            with_averages({task: Score(value, {}) for task, value in entry.items()}) for entry in baselines.values()
        ]
        rows = [["task", "this run", "95% interval", *baselines]]
        for name, score in self._shown().items():
            interval = "{:.1f} to {:.1f}".format(*score.interval) if score.interval else ""
            theirs = [cell(entry[name]) if name in entry else "" for entry in published]
            rows.append([_TITLES[name], cell(score), interval, *theirs])
            parts = {_VARIANTS[variant]: part for variant, part in score.variants.items()}
            if name == "pairs":
                parts = {group: Score(value, {}) for group, value in score.groups.items()}
            rows += [[f"  {title}", cell(part), "", *[""] * len(published)] for title, part in parts.items()]
        return rows

    def notes(self) -> list[str]:
        """Why each missing score is missing, and what qualifies the others."""
        notes = list(self.remarks)
        for name, score in self._shown().items():
            if score.missing:
                notes.append(f"{_TITLES[name]} is missing: {score.missing}.")
            notes += [f"{_TITLES[name]}: {note}" for note in score.notes]
        return notes

    def table(self) -> str:
        """The rows in aligned columns, then the notes."""
        rows = self.rows()
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in rows]
        return "\n".join([*lines, "", *self.notes()]).rstrip()

    def __str__(self) -> str:
        return self.table()

    def _shown(self) -> dict[str, Score]:
        return {name: self.scores[name] for name in _TITLES if name in self.scores}


def cell(score: Score) -> str:
    """A score as a table shows it."""
    return "missing" if score.score is None else f"{score.score:.2f}" + (" (part)" if score.partial else "")
