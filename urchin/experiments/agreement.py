"""The paper's comparison of a run's predictions in the two modes, item by item."""

import contextlib
import itertools
import sys
from collections.abc import Sequence
from pathlib import Path

from urchin.dynamics import Parallel, Serial
from urchin.errors import UrchinError
from urchin.evaluation.agreement import Agreement, compare_rankings, compare_scores
from urchin.evaluation.finetuning.store import finetuned_results
from urchin.evaluation.multilingual.zero_shot import read_suite
from urchin.evaluation.ranking import RankingTask, rank
from urchin.evaluation.scores import MissingError
from urchin.evaluation.tasks import RANKING_TASKS, read_task
from urchin.experiments.finetuning import OFFICIAL_TASKS, finetuned_scores
from urchin.runs.folder import Run
from urchin.runs.language import load_text_model

PAPER_SWEEPS = 24


def compare_modes(
    run_path: str | Path, data_dir: str | Path, tasks: Sequence[str] | None = None, sweeps: int = PAPER_SWEEPS
) -> dict[str, dict[str, Agreement]]:
    """For the settled parallel mode and for a fixed count of sweeps, each task's agreement with the serial mode.

    Args:
        run_path: A finished language run.
        data_dir: The folder that holds `full_eval/` and `multilingual/`.
        tasks: Names of ranking tasks, and `finetuned` for every task that the run has been fine-tuned on. By default,
            that and the ranking tasks of the run's track that have data.
        sweeps: The fixed count.
    """
    run, data, trained = Run.open(run_path), Path(data_dir).expanduser(), load_text_model(run_path)
    strict, multilingual = _strict_suite(data), read_suite(data)
    own = multilingual if run.summary().get("track") == "multilingual" else strict
    available = strict | multilingual | own
    finetuned = ["finetuned"] if finetuned_results(trained).keys() & set(OFFICIAL_TASKS) else []
    names = tasks or [*own, *finetuned]
    if not names:
        raise UrchinError(f"{data} holds no ranking task's data. Name the folder that holds full_eval/.")
    if unknown := [name for name in names if name not in (*available, *finetuned)]:
        raise UrchinError(f"There is no {unknown[0]!r} to compare. There is: {', '.join([*available, *finetuned])}.")
    modes = {"settled": Parallel(), f"{sweeps} sweeps": Parallel(sweeps)}
    found = {label: {} for label in modes}
    for name in dict.fromkeys(names):
        print(f"Comparing {name}.", file=sys.stderr)
        if name == "finetuned":
            scores = finetuned_scores(run.path, data, Serial())
            swept = {label: finetuned_scores(run.path, data, mode, scores) for label, mode in modes.items()}
            for label, task in itertools.product(modes, scores):
                agreement = compare_scores(scores[task], swept[label][task], swept["settled"][task])
                found[label][f"finetuned {task}"] = agreement
        else:
            serial = rank(trained.model, trained.tokenizer, available[name])
            for label, mode in modes.items():
                parallel = rank(trained.model, trained.tokenizer, available[name], mode)
                found[label][name] = compare_rankings(trained.model, trained.tokenizer, serial, parallel, mode)
    return found


def _strict_suite(data: Path) -> dict[str, RankingTask]:
    found = {}
    for name in RANKING_TASKS:
        with contextlib.suppress(MissingError):
            found[name] = read_task(data, name)
    return found
