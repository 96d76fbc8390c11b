"""Fine-tuning results as a table beside the baselines'."""

import dataclasses
from collections.abc import Mapping
from statistics import fmean

from urchin.evaluation.finetuning.glue import GLUE_TASKS, glue_score
from urchin.evaluation.finetuning.results import Result
from urchin.evaluation.results import Results, cell
from urchin.evaluation.scores import Score

_BASELINES = {name: (task.strict_small, task.strict) for name, task in GLUE_TASKS.items()}
_BASELINES["glue"] = tuple(map(fmean, zip(*_BASELINES.values(), strict=True)))  # pyright: ignore[reportArgumentType]


@dataclasses.dataclass(frozen=True)
class FineTuningResults(Results):
    """Scores by task and, if all seven were asked for, their mean as `glue`."""

    @classmethod
    def of(cls, results: Mapping[str, Result], missing: Mapping[str, str]) -> "FineTuningResults":
        """From the tasks that ran, and the reasons why others did not."""
        scores = {name: result.report() for name, result in results.items()}
        scores = dict(sorted((scores | {name: Score.absent(reason) for name, reason in missing.items()}).items()))
        if GLUE_TASKS.keys() <= scores.keys():
            mean, groups = glue_score(results), {name: result.score for name, result in results.items()}
            lack = "it needs all seven tasks, on the official data" if mean is None else None
            scores["glue"] = Score(mean, groups, missing=lack)
        return cls(scores)

    def rows(self) -> list[list[str]]:
        published = ["GPT-2 10M", "GPT-2 100M"] if self.scores.keys() & _BASELINES.keys() else []
        rows = [["task", "this run", "best epoch", "one label", *published]]
        for name, score in self.scores.items():
            f1 = name in GLUE_TASKS and GLUE_TASKS[name].protocol.metric == "f1"
            formats = ("{best_epoch} of {epochs}", "{constant:.2f}")
            own = [text.format_map(score.statistics) if score.statistics else "" for text in formats]
            theirs = [f"{value:.2f}" for value in _BASELINES[name]] if name in _BASELINES else [""] * len(published)
            rows.append([f"{name} (F1)" if f1 else name, cell(score), *own, *theirs])
        return rows

    def notes(self) -> list[str]:
        notes = ["The validation rows also pick the best epoch. `one label` is the best that a constant answer scores."]
        for name, score in self.scores.items():
            notes += [f"{name} is missing: {score.missing}."] if score.missing else []
            notes += [f"{name}: {note}" for note in score.notes]
        return notes
