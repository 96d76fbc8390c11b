"""The Multilingual suite's scores: their table beside the baseline's, and their place in a run folder."""

import dataclasses
from pathlib import Path

from urchin.dynamics import Mode, Serial
from urchin.evaluation.finetuning.store import finetuned_results
from urchin.evaluation.multilingual.leaderboard import BASELINE, averages
from urchin.evaluation.multilingual.meco import MECO
from urchin.evaluation.multilingual.supervised import FINE_TUNED
from urchin.evaluation.multilingual.zero_shot import ZERO_SHOT
from urchin.evaluation.results import Results, cell
from urchin.evaluation.scores import Score
from urchin.evaluation.store import Store
from urchin.runs.folder import Run
from urchin.runs.language import load_text_model

TASKS = (*ZERO_SHOT, *MECO, *FINE_TUNED)
_BEST_EPOCH = (
    "Fine-tuned scores are the best epoch's on the validation file, as in the URCHIN paper. The official script "
    "reports the last epoch. `one label` is the best that a constant answer scores."
)


@dataclasses.dataclass(frozen=True)
class MultilingualResults(Results):
    """Scores by task, then the averages. `files` are the two to upload, if they were written."""

    files: tuple[Path, ...] = dataclasses.field(default=(), kw_only=True)

    def rows(self) -> list[list[str]]:
        rows = [["task", "this run", "95% interval", "one label", "GPT-2 100M"]]
        for name, score in self.scores.items():
            interval = "{:.1f} to {:.1f}".format(*score.interval) if score.interval else ""
            others = (score.statistics.get("constant"), BASELINE.get(name))
            title = name if name in TASKS else f"average: {name}"
            rows.append([title, cell(score), interval, *("" if value is None else f"{value:.2f}" for value in others)])
            if name == "pos":
                parts = {language: Score(value, {}, partial=score.partial) for language, value in score.groups.items()}
                rows += [[f"  {language}", cell(part), "", "", ""] for language, part in parts.items()]
        return rows

    def notes(self) -> list[str]:
        notes = [*self.remarks, *([_BEST_EPOCH] if self.scores.keys() & FINE_TUNED else [])]
        for name, score in self.scores.items():
            if score.missing and name in TASKS:
                notes.append(f"{name} is missing: {score.missing}.")
            notes += [f"{name}: {note}" for note in score.notes]
        if (overall := self.scores.get("multilingual")) and overall.score is None:
            notes.append(
                "An average needs all its tasks, on the official data. Counting the others as 0, as the leaderboard "
                f"does, the Multilingual average would be {overall.statistics['missing_as_zero']:.2f}."
            )
        return notes + [f"To submit: {path}" for path in self.files]


def stored_multilingual(run_path: str | Path) -> MultilingualResults:
    """What has been scored on a run's final weights so far. It has no scores if nothing has."""
    run = Run.open(run_path)
    store = suite_store(run)
    tuned = finetuned_results(load_text_model(run.path)) if (run.path / "finetuned").exists() else {}
    found = {name: tuned[name].report() if name in tuned else store.stored(name) for name in TASKS}
    scores = {name: score for name, score in found.items() if score is not None}
    return MultilingualResults(scores and scores | averages(scores), tuple(run.summary().get("notes", ())))


def suite_store(run: Run, checkpoint: str | None = None, mode: Mode = Serial()) -> Store:
    """Where the zero-shot and MECO scores lie. This suite's `blimp` is not the Strict tracks', so they lie apart."""
    return Store(run, checkpoint, mode=mode, out=Store(run, checkpoint, mode=mode).folder / "multilingual")
