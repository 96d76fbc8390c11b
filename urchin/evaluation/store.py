"""Scores kept in the run folder, so that a task is not scored twice on the same weights, data and mode.

evaluation/TASK.json               the score, and hashes of what it came from
evaluation/TASK.csv                a row for each item
evaluation/TASK.predictions.json   the task's entry in the submission file
evaluation/VARIANT/...             the same for a checkpoint, the fast suite or the parallel mode
"""

import dataclasses
import hashlib
import importlib.metadata
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

import msgspec

from urchin.data.atomic import write_atomically
from urchin.data.csv_writing import write_csv
from urchin.dynamics import Mode, Parallel, Serial
from urchin.evaluation.results import Results, with_averages
from urchin.evaluation.scores import Score, Scored
from urchin.evaluation.tasks import ALL_TASKS
from urchin.runs.files import write_json
from urchin.runs.folder import Run
from urchin.runs.language import load_text_model


class _Record(msgspec.Struct):
    weights: str
    inputs: str
    score: Score


@dataclasses.dataclass(frozen=True)
class Store:
    """Where one model's scores on one suite lie: in `out`, or else in the run folder."""

    run: Run
    checkpoint: str | None = None
    fast: bool = False
    mode: Mode = dataclasses.field(default_factory=Serial)
    out: Path | None = None

    @property
    def folder(self) -> Path:
        """Only the final weights, on the full suite and in the serial mode, use `evaluation/` itself."""
        mode = f"parallel-{self.mode.sweeps or 'settled'}" if isinstance(self.mode, Parallel) else None
        variant = "_".join(filter(None, [self.checkpoint, "fast" if self.fast else None, mode]))
        return self.out or self.run.path / "evaluation" / variant

    def score(self, task: str, files: Iterable[Path], compute: Callable[[], Scored]) -> Score:
        """The stored score if it came from these `files`, or else `compute`'s, which is then stored."""
        inputs = _hash(files, f"{self.mode!r} {self.fast} {importlib.metadata.version('urchin-lm')}")
        record, paths = self._record(task), [self.folder / f"{task}{kind}" for kind in (".csv", ".predictions.json")]
        if record is not None and record.inputs == inputs and all(path.exists() for path in paths):
            return record.score
        scored = compute()
        (self.folder / f"{task}.json").unlink(missing_ok=True)  # it vouches for the other two, so it is written last
        write_csv(paths[0], scored.columns, scored.rows)
        write_atomically(paths[1], msgspec.json.encode(scored.predictions))
        write_json(self.folder / f"{task}.json", _Record(self._weights, inputs, scored.score))
        return scored.score

    def stored(self, task: str) -> Score | None:
        """A task's latest score, if it came from the present weights."""
        record = self._record(task)
        return None if record is None else record.score

    def predictions(self, task: str) -> msgspec.Raw:
        """The submission entry of a task that has been scored."""
        return msgspec.Raw((self.folder / f"{task}.predictions.json").read_bytes())

    def _record(self, task: str) -> _Record | None:
        try:
            record = msgspec.json.decode((self.folder / f"{task}.json").read_bytes(), type=_Record)
        except (FileNotFoundError, msgspec.DecodeError):
            return None  # scoring again mends it
        return record if record.weights == self._weights else None

    @cached_property
    def _weights(self) -> str:
        return _hash([self.run.checkpoint(self.checkpoint) if self.checkpoint else self.run.weights])


def stored_glue(run: Run) -> Score | None:
    """The mean of the run's fine-tuned (Super)GLUE tasks, or None if it has none."""
    from urchin.evaluation.finetuning import glue, store  # training's imports are slow

    found = store.finetuned_results(load_text_model(run.path)) if (run.path / "finetuned").exists() else {}
    results = {name: result for name, result in found.items() if name in glue.GLUE_TASKS}
    if not results:
        return None
    lacking = ", ".join(name for name in glue.GLUE_TASKS if name not in results or results[name].partial)
    notes = tuple(f"{name}: {note}" for name, result in results.items() for note in result.notes)
    return Score(
        glue.glue_score(results),
        {name: result.score for name, result in results.items()},
        missing=f"it lacks {lacking} on the official data: see `urchin finetune`" if lacking else None,
        notes=notes,
    )


def stored_results(run_path: str | Path) -> Results:
    """What has been scored on a run's final weights so far. It has no scores if nothing has."""
    store = Store(Run.open(run_path))
    found = {task: stored_glue(store.run) if task == "glue" else store.stored(task) for task in ALL_TASKS}
    if not any(found.values()):
        return Results({})
    scores = {task: score or not_scored(task) for task, score in found.items()}
    return Results(with_averages(scores), tuple(store.run.summary().get("notes", ())))


def not_scored(task: str) -> Score:
    """The result of a task that has not been run."""
    return Score.absent(f"not scored yet; run `urchin eval RUN --data DIR --tasks {task}`")


def _hash(paths: Iterable[Path], settings: str = "") -> str:
    """Of the names and contents of files, and of all files under folders."""
    digest = hashlib.sha256(settings.encode())
    for file in (file for path in paths for file in [path, *sorted(path.rglob("*"))] if file.is_file()):
        digest.update(file.name.encode() + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()
