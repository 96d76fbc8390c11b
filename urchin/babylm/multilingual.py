"""The Multilingual track's suite, and the two files that its leaderboard takes."""

import dataclasses
import importlib.util
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from urchin.babylm.harness import GlobalPiqa, Hanzi, HarnessRanking, MuBench, Row, choices, group_row, pairs, solutions
from urchin.babylm.official import MULTILINGUAL_REMEDY, OfficialTask, TrackSuite, decoded
from urchin.babylm.supervised import SIZES, Tagging, read_supervised
from urchin.data.tracks import TRACKS
from urchin.dynamics import Mode
from urchin.evaluation.finetuning.official import FineTuningTask
from urchin.evaluation.results import Results
from urchin.evaluation.scores import MissingError, ScoredItems
from urchin.runs.text_model import TextModel

LANGUAGES = {"en": "eng", "nl": "nld", "zh": "zho"}
"""The official files spell the languages both ways."""


@dataclasses.dataclass(frozen=True)
class Meco(OfficialTask):
    """Reading times. `readers` is MECO's code for their first language, and `language` is that of the passages."""

    readers: str
    language: str
    remedy: str = dataclasses.field(default=MULTILINGUAL_REMEDY, kw_only=True)

    def measure(self, lm: TextModel, data: Path, mode: Mode) -> ScoredItems:
        stimuli, *waves = self.files(data)
        if lacking := [name for name in ("pyreadr", "wordfreq", "jieba") if not importlib.util.find_spec(name)]:
            raise MissingError(f"it needs the extra [meco]: pip install {' '.join(lacking)}")
        from urchin.babylm.meco import score_meco

        return score_meco(lm, stimuli, waves, self.readers, self.language, mode)


def _collate(name: str, final: Results, checkpoints: Mapping[str, Results | None]) -> dict[str, Any]:
    """Scores are fractions, and those on unofficial data are left out. The leaderboard scores Hanzi and MECO itself."""
    submission = {task: {task: score} for task, score in _fractions(final, _PUBLIC).items()}
    fine_tuned, hidden = {}, {}
    for task, scored in final.details.items():
        score, (kind, _, language) = scored.score, task.rpartition("_")
        if kind == "hanzi" and scored.predictions:
            hidden[task] = decoded(scored.predictions)["hidden"]
        elif kind.startswith("meco") and scored.predictions:
            hidden.setdefault(kind, {})[LANGUAGES[language]] = scored.predictions
        elif task in SIZES and score.whole is not None:
            submission.setdefault(kind, {})[language] = score.whole / 100
            fine_tuned[task] = _numbered(scored.predictions)
        elif task == "pos" and score.whole is not None:
            submission[task] = {language: value / 100 for language, value in score.groups.items()}
            fine_tuned |= {f"pos_{key}": _numbered(tags) for key, tags in (decoded(scored.predictions) or {}).items()}
    earlier = map(checkpoints.get, TRACKS["multilingual"].milestones)
    predictions = {
        "zeroshot": {row["name"]: row for language in LANGUAGES for row in _harness_rows(final, language)},
        "finetune": fine_tuned,
        "hidden": hidden,
        "fast_eval_results": [_checkpoint_scores(results) if results else {} for results in earlier],
    }
    return {f"{name}_submission.json": submission, f"{name}_predictions.json": predictions}


def _numbered(labels: Sequence[str]) -> list[dict[str, Any]]:
    return [{"index": index, "prediction": label} for index, label in enumerate(labels)]


def _fractions(results: Results, tasks: Sequence[HarnessRanking]) -> dict[str, float]:
    scores = {task.name: results.scores[task.name].whole for task in tasks}
    return {name: score / 100 for name, score in scores.items() if score is not None}


def _checkpoint_scores(results: Results) -> dict[str, float]:
    gains = {task.name[:-2] + LANGUAGES[task.name[-2:]]: results.scores[task.name].whole for task in _MECO}
    return _fractions(results, _PUBLIC + _HANZI) | {name: gain for name, gain in gains.items() if gain is not None}


def _harness_rows(results: Results, language: str) -> Iterator[Row]:
    """Those of each sub-task and task, and of the language's two groups of tasks."""
    groups: dict[tuple[str, str], list[Row]] = {}
    for task in [*_public(language), *(_HANZI if language == "zh" else ())]:
        if results.scores[task.name].whole is not None:
            rows = list(decoded(results.details[task.name].predictions)["rows"].values())
            group, metric = ("global_piqa", "acc_norm") if isinstance(task, GlobalPiqa) else ("zeroshot", "acc")
            groups.setdefault((f"{group}_{LANGUAGES[language]}", metric), []).extend(rows)
            if task.config is None:
                groups[task.harness_name or task.name, metric] = rows
            yield from rows
    yield from (group_row(name, rows, metric) for (name, metric), rows in groups.items())


def _task(kind: type[HarnessRanking], name: str, *arguments: Any, **source: Any) -> HarnessRanking:
    return kind(name, source.pop("folder", f"multilingual/{name}"), *arguments, **source)


def _public(language: str) -> Iterator[HarnessRanking]:
    """A language's ranking tasks, but for Hanzi. The sizes are those that the official pipeline reports."""
    minimal_pairs, code = partial(_task, HarnessRanking), LANGUAGES[language]
    if language == "en":
        source = {"repository": "BabyLM-community/BabyLM-BLIMP-Filtered", "harness_name": "blimp_babylm_filtered"}
        yield minimal_pairs("blimp", pairs, 59_875, folder="full_eval/blimp_filtered", config=None, **source)
    if language == "nl":
        yield minimal_pairs("blimp_nl", pairs, 9000, repository="juletxara/blimp-nl", config=None)
    if language == "zh":
        yield minimal_pairs("zhoblimp", pairs, 35_400, repository="Junrui1202/zhoblimp", config=None)
    if size := {"en": 770, "nl": 2331}.get(language):
        source = {"repository": "jumelet/multiblimp", "config": code, "folder": f"multilingual/multiblimp/{code}"}
        yield minimal_pairs(f"multiblimp_{code}", partial(pairs, good="sen", bad="wrong_sen"), size, **source)
    if language != "en":
        source = {"repository": "fpadovani/xcomps-dataset", "split": f"comps_{language}"}
        sentences = partial(pairs, good="acceptable_sent", bad="unacceptable_sent")
        yield minimal_pairs(f"xcomps_{language}", sentences, 14_368, **source)
    for task, (name, size) in _MUBENCH.items():
        source = {"repository": "aialt/MuBench", "config": f"{name}Dataset_lighteval_{language}", "split": "test"}
        yield _task(MuBench, f"{task}_{language}_mubench", choices, size, **source)
    for part, size in (("parallel", 103), ("nonparallel", 100)):
        source = {"repository": f"mrlbenchmarks/global-piqa-{part}", "config": _SCRIPTS[language], "split": "test"}
        rules = {"per_token": True, "ties": "first"}
        yield _task(GlobalPiqa, f"global_piqa_{part}_{language}", solutions, size, rules, **source)


def _averages(language: str) -> dict[str, Sequence[str]]:
    """The two parts of GlobalPIQA make one task, and Hanzi and MECO count in no average."""
    *ranked, parallel, nonparallel = (task.name for task in _public(language))
    zero_shot = [*ranked, f"global_piqa_{language}"]
    fine_tuned = [*(name for name in SIZES if name.endswith(language)), f"pos/{language}"]
    return {
        f"global_piqa_{language}": (parallel, nonparallel),
        f"zero_shot_{language}": zero_shot,
        f"fine_tuned_{language}": fine_tuned,
        language: zero_shot + fine_tuned,
    }


_MUBENCH = {"hellaswag": ("Hellaswag", 9044), "winogrande": ("WinoGrande", 1213), "xstorycloze": ("StoryCloze", 1292)}
_SCRIPTS = {"en": "eng_latn", "nl": "nld_latn", "zh": "cmn_hans"}
_PUBLIC = [task for language in LANGUAGES for task in _public(language)]
_HANZI = [
    _task(Hanzi, f"hanzi_{part}", pairs, 2000, {"ties": "wrong"}, repository=f"chinese-babylm-org/hanzi-{part}")
    for part in ("structure", "pinyin")
]
_L1 = (
    "meco_l1_stims.tsv",
    "meco_l1/wave1_joint_l1_data_trimmed_version2.1.rda",
    "meco_l1/wave2_joint_data_trimmed_wave2_version2.1.rda",
)
_L2 = (
    "meco_l2_stims.tsv",
    "meco_l2/joint_data_l2_trimmed_version2.2.rda",
    "meco_l2/joint_data_trimmed_L2_wave2_version2.2.rda",
)
_MECO = [
    Meco("meco_l1_en", "multilingual/meco/data", "en", "en", file_names=_L1),
    Meco("meco_l1_nl", "multilingual/meco/data", "du", "nl", file_names=_L1),
    Meco("meco_l1_zh", "multilingual/meco/data", "ch_s", "zh", file_names=_L1),
    Meco("meco_l2_nl", "multilingual/meco/data", "du", "en", file_names=_L2),
    Meco("meco_l2_zh", "multilingual/meco/data", "ch_s", "en", file_names=_L2),
]
_SUPERVISED = [FineTuningTask(name, partial(read_supervised, name=name)) for name in SIZES]
_AVERAGES = {name: members for language in LANGUAGES for name, members in _averages(language).items()}
# The organisers' trilingual GPT-2, of 98M parameters.
_BASELINE = {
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
_AT_CHECKPOINTS = TrackSuite(
    [*_PUBLIC, *_HANZI, *_MECO],
    averages=_AVERAGES | {"multilingual": tuple(LANGUAGES)},
    baselines={"GPT-2 100M": _BASELINE},
    titles={name: f"average: {name}" for name in (*_AVERAGES, "multilingual")},
    folders=("multilingual", "full_eval"),
    collate=_collate,
    subfolder="multilingual",
)
MULTILINGUAL = dataclasses.replace(
    _AT_CHECKPOINTS,
    tasks=[*_AT_CHECKPOINTS.tasks, *_SUPERVISED, Tagging("pos", partial(read_supervised, name="pos"))],
    at_checkpoints=_AT_CHECKPOINTS,
)
"""Every task in English, Dutch and Chinese. It fine-tunes 23 models."""
