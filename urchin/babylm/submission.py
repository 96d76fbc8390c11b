"""A run's stored results, its entry for a track's leaderboard, and what that entry lacks."""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from urchin.babylm.multilingual import MULTILINGUAL
from urchin.babylm.official import TrackSuite, decoded
from urchin.babylm.strict import STRICT
from urchin.data.tracks import TRACKS, Track
from urchin.dynamics import Mode, Serial
from urchin.errors import UrchinError
from urchin.evaluation.cache import ResultCache, checkpoint_fingerprints
from urchin.evaluation.finetuning.official import FineTuningTask
from urchin.evaluation.results import Results
from urchin.evaluation.suite import evaluate
from urchin.runs.text_model import TextModel

_FAST_GAP = "The submission lacks fast scores for"


def track_suite(lm: TextModel) -> TrackSuite:
    """The suite of the track that the model was trained for, or else the Strict tracks'."""
    return MULTILINGUAL if _track(lm) == TRACKS["multilingual"] else STRICT


def results_folder(lm: TextModel) -> Path:
    """Where a run keeps its results."""
    if lm.run is None:
        raise UrchinError("This model has no run folder to keep results in. Name a folder with --out, or out=.")
    return lm.run.path / "evaluation"


def stored_results(lm: TextModel) -> Results:
    """What has been scored on a run's final model. It has no scores if nothing has, or if `lm` is any other model."""
    suite = track_suite(lm)
    cache = lm.run and ResultCache(suite.folder(results_folder(lm)), lm)
    stored = suite.stored(cache) if cache and cache.own_run else {}
    return suite.results(stored, lm) if any(found.score.score is not None for found in stored.values()) else Results({})


def write_submission(
    lm: TextModel,
    suite: TrackSuite,
    data: str | Path,
    *,
    mode: Mode = Serial(),
    out: str | Path | None = None,
    finetune: bool = True,
) -> Results:
    """Score the model and each of its checkpoints, and write the leaderboard's files. Stored scores are reused.

    Args:
        lm: The final model.
        suite: `STRICT` or `MULTILINGUAL`.
        data: The folder that holds `full_eval/` or `multilingual/`.
        mode: How to run the model, in fine-tuning too.
        out: Where to store it all, in place of `RUN/evaluation/`.
        finetune: False takes only the tasks that are already fine-tuned.
    """
    root, fast = Path(out or results_folder(lm)).expanduser(), suite.at_checkpoints or suite
    folder = suite.folder(root, None, mode)
    tasks = [task for task in suite.tasks if finetune or not isinstance(task, FineTuningTask)]
    scored = evaluate(lm, replace(suite, tasks=tasks), data, mode=mode, out=folder).details
    cache = ResultCache(folder, lm)
    final = suite.results({**suite.stored(cache), **scored}, lm)
    checkpoints = {}
    for name, earlier in lm.checkpoints.items():
        print(f"At {name}:", file=sys.stderr)
        checkpoints[name] = evaluate(earlier(), fast, data, mode=mode, out=fast.folder(root, name, mode))
    series = {name: checkpoints.get(name) for name in _milestones(lm)}
    files = suite.collate(lm.run.path.name if lm.run else "model", final, series)
    for name, content in files.items():
        cache.save(name, json.dumps(content, default=decoded))  # with NaN, as the official scripts write it
    lacking = [t.name for t in fast.tasks if any(each.scores[t.name].whole is None for each in checkpoints.values())]
    gaps = [f"{_FAST_GAP} {', '.join(lacking)}, on the whole official data."] if lacking else []
    refusals = (score.missing for each in checkpoints.values() for score in each.scores.values() if score.refused)
    gaps += [f"At a checkpoint: {cause}." for cause in dict.fromkeys(refusals)]
    gaps += [] if checkpoints else ["The model has no chck_* checkpoints, so the submission has no fast scores."]
    return replace(final, remarks=(*final.remarks, *gaps), files=tuple(folder / name for name in files))


def _track(lm: TextModel) -> Track | None:
    return TRACKS.get(lm.run.summary().get("track") or "") if lm.run else None


def _milestones(lm: TextModel) -> list[str]:
    """The checkpoints that the model's track asks for. Without a track, the shortest list that has all of its own."""
    covering = (track for track in TRACKS.values() if lm.checkpoints.keys() <= track.milestones.keys())
    return list((_track(lm) or next(covering, TRACKS["strict"])).milestones)


def entry_problems(lm: TextModel, results: Results) -> Iterator[str]:
    """What is missing or against the rules, given the results of `write_submission`."""
    summary = lm.run.summary() if lm.run else {}
    if (track := _track(lm)) is None:
        yield "The model was trained for no track, so nothing counted its words. Train with --track."
    else:
        yield from track.breaches(summary["words"], summary["epochs"])
        if lacking := [name for name in track.milestones if name not in lm.checkpoints]:
            yield f"Checkpoints: the run has no {', '.join(lacking)}. A shorter run may enter with those it reached."
    weights = checkpoint_fingerprints(lm)
    for earlier, later in pairwise(weights):
        if weights[earlier] == weights[later]:
            yield f"Checkpoints: {earlier} and {later} have the same weights."
    for task in results.details:
        score = results.scores[task]
        if score.score is None:
            yield f"{task} is missing: {score.missing}."
        elif score.partial:
            yield f"{task} was not scored on the whole official data. {' '.join(score.notes)}"
    yield from (remark for remark in results.remarks if remark.startswith(_FAST_GAP))
