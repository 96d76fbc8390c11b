"""The suite of the Strict and Strict-Small tracks, and the file that their leaderboard takes."""

import math
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from urchin.babylm.acquisition import Acquisition
from urchin.babylm.glue import GLUE_TASKS, read_glue
from urchin.babylm.official import STRICT_REMEDY, OfficialRanking, TrackSuite, answer, decoded, options, strings
from urchin.babylm.reading import Reading
from urchin.data.tables import Table, read_table
from urchin.errors import UrchinError
from urchin.evaluation.finetuning.official import FineTuningTask
from urchin.evaluation.ranking import Candidate, Item, Ranking, RankingTask
from urchin.evaluation.results import Results
from urchin.evaluation.scores import ScoredItems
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


class EntityTracking(StrictRanking):
    """The score is the mean over the files of each one's mean over its numbers of operations."""

    def read(self, data: Path) -> RankingTask:
        task = super().read(data)
        return replace(task, phenomena={item.group: item.group.rsplit("_", 2)[0] for item in task.items}, nested=True)


class ZippedRanking(StrictRanking):
    """Fast EWoK comes as a zip with a password, since its authors want no plain copies. It is read from there."""

    def files(self, data: Path) -> list[Path]:
        archive = data / f"{self.folder}.zip"
        return [archive] if archive.is_file() and not any((data / self.folder).glob("*.jsonl")) else super().files(data)

    def tables(self, data: Path) -> Iterator[Table]:
        archive = self.files(data)[0]
        if archive.suffix != ".zip":
            yield from super().tables(data)
            return
        try:
            with zipfile.ZipFile(archive) as opened, tempfile.TemporaryDirectory(prefix=archive.name) as folder:
                for member in sorted(name for name in opened.namelist() if Path(name).match("[!.]*.jsonl")):
                    yield read_table(opened.extract(member, folder, _EWOK_PASSWORD))
        except (zipfile.BadZipFile, RuntimeError) as error:
            raise UrchinError(f"Cannot open {archive}: {error}. Unzip its .jsonl files into {self.folder}/.") from error


def _collate(name: str, final: Results, checkpoints: Mapping[str, Results | None]) -> dict[str, Any]:
    """A task without a score is null."""
    found = {task: scored.predictions for task, scored in final.details.items() if scored.score.score is not None}
    glue = {
        task: {"predictions": [{"id": f"{task}_{n}", "pred": int(label)} for n, label in enumerate(found[task])]}
        for task in GLUE_TASKS
        if task in found
    }
    aoa, fast = final.scores["aoa"].score, [task.name for task in FAST.tasks]
    if "reading" in found:
        rows = decoded(found["reading"])["reading"]["predictions"]
        rows = [row | {"prev_pred": math.nan} if row["prev_pred"] is None else row for row in rows]  # null in a cache
        found["reading"] = {"reading": {"predictions": rows}}
    # The official collation drops the surprisals of a run that lacks a checkpoint.
    if surprisals := decoded(found.get("aoa")) if all(checkpoints.values()) else None:
        surprisals = surprisals | {"metadata": {"model_name": name, "use_bos_only": False} | surprisals["metadata"]}
    content = {task.name: found.get(task.name) for task in ZERO_SHOT.tasks} | {
        "glue": glue,
        "aoa": None if aoa is None else {"aoa": aoa / 100},
        "aoa_surprisals": surprisals,
        "fast_eval_results": {task: [_fractions(task, each) for each in checkpoints.values()] for task in fast},
    }
    return {"all_full_preds_and_fast_scores_causal.json": content}


def _fractions(task: str, results: Results | None) -> dict[str, float] | None:
    if results is None or (score := results.scores[task]).score is None:
        return None
    if task == "reading":
        return {"spr": score.groups["self_paced"] / 100, "rt": score.groups["eye_tracking"] / 100}
    groups = {task: score.score} if task in _PIQA else score.groups
    return {group: value / 100 for group, value in groups.items()}


_EWOK_PASSWORD = b"BabyLM2025"  # from the official pipeline's README
_GATED = f"{STRICT_REMEDY} after accepting the terms of ewok-core/ewok-core-1.0 on Hugging Face"
_PIQA = {"global_piqa_parallel": 103, "global_piqa_nonparallel": 100}
_ZERO_SHOT = (
    StrictRanking("blimp", "full_eval/blimp_filtered", _minimal_pairs, 59_875),
    StrictRanking("blimp_supplement", "full_eval/supplement_filtered", _minimal_pairs, 5_218),
    StrictRanking("ewok", "full_eval/ewok_filtered", _ewok, 7_618, remedy=_GATED),
    EntityTracking("entity_tracking_filtered", "full_eval/entity_tracking", _entity_tracking, 6_780),
    StrictRanking("comps", "full_eval/comps", _comps, 91_028),
    *(StrictRanking(name, f"full_eval/{name}", global_piqa, size, {"per_token": True}) for name, size in _PIQA.items()),
    Reading("reading", "full_eval/reading", file_names=["reading_data.csv"]),
)
_FAST = (
    StrictRanking("blimp", "fast_eval/blimp_fast", _minimal_pairs, 13_400),
    StrictRanking("blimp_supplement", "fast_eval/supplement_fast", _minimal_pairs, 250),
    ZippedRanking("ewok", "fast_eval/ewok_fast", _ewok, 1100),
    EntityTracking("entity_tracking_filtered", "fast_eval/entity_tracking_fast", _entity_tracking, 2238),
    *(replace(task, folder=f"fast_eval/{task.name}") for task in _ZERO_SHOT if task.name in (*_PIQA, "reading")),
)

_NLP = ("blimp", "blimp_supplement", "ewok", "entity_tracking_filtered", "comps", "global_piqa", "glue")
_HUMAN_LIKE = ("reading", "aoa")
# The 2026 baselines and the leading entries (Qiushi-Engine, BabySteps SidBert), by words of official corpus.
_BASELINES: dict[str, dict[str, float]] = {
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

FAST = replace(ZERO_SHOT, tasks=_FAST, baselines={}, variant="fast")
"""The small suite that checkpoints are scored on. The published scores are not of this suite."""

_AOA = Acquisition("aoa", "full_eval/aoa", file_names=["cdi_childes.json", "cdi_human.csv"])
_GLUE = [FineTuningTask(name, partial(read_glue, name=name)) for name in GLUE_TASKS]
STRICT = replace(ZERO_SHOT, tasks=[*_ZERO_SHOT, _AOA, *_GLUE], at_checkpoints=FAST)
"""Every task. (Super)GLUE fine-tunes seven models."""

BLIMP = STRICT.only("blimp")
