"""The URCHIN paper's comparison of a model's predictions in the two modes, on the challenge's tasks."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path

from urchin.babylm.multilingual import MULTILINGUAL
from urchin.babylm.official import OfficialRanking
from urchin.babylm.strict import STRICT
from urchin.babylm.submission import track_suite
from urchin.dynamics import Parallel, Serial
from urchin.errors import UrchinError
from urchin.evaluation.agreement import Agreement, compare_rankings, compare_scores
from urchin.evaluation.finetuning.official import FineTuningTask
from urchin.evaluation.finetuning.store import finetuned_results, load_finetuned
from urchin.evaluation.ranking import rank
from urchin.evaluation.scores import MissingError
from urchin.runs.text_model import TextModel


def compare_modes(
    lm: TextModel, data: Path, names: Sequence[str] | None = None, sweeps: int = 24
) -> dict[str, dict[str, Agreement]]:
    """For the settled parallel mode and for a fixed count of sweeps, each task's agreement with the serial mode.

    Args:
        lm: Any language model.
        data: The folder that holds `full_eval/` and `multilingual/`.
        names: Ranking tasks of any track, and `finetuned` for every task that the run has been fine-tuned on. By
            default, that and the ranking tasks of the model's track that have data.
        sweeps: The fixed count. The paper's is 24.
    """
    own, done = track_suite(lm).tasks, finetuned_results(lm)
    tasks, rankings = {task.name: task for task in (*STRICT.tasks, *MULTILINGUAL.tasks, *own)}, {}
    for name, task in tasks.items():
        if isinstance(task, OfficialRanking) and (name in names if names else task in own):
            with contextlib.suppress(MissingError):
                rankings[name] = task.read(data)
    tuned = [task for name, task in tasks.items() if isinstance(task, FineTuningTask) and name in done]
    if unknown := [name for name in names or () if name not in rankings and not (name == "finetuned" and tuned)]:
        raise UrchinError(f"There is no {unknown[0]!r} to compare. Name a ranking task in {data}, or `finetuned`.")
    if not (rankings or tuned):
        raise UrchinError(f"{data} holds no ranking task's data. Name the folder that holds full_eval/.")
    modes = {"settled": Parallel(), f"{sweeps} sweeps": Parallel(sweeps)}
    found = {label: {} for label in modes}
    for name, task in rankings.items():
        print(f"Comparing {name}.", file=sys.stderr)
        serial = rank(lm.model, lm.tokenizer, task)
        for label, mode in modes.items():
            parallel = rank(lm.model, lm.tokenizer, task, mode)
            found[label][name] = compare_rankings(lm.model, lm.tokenizer, serial, parallel, mode)
    for task in tuned if not names or "finetuned" in names else ():
        classifier, texts = load_finetuned(lm, task.name), [example.parts for example in task.read(data).valid]
        logits = {label: classifier.logits(texts, mode) for label, mode in (modes | {"serial": Serial()}).items()}
        for label in modes:
            found[label][f"finetuned {task.name}"] = compare_scores(logits["serial"], logits[label], logits["settled"])
    return found
