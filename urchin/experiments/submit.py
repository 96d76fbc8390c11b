"""Gather a BabyLM entry from a run, and list what it still lacks."""

import dataclasses
import filecmp
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path

import equinox as eqx

from urchin.data.atomic import write_atomically
from urchin.data.tracks import TRACKS
from urchin.errors import UrchinError
from urchin.evaluation.multilingual.results import TASKS as MULTILINGUAL_TASKS
from urchin.evaluation.scores import Score
from urchin.evaluation.tasks import ALL_TASKS, require_data
from urchin.experiments.evaluation import evaluate_run
from urchin.experiments.multilingual import evaluate_multilingual, require_suite
from urchin.export.folders import require_empty
from urchin.export.huggingface import FILES, export_huggingface
from urchin.runs.exported import WEIGHTS, checkpoint_names, load_exported
from urchin.runs.files import read_json
from urchin.runs.folder import Run
from urchin.runs.language import load_text_model


@dataclasses.dataclass(frozen=True)
class Entry:
    """What `gather_entry` wrote.

    Args:
        model: The Hugging Face folder, with its checkpoints.
        files: What to upload to the leaderboard.
        problems: What is missing or against the rules. The entry is complete if there are none.
        table: The scores as text, with what the entry should declare, such as a corpus of the user's own.
    """

    model: Path
    files: list[Path]
    problems: list[str]
    table: str


def gather_entry(run_path: str | Path, data_dir: str | Path, out: str | Path, *, finetune: bool = True) -> Entry:
    """Export the model, score what is not scored yet, and copy the leaderboard's files. Nothing leaves this machine.

    Args:
        run_path: A finished language run. Its summary names its track.
        data_dir: The folder that holds `full_eval/`.
        out: A new folder, or an earlier entry of this run, whose model and edited card are then kept.
        finetune: False takes only the (Super)GLUE tasks that are already fine-tuned.
    """
    run, model = Run.open(run_path), Path(out) / "model"
    multilingual = run.summary().get("track") == "multilingual"
    (require_suite if multilingual else require_data)(Path(data_dir).expanduser())
    if multilingual and not finetune:
        raise UrchinError("A Multilingual entry always includes its fine-tuning. Drop --no-finetune.")
    if not model.exists():
        require_empty(out)
        export_huggingface(load_text_model(run.path), model)
    _require_same_models(run, model)

    problems = list(_run_problems(run, model))
    if multilingual:
        results = evaluate_multilingual(run.path, data_dir)
        files = list(results.files)
        problems += _task_problems({task: results.scores[task] for task in MULTILINGUAL_TASKS})
    else:
        results = evaluate_run(run.path, data_dir, finetune=finetune)
        files = [results.submission] if results.submission else []
        problems += _task_problems({task: results.scores[task] for task in ALL_TASKS})
        problems += [problem for file in files for problem in _fast_problems(file)]
    for file in files:
        write_atomically(Path(out) / file.name, file.read_bytes())
    return Entry(model, [Path(out) / file.name for file in files], problems, str(results))


def _require_same_models(run: Run, folder: Path) -> None:
    """What would be pushed must open, and be what is scored."""

    def same(checkpoint: str | None) -> bool:
        if not all((folder / (checkpoint or "") / name).is_file() for name in FILES):
            return False
        return bool(
            eqx.tree_equal(load_exported(folder, checkpoint).model, load_text_model(run.path, checkpoint).model)
        )

    if checkpoint_names(folder) != run.milestones() or not all(map(same, [None, *run.milestones()])):
        raise UrchinError(f"{folder} is not a whole export of {run.path}. Choose a new folder with --out.")


def _run_problems(run: Run, folder: Path) -> Iterator[str]:
    summary, reached = run.summary(), run.milestones()
    if (track := TRACKS.get(summary.get("track") or "")) is None:
        yield "The run was trained for no track, so nothing counted its words. Train with --track."
        return
    yield from track.breaches(summary["words"], summary["epochs"])
    if lacking := [name for name in track.milestones if name not in reached]:
        yield f"Checkpoints: the run has no {', '.join(lacking)}. A shorter run may enter with those that it reached."
    for earlier, later in pairwise(reached):
        if filecmp.cmp(folder / earlier / WEIGHTS, folder / later / WEIGHTS, shallow=False):
            yield f"Checkpoints: {earlier} and {later} have the same weights."


def _task_problems(scores: Mapping[str, Score]) -> Iterator[str]:
    for task, score in scores.items():
        if score.score is None:
            yield f"{task} is missing: {score.missing}."
        elif score.partial:
            yield f"{task} was not scored on the whole official data. {' '.join(score.notes)}"


def _fast_problems(file: Path) -> Iterator[str]:
    if lacking := [task for task, scores in read_json(file)["fast_eval_results"].items() if None in scores]:
        yield f"The checkpoints lack the fast suite's {', '.join(lacking)}: get it with `urchin eval --download`."
