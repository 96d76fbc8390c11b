"""Evaluate a run: on the BabyLM tasks, for a submission, or on a user's own minimal pairs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from urchin.babylm import FAST, STRICT, ZERO_SHOT, write_submission
from urchin.babylm.submission import results_folder
from urchin.dynamics import Mode, Serial
from urchin.errors import UrchinError
from urchin.evaluation.cache import ResultCache
from urchin.evaluation.pairs import First, read_pairs
from urchin.evaluation.results import Results
from urchin.evaluation.suite import Suite, evaluate
from urchin.runs.loading import load


def evaluate_run(run_path: str | Path, data_dir: str | Path, *, finetune: bool = True) -> Results:
    """Score everything that a Strict-track submission holds, and write that file in `RUN/evaluation/`.

    That is every full task, and the fast suite at each checkpoint. Stored scores are reused, so an interrupted call
    loses one task at most.

    Args:
        run_path: A finished language run.
        data_dir: The folder that holds `full_eval/` and `fast_eval/`.
        finetune: False takes only the (Super)GLUE tasks that are already fine-tuned.
    """
    return write_submission(load(run_path), STRICT, data_dir, finetune=finetune)


def evaluate_tasks(
    run_path: str | Path,
    data_dir: str | Path,
    tasks: Sequence[str] | None = None,
    *,
    checkpoint: str | None = None,
    fast: bool = False,
    mode: Mode = Serial(),
    out: Path | None = None,
    whole_table: bool = False,
) -> Results:
    """Score BabyLM tasks, and store each one's score and items. A task without data is shown as missing.

    Args:
        run_path: A language run.
        data_dir: The folder that holds `full_eval/` and `fast_eval/`.
        tasks: Keys of the submission file. By default, the zero-shot tasks.
        checkpoint: Such as `chck_10M`, in place of the final weights.
        fast: Use the fast suite.
        mode: How to run the model.
        out: Where to store the results, in place of `RUN/evaluation/`.
        whole_table: Also list the other tasks, with their stored scores if they have any.
    """
    lm, whole = load(run_path, checkpoint), FAST if fast else STRICT
    suite = whole.only(*tasks) if tasks else FAST if fast else ZERO_SHOT
    folder = out or (lm.run and whole.folder(results_folder(lm), checkpoint, mode))
    scored = evaluate(lm, suite, data_dir, mode=mode, out=folder).details
    others = whole.stored(ResultCache(Path(folder), lm)) if folder and whole_table and not checkpoint else {}
    return whole.results({**others, **scored}, lm)


def evaluate_pairs(
    run_path: str | Path,
    paths: Sequence[str | Path],
    first: First = None,
    *,
    checkpoint: str | None = None,
    mode: Mode = Serial(),
    out: Path | None = None,
) -> Results:
    """Score the minimal pairs of `read_pairs`, and write a row for each to `pairs.csv` beside the other results."""
    task, lm = read_pairs(paths, first), load(run_path, checkpoint)
    suite = Suite([task], titles={"pairs": "Minimal pairs"})
    if not (out or lm.run):
        return evaluate(lm, suite, mode=mode)
    table = Path(out or STRICT.folder(results_folder(lm), checkpoint, mode), "pairs.csv")
    if table.resolve() in [Path(path, name).resolve() for path in paths for name in ("", table.name)]:
        raise UrchinError(f"The results would be written among the pairs, as {table}. Choose another --out.")
    results = evaluate(lm, suite, mode=mode, out=table.parent)
    return replace(results, remarks=(f"Each pair has a row in {table}.",))
