"""The file that the Strict tracks' leaderboard takes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from urchin.data.atomic import write_atomically
from urchin.evaluation.finetuning.glue import glue_predictions
from urchin.evaluation.finetuning.store import finetuned_results
from urchin.evaluation.scores import Score
from urchin.evaluation.store import Store
from urchin.evaluation.tasks import FAST, ZERO_SHOT
from urchin.runs.language import load_text_model

FILE_NAME = "all_full_preds_and_fast_scores_causal.json"


def write_submission(store: Store, scores: Mapping[str, Score], fast: Sequence[Mapping[str, Score]]) -> Path:
    """Write the file beside the stored scores. A task without a score is null.

    Args:
        store: Where the final model's predictions are.
        scores: The final model's, on every task.
        fast: Each checkpoint's scores on the fast suite, in order.
    """
    entries = {task: None if scores[task].score is None else store.predictions(task) for task in (*ZERO_SHOT, "aoa")}
    aoa = scores["aoa"].score
    content = entries | {
        "glue": glue_predictions(finetuned_results(load_text_model(store.run.path))),
        "aoa": None if aoa is None else {"aoa": aoa / 100},
        "aoa_surprisals": entries["aoa"],
        "fast_eval_results": {task: [_fractions(task, found[task]) for found in fast] for task in FAST},
    }
    write_atomically(store.folder / FILE_NAME, msgspec.json.encode(content))
    return store.folder / FILE_NAME


def _fractions(task: str, score: Score) -> dict[str, float] | None:
    if score.score is None:
        return None
    if task == "reading":
        return {"spr": score.groups["self_paced"] / 100, "rt": score.groups["eye_tracking"] / 100}
    groups = {task: score.score} if task.startswith("global_piqa") else score.groups
    return {group: value / 100 for group, value in groups.items()}
