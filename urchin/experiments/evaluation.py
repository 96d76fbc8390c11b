"""Evaluate a run: on the BabyLM tasks, for a submission, or on a user's own minimal pairs."""

import sys
from collections.abc import Sequence
from pathlib import Path

from urchin.data.csv_writing import write_csv
from urchin.dynamics import Mode, Serial
from urchin.errors import UrchinError
from urchin.evaluation.acquisition import score_acquisition
from urchin.evaluation.pairs import First, read_pairs
from urchin.evaluation.ranking import rank
from urchin.evaluation.reading import score_reading
from urchin.evaluation.results import Results, with_averages
from urchin.evaluation.scores import MissingError, Score, Scored, report_ranking
from urchin.evaluation.store import Store, not_scored, stored_glue
from urchin.evaluation.tasks import ALL_TASKS, FAST, ZERO_SHOT, read_task, report_official, require_data, task_files
from urchin.runs.folder import Run
from urchin.runs.language import load_text_model, token_counts
from urchin.runs.text_model import TextModel


def evaluate_run(run_path: str | Path, data_dir: str | Path, *, finetune: bool = True) -> Results:
    """Score everything that a Strict-track submission holds, and write that file in `RUN/evaluation/`.

    That is every full task, and the fast suite at each checkpoint. Stored scores are reused, so an interrupted call
    loses one task at most.

    Args:
        run_path: A finished language run.
        data_dir: The folder that holds `full_eval/` and `fast_eval/`.
        finetune: False takes only the (Super)GLUE tasks that are already fine-tuned.
    """
    from urchin.evaluation.submission import write_submission

    store = Store(Run.open(run_path))
    tasks = [task for task in ALL_TASKS if finetune or task != "glue"]
    results = evaluate_tasks(run_path, data_dir, tasks, whole_table=True)
    fast = [evaluate_tasks(run_path, data_dir, checkpoint=name, fast=True).scores for name in store.run.milestones()]
    remarks = results.remarks
    if not fast:
        remarks += ("The run has no chck_* checkpoints, so the submission has no fast scores.",)
    elif lacking := [task for task in FAST if any(scores[task].score is None for scores in fast)]:
        remarks += (f"The submission lacks fast scores for {', '.join(lacking)}: see `urchin eval --fast`.",)
    return Results(results.scores, remarks, write_submission(store, results.scores, fast))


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
    if unknown := [task for task in tasks or () if task not in ALL_TASKS]:
        raise UrchinError(f"There is no task {unknown[0]!r}. Choose among {', '.join(ALL_TASKS)}.")
    store, data = Store(Run.open(run_path), checkpoint, fast, mode, out), Path(data_dir).expanduser()
    require_data(data)
    trained, scores = load_text_model(run_path, checkpoint), {}
    for task in dict.fromkeys(tasks or (FAST if fast else ZERO_SHOT)):
        try:
            scores[task] = _score(store, trained, data, task)
        except MissingError as error:
            scores[task] = Score.absent(str(error))
    if whole_table and not (checkpoint or fast):
        for task in [task for task in ALL_TASKS if task not in scores]:
            scores[task] = (stored_glue(store.run) if task == "glue" else store.stored(task)) or not_scored(task)
    return Results(with_averages(scores), tuple(store.run.summary().get("notes", ())))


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
    task, trained = read_pairs(paths, first), load_text_model(run_path, checkpoint)
    table = Store(Run.open(run_path), checkpoint, mode=mode, out=out).folder / "pairs.csv"
    if table.resolve() in [Path(path, name).resolve() for path in paths for name in ("", table.name)]:
        raise UrchinError(f"The results would be written among the pairs, as {table}. Choose another --out.")
    scored = report_ranking(rank(trained.model, trained.tokenizer, task, mode))
    write_csv(table, scored.columns, scored.rows)
    print(f"Wrote {table}.", file=sys.stderr)
    return Results({"pairs": scored.score})


def _score(store: Store, trained: TextModel, data: Path, task: str) -> Score:
    run, mode, fast = store.run, store.mode, store.fast
    if task in ("aoa", "glue") and (store.checkpoint or fast):
        raise MissingError("it belongs to the whole run, so drop --checkpoint and --fast")
    if task == "glue":
        from urchin.experiments.finetuning import finetune_glue

        failures = finetune_glue(run.path, data, mode=mode).missing
        return stored_glue(run) or Score.absent(next(iter(failures.values())).removesuffix("."))
    files = task_files(data, task, fast)

    def compute() -> Scored:
        print(f"Scoring {task}{f' at {store.checkpoint}' if store.checkpoint else ''}.", file=sys.stderr)
        if task == "reading":
            return score_reading(trained.model, trained.tokenizer, files[0], token_counts(run), mode)
        if task == "aoa":
            return score_acquisition(
                run.milestones(),
                lambda name: load_text_model(run.path, name).model,
                trained.tokenizer,
                files[0],
                files[1],
                mode,
            )
        return report_official(rank(trained.model, trained.tokenizer, read_task(data, task, fast), mode), fast)

    checkpoints = [run.checkpoint(name) for name in run.milestones() if task == "aoa"]
    return store.score(task, files + checkpoints, compute)
