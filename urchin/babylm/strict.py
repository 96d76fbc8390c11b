"""The suite of the Strict and Strict-Small tracks, and the file that their leaderboard takes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from urchin.babylm.acquisition import Acquisition
from urchin.babylm.glue import GLUE_TASKS, read_glue
from urchin.babylm.official import OfficialRanking, TrackSuite, answer, options, strings
from urchin.babylm.reading import Reading
from urchin.data.tables import Table
from urchin.evaluation.finetuning.official import FineTuningTask
from urchin.evaluation.ranking import Candidate, Item, Ranking
from urchin.evaluation.results import Results
from urchin.evaluation.scores import ScoredItems, TaskScore
from urchin.runs.text_model import TextModel


def _minimal_pairs(table: Table) -> Iterator[Item]:
    groups = table.texts("UID") if "UID" in table else [table.path.stem] * len(table)
    for group, (good, bad) in zip(groups, strings(table, "sentence_good", "sentence_bad"), strict=True):
        yield Item(group, (Candidate("", good), Candidate("", bad)))


def _ewok(table: Table) -> Iterator[Item]:
    for domain, right, wrong, target in strings(table, "Domain", "Context1", "Context2", "Target1"):
        yield Item(domain, (Candidate(right, " " + target), Candidate(wrong, " " + target)))


def _entity_tracking(table: Table) -> Iterator[Item]:
    for row, (prefix, operations) in enumerate(strings(table, "input_prefix", "numops")):
        contents = options(table, row, "options")
        if not any("nothing" in option for option in contents):
            yield Item(f"{table.path.stem}_{operations}_ops", tuple(Candidate(prefix, option) for option in contents))


def _comps(table: Table) -> Iterator[Item]:
    group = table.path.stem.removeprefix("comps_").replace("-", "_")
    for right, wrong, phrase in strings(table, "prefix_acceptable", "prefix_unacceptable", "property_phrase"):
        yield Item(group, (Candidate(right + " ", phrase), Candidate(wrong + " ", phrase)))


def global_piqa(table: Table) -> Iterator[Item]:
    """Either part's items, each a group of its own."""
    names = [f"solution{index}" for index in range(4 if table.rows[0].get("solution3") else 2)]
    for row, (group, prompt, label, *solutions) in enumerate(strings(table, "example_id", "prompt", "label", *names)):
        candidates = tuple(Candidate(prompt, " " + solution) for solution in solutions)
        yield Item(group, candidates, answer(table, row, label, len(names)))


class StrictRanking(OfficialRanking):
    """Its predictions are the chosen completions or, where it is the contexts that compete, the whole texts."""

    def report(self, ranking: Ranking, lm: TextModel, data: Path) -> ScoredItems:
        task = ranking.task
        predictions = {item.group: {"predictions": []} for item in task.items}
        for item, number, choice in zip(task.items, task.numbers, ranking.choices.tolist(), strict=True):
            chosen = item.candidates[choice] if choice >= 0 else Candidate("", "")
            text = chosen.text if self.name in ("ewok", "comps") else chosen.completion
            predictions[item.group]["predictions"].append({"id": f"{item.group}_{number}", "pred": text})
        return ranking.report()._replace(predictions=predictions)


def _collate(name: str, final: Results, checkpoints: Sequence[Results]) -> dict[str, Any]:
    """A task without a score is null."""
    found = {task: scored.predictions for task, scored in final.details.items() if scored.score.score is not None}
    glue = {
        task: {"predictions": [{"id": f"{task}_{n}", "pred": int(label)} for n, label in enumerate(found[task])]}
        for task in GLUE_TASKS
        if task in found
    }
    aoa, fast = final.scores["aoa"].score, [task.name for task in FAST.tasks]
    content = {task.name: found.get(task.name) for task in ZERO_SHOT.tasks} | {
        "glue": glue or None,
        "aoa": None if aoa is None else {"aoa": aoa / 100},
        "aoa_surprisals": found.get("aoa"),
        "fast_eval_results": {task: [_fractions(task, each.scores[task]) for each in checkpoints] for task in fast},
    }
    return {"all_full_preds_and_fast_scores_causal.json": content}


def _fractions(task: str, score: TaskScore) -> dict[str, float] | None:
    if score.score is None:
        return None
    if task == "reading":
        return {"spr": score.groups["self_paced"] / 100, "rt": score.groups["eye_tracking"] / 100}
    groups = {task: score.score} if task in _PIQA else score.groups
    return {group: value / 100 for group, value in groups.items()}


_GATED = "get it with `urchin eval --download` after accepting the terms of ewok-core/ewok-core-1.0 on Hugging Face"
_PIQA = {"global_piqa_parallel": 103, "global_piqa_nonparallel": 100}
_ZERO_SHOT = (
    StrictRanking("blimp", "full_eval/blimp_filtered", _minimal_pairs, 59_875),
    StrictRanking("blimp_supplement", "full_eval/supplement_filtered", _minimal_pairs, 5_218),
    StrictRanking("ewok", "full_eval/ewok_filtered", _ewok, 7_618, remedy=_GATED),
    StrictRanking("entity_tracking_filtered", "full_eval/entity_tracking", _entity_tracking, 6_780),
    StrictRanking("comps", "full_eval/comps", _comps, 91_028),
    *(StrictRanking(name, f"full_eval/{name}", global_piqa, size, {"per_token": True}) for name, size in _PIQA.items()),
    Reading("reading", "full_eval/reading", file_names=["reading_data.csv"]),
)
_FAST_FOLDERS = {
    "blimp": "blimp_fast",
    "blimp_supplement": "supplement_fast",
    "ewok": "ewok_fast",
    "entity_tracking_filtered": "entity_tracking_fast",
}

_NLP = ("blimp", "blimp_supplement", "ewok", "entity_tracking_filtered", "comps", "global_piqa", "glue")
_HUMAN_LIKE = ("reading", "aoa")
# The 2026 baselines and the leading entries (Qiushi-Engine, BabySteps SidBert), by words of official corpus.
_BASELINES = {
    name: dict(zip(_NLP + _HUMAN_LIKE, scores, strict=True))
    for name, scores in {
        "GPT-2 10M": (65.23, 57.25, 50.63, 19.10, 51.81, 35.09, 63.80, 5.63, -12.15),
        "best 10M": (68.27, 63.28, 49.82, 29.40, 52.16, 40.05, 69.05, 8.20, 0.0),
        "GPT-2 100M": (74.73, 65.00, 54.37, 16.91, 55.85, 36.62, 67.75, 6.93, -11.58),
        "best 100M": (79.53, 71.86, 56.36, 24.52, 59.41, 40.67, 73.03, 6.85, 0.0),
    }.items()
}
_BASELINES["GPT-2 10M"] |= {name: task.strict_small for name, task in GLUE_TASKS.items()}
_BASELINES["GPT-2 100M"] |= {name: task.strict for name, task in GLUE_TASKS.items()}
_TITLES = {
    "blimp": "BLiMP",
    "blimp_supplement": "BLiMP Supplement",
    "ewok": "EWoK",
    "entity_tracking_filtered": "Entity Tracking",
    "comps": "COMPS",
    "global_piqa_parallel": "GlobalPIQA parallel",
    "global_piqa_nonparallel": "GlobalPIQA non-parallel",
    "global_piqa": "GlobalPIQA",
    "glue": "(Super)GLUE",
    "mrpc": "mrpc (F1)",
    "qqp": "qqp (F1)",
    "reading": "Reading",
    "punctuation": "control: ends in . ! ?",
    "unigram": "control: unigram",
    "clean_punctuation": "clean control: punctuation",
    "clean_unigram": "clean control: unigram",
    "aoa": "Age of acquisition",
    "nlp_average": "NLP average",
    "human_like_average": "Human-like average",
    "overall_average": "Overall average",
}

ZERO_SHOT = TrackSuite(
    _ZERO_SHOT,
    averages={
        "global_piqa": tuple(_PIQA),
        "glue": tuple(GLUE_TASKS),
        "nlp_average": _NLP,
        "human_like_average": _HUMAN_LIKE,
        "overall_average": _NLP + _HUMAN_LIKE,
    },
    baselines=_BASELINES,
    titles=_TITLES,
    folders=("full_eval", "fast_eval"),
    collate=_collate,
)
"""The tasks that need neither checkpoints nor fine-tuning."""

FAST = replace(
    ZERO_SHOT,
    tasks=[
        replace(task, folder=f"fast_eval/{_FAST_FOLDERS.get(task.name, task.name)}")
        for task in _ZERO_SHOT
        if task.name != "comps"
    ],
    variant="fast",
)
"""The small suite that checkpoints are scored on."""

_AOA = Acquisition("aoa", "full_eval/aoa", file_names=["cdi_childes.json", "cdi_human.csv"])
_GLUE = [FineTuningTask(name, partial(read_glue, name=name)) for name in GLUE_TASKS]
STRICT = replace(ZERO_SHOT, tasks=[*_ZERO_SHOT, _AOA, *_GLUE], at_checkpoints=FAST)
"""Every task. (Super)GLUE fine-tunes seven models."""

BLIMP = STRICT.only("blimp")
