"""The Multilingual track's averages, the published scores, and the submission files."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from urchin.evaluation.finetuning.results import Result
from urchin.evaluation.multilingual.supervised import TRAINING_ROWS
from urchin.evaluation.multilingual.zero_shot import HANZI, LANGUAGES, ZERO_SHOT
from urchin.evaluation.scores import Score

BASELINE = {
    "blimp": 70.49,
    "blimp_nl": 77.04,
    "zhoblimp": 74.03,
    "hanzi_structure": 55.05,
    "hanzi_pinyin": 50.05,
    "meco_l1_en": 5157.0,
    "meco_l1_nl": 388.0,
    "meco_l1_zh": 632.0,
    "zero_shot_en": 53.63,
    "zero_shot_nl": 55.05,
    "zero_shot_zh": 47.25,
    "fine_tuned_en": 43.09,
    "fine_tuned_nl": 39.82,
    "fine_tuned_zh": 40.69,
    "multilingual": 45.95,
}
"""The organisers' trilingual GPT-2, of 98M parameters, by task or average."""


def averages(scores: Mapping[str, Score]) -> dict[str, Score]:
    """Each language's zero-shot, fine-tuned and flat means, and the mean of the languages.

    An average that lacks a task has no score. Its `statistics` give `missing_as_zero`, the leaderboard's figure.
    """
    whole = {name: score.score for name, score in scores.items() if score.score is not None and not score.partial}
    if "pos" in whole:
        whole |= {f"pos_{language}": score for language, score in scores["pos"].groups.items()}
    found = {}
    for language in LANGUAGES:
        ranked = [name for name, source in ZERO_SHOT.items() if source.language == language and name not in HANZI]
        # The two parts of GlobalPIQA make one task.
        zero_shot = {name: 0.5 if name.startswith("global_piqa") else 1.0 for name in ranked}
        fine_tuned = {name: 1.0 for name in (*TRAINING_ROWS, f"pos_{language}") if name.endswith(language)}
        found[f"zero_shot_{language}"] = _mean(whole, zero_shot)
        found[f"fine_tuned_{language}"] = _mean(whole, fine_tuned)
        found[language] = _mean(whole, zero_shot | fine_tuned)
    lacking = [language for language in LANGUAGES if found[language].score is None]
    overall = fmean(found[language].statistics["missing_as_zero"] for language in LANGUAGES)
    return found | {"multilingual": _average(overall, lacking)}


def submission(scores: Mapping[str, Score]) -> dict[str, dict[str, float]]:
    """The content of `<model>_submission.json`: fractions, without Hanzi, MECO and scores on unofficial data."""
    entries: dict[str, dict[str, float]] = {}
    for name, fraction in _fractions(scores).items():
        if name in TRAINING_ROWS:
            task, language = name.split("_")
            entries.setdefault(task, {})[language] = fraction
        elif name == "pos":
            entries[name] = {language: score / 100 for language, score in scores[name].groups.items()}
        elif name in ZERO_SHOT and name not in HANZI:
            entries[name] = {name: fraction}
    return entries


def predictions(
    scores: Mapping[str, Score],
    fine_tuned: Mapping[str, Result],
    hidden: Mapping[str, Any],
    checkpoints: Sequence[Mapping[str, Score]],
) -> dict[str, Any]:
    """The content of `<model>_predictions.json`.

    Args:
        scores: The final model's.
        fine_tuned: Its fine-tuning results.
        hidden: The per-item entries of the Hanzi and MECO tasks.
        checkpoints: The zero-shot scores of each checkpoint, in order.
    """
    held_out = {name: entries for name, entries in hidden.items() if name in HANZI}
    for name, entries in hidden.items():
        if name not in HANZI:
            task, _, language = name.rpartition("_")
            held_out.setdefault(task, {})[language] = entries
    return {
        "zeroshot": {name: {"alias": name, "acc,none": fraction} for name, fraction in _public(scores).items()},
        "finetune": {
            name: [{"index": index, "prediction": label} for index, label in enumerate(result.predictions)]
            for name, result in fine_tuned.items()
            if name in TRAINING_ROWS and not result.partial
        },
        "hidden": held_out,
        "fast_eval_results": [_public(checkpoint) for checkpoint in checkpoints],
    }


def _fractions(scores: Mapping[str, Score]) -> dict[str, float]:
    return {name: score.score / 100 for name, score in scores.items() if score.score is not None and not score.partial}


def _public(scores: Mapping[str, Score]) -> dict[str, float]:
    return {name: fraction for name, fraction in _fractions(scores).items() if name in ZERO_SHOT and name not in HANZI}


def _mean(scores: Mapping[str, float], weights: Mapping[str, float]) -> Score:
    mean = fmean([scores.get(name, 0.0) for name in weights], list(weights.values()))
    return _average(mean, [name for name in weights if name not in scores])


def _average(mean: float, lacking: Sequence[str]) -> Score:
    missing = f"lacks {', '.join(lacking)}" if lacking else None
    return Score(None if lacking else mean, {}, missing=missing, statistics={"missing_as_zero": mean})
