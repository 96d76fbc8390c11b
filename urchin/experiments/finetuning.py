"""Fine-tune a run on a suite of tasks, and read the stored models' scores in any mode."""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from urchin.dynamics import Mode, Serial
from urchin.errors import UrchinError
from urchin.evaluation.finetuning.glue import GLUE_TASKS, read_glue
from urchin.evaluation.finetuning.results import Result
from urchin.evaluation.finetuning.store import finetune_once, finetuned_results, load_finetuned
from urchin.evaluation.finetuning.tasks import Task
from urchin.evaluation.multilingual.supervised import FINE_TUNED, read_supervised
from urchin.evaluation.scores import MissingError
from urchin.evaluation.tasks import require_data
from urchin.runs.loading import load

OFFICIAL_TASKS = (*GLUE_TASKS, *FINE_TUNED)


class Outcome(NamedTuple):
    """The result of each task that has data, and where to get the data of the others."""

    results: dict[str, Result]
    missing: dict[str, str]


def finetune_glue(
    run_path: str | Path,
    data_dir: str | Path,
    tasks: Sequence[str] | None = None,
    mode: Mode = Serial(),
    settings: Mapping[str, object] | None = None,
) -> Outcome:
    """Fine-tune on (Super)GLUE tasks, one model each, in `RUN/finetuned/`. Finished tasks are not done again.

    Args:
        run_path: A finished language run.
        data_dir: The folder that holds `full_eval/`.
        tasks: By default all seven.
        mode: How to run the model in training and validation.
        settings: Fields of `Protocol` to change, such as `{"epochs": 3}`. Each result's notes then say so.
    """
    data, names = Path(data_dir).expanduser(), choose(tasks, GLUE_TASKS)
    require_data(data)
    return finetune_each(run_path, names, partial(read_glue, data), mode, settings)


def finetune_each(
    run_path: str | Path,
    names: Sequence[str],
    read: Callable[[str], Task],
    mode: Mode = Serial(),
    settings: Mapping[str, object] | None = None,
) -> Outcome:
    """Fine-tune on each task that `read` finds data for."""
    lm, outcome = load(run_path), Outcome({}, {})
    for name in names:
        try:
            task = read(name).with_settings(settings or {})
        except MissingError as error:
            outcome.missing[name] = str(error)
            continue
        result = outcome.results[name] = finetune_once(lm, task, mode)
        print(f"{name}: {result.metric} {result.score:.2f} at epoch {result.epoch}.", file=sys.stderr)
    return outcome


def finetuned_scores(
    run_path: str | Path, data_dir: str | Path, mode: Mode = Serial(), tasks: Collection[str] = OFFICIAL_TASKS
) -> dict[str, Float[np.ndarray, "items classes"]]:
    """The validation logits, in `mode`, of each of `tasks` that the run has been fine-tuned on."""
    lm, data, scores = load(run_path), Path(data_dir).expanduser(), {}
    for name in finetuned_results(lm):
        if name in tasks and name in OFFICIAL_TASKS:
            task = read_glue(data, name) if name in GLUE_TASKS else read_supervised(data, name)
            scores[name] = load_finetuned(lm, name).logits([example.parts for example in task.valid], mode)
    return scores


def choose(asked: Sequence[str] | None, known: Collection[str]) -> list[str]:
    """The tasks asked for, once each, or else all."""
    if unknown := [name for name in asked or () if name not in known]:
        raise UrchinError(f"There is no task {unknown[0]!r} here. Choose among {', '.join(known)}.")
    return list(dict.fromkeys(asked or known))
