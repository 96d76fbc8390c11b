"""The Multilingual track's suite, ranked by the rules of lm-evaluation-harness, and its leaderboard's two files."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from urchin.babylm.official import OfficialRanking, OfficialTask, TrackSuite, answer, options, strings
from urchin.babylm.strict import global_piqa
from urchin.babylm.supervised import TRAINING_ROWS, read_supervised
from urchin.data.tables import Table, read_table
from urchin.dynamics import Mode
from urchin.evaluation.finetuning.official import FineTuningTask
from urchin.evaluation.ranking import Candidate, Item, Ranking
from urchin.evaluation.results import Results
from urchin.evaluation.scores import ScoredItems
from urchin.runs.text_model import TextModel

LANGUAGES = ("en", "nl", "zh")


def continuation(prompt: str, choice: str) -> Candidate:
    """A space always stands before the choice, and white space that ends the prompt moves to the choice."""
    context = prompt.rstrip()
    return Candidate(context, f"{prompt[len(context) :]} {choice}")


def _pairs(table: Table, good: str = "sentence_good", bad: str = "sentence_bad") -> Iterator[Item]:
    groups = table.texts("phenomenon") if good == "sen" and "phenomenon" in table else [table.path.stem] * len(table)
    for group, *sentences in zip(groups, table.texts(good), table.texts(bad), strict=True):
        yield Item(group, tuple(continuation("", sentence) for sentence in sentences))


def _choices(table: Table) -> Iterator[Item]:
    for row, (prompt, label) in enumerate(strings(table, "prompt", "label")):
        candidates = tuple(continuation(prompt, choice) for choice in options(table, row, "choices"))
        yield Item(table.path.stem, candidates, answer(table, row, label, len(candidates)))


def _global_piqa(table: Table) -> Iterator[Item]:
    for item in global_piqa(table):
        candidates = tuple(continuation(prompt, solution.removeprefix(" ")) for prompt, solution in item.candidates)
        yield Item(table.path.stem, candidates, item.answer)


class Hanzi(OfficialRanking):
    """An unknown token makes an item wrong, and each item's scores are submitted."""

    def report(self, ranking: Ranking, lm: TextModel, data: Path) -> ScoredItems:
        tokenizer, items = lm.tokenizer, ranking.task.items
        unknown = [any(tokenizer.unknown in tokenizer.encode(text.text) for text in item.candidates) for item in items]
        rows = [row for file in self.files(data) for row in read_table(file).rows]
        predictions = {
            f"{index}:{_document_hash(row)}": {"scores": scores, "has_unk": has_unknown}
            for index, (row, scores, has_unknown) in enumerate(zip(rows, ranking.scores.tolist(), unknown, strict=True))
        }
        tied = Ranking(ranking.task, np.where(np.array(unknown)[:, None], -np.inf, ranking.scores))
        return tied.report()._replace(predictions=predictions)


class Meco(OfficialTask):
    """Reading times. The readers of L2 learned English later."""

    def measure(self, lm: TextModel, data: Path, mode: Mode) -> ScoredItems:
        from urchin.babylm.meco import score_meco  # pandas and SciPy are slow to import

        return score_meco(lm, self.files(data)[0], "" if self.name.endswith("zh") else " ", mode)


def _document_hash(row: dict[str, object]) -> str:
    return hashlib.sha256(json.dumps(row, indent=2, ensure_ascii=False).encode()).hexdigest()


def _collate(name: str, final: Results, checkpoints: Sequence[Results]) -> dict[str, Any]:
    """Scores are fractions. Those on unofficial data are left out, and the leaderboard scores Hanzi and MECO itself."""
    submission, fine_tuned, hidden = {task: {task: value} for task, value in _fractions(final).items()}, {}, {}
    for task, (score, _, predictions) in final.details.items():
        kind, _, language = task.rpartition("_")
        if score.whole is None:
            continue
        if task in TRAINING_ROWS:
            submission.setdefault(kind, {})[language] = score.whole / 100
            fine_tuned[task] = [{"index": index, "prediction": label} for index, label in enumerate(predictions)]
        elif task == "pos":
            submission[task] = {language: value / 100 for language, value in score.groups.items()}
        elif kind == "hanzi":
            hidden[task] = predictions
        elif kind.startswith("meco"):
            hidden.setdefault(kind, {})[language] = predictions
    predictions = {
        "zeroshot": {task: {"alias": task, "acc,none": value} for task, value in _fractions(final).items()},
        "finetune": fine_tuned,
        "hidden": hidden,
        "fast_eval_results": list(map(_fractions, checkpoints)),
    }
    return {f"{name}_submission.json": submission, f"{name}_predictions.json": predictions}


def _fractions(results: Results) -> dict[str, float]:
    scores = {task.name: results.scores[task.name].whole for task in _PUBLIC}
    return {name: score / 100 for name, score in scores.items() if score is not None}


def _task(
    name: str,
    items_of: Callable[[Table], Iterator[Item]],
    repository: str,
    size: int | None = None,
    folder: str | None = None,
    kind: type[OfficialRanking] = OfficialRanking,
    **rules: object,
) -> OfficialRanking:
    rules |= {"pooled": True, "boundary": "tokens"}
    return kind(name, folder or f"multilingual/{name}", items_of, size, rules, remedy=f"get it from {repository}")


_MULTIBLIMP = partial(_pairs, good="sen", bad="wrong_sen")
_XCOMPS = partial(_pairs, good="acceptable_sent", bad="unacceptable_sent")
_RANKED = {
    "en": [
        _task("blimp", _pairs, "BabyLM-community/BabyLM-BLIMP-Filtered", 59_875, "full_eval/blimp_filtered"),
        _task("multiblimp_eng", _MULTIBLIMP, "jumelet/multiblimp", 770, "multilingual/multiblimp/eng"),
    ],
    "nl": [
        _task("blimp_nl", _pairs, "juletxara/blimp-nl"),
        _task("multiblimp_nld", _MULTIBLIMP, "jumelet/multiblimp", 2331, "multilingual/multiblimp/nld"),
        _task("xcomps_nl", _XCOMPS, "fpadovani/xcomps-dataset"),
    ],
    "zh": [
        _task("zhoblimp", _pairs, "Junrui1202/zhoblimp", 35_400),
        _task("xcomps_zh", _XCOMPS, "fpadovani/xcomps-dataset"),
    ],
}
_HANZI = [
    _task(f"hanzi_{part}", _pairs, f"chinese-babylm-org/hanzi-{part}", kind=Hanzi, ties="wrong")
    for part in ("structure", "pinyin")
]
_MECO = [
    Meco(name, "multilingual/meco", file_names=[f"{name}.csv"], remedy="make it from MECO's own files")
    for name in ("meco_l1_en", "meco_l1_nl", "meco_l1_zh", "meco_l2_en")
]


def _public(language: str) -> Iterator[OfficialRanking]:
    yield from _RANKED[language]
    for task in ("hellaswag", "winogrande", "xstorycloze"):
        yield _task(f"{task}_{language}_mubench", _choices, "aialt/MuBench")
    for part in ("parallel", "nonparallel"):
        repository = f"mrlbenchmarks/global-piqa-{part}"
        yield _task(f"global_piqa_{part}_{language}", _global_piqa, repository, per_token=True, ties="first")


def _averages(language: str) -> dict[str, Sequence[str]]:
    """The two parts of GlobalPIQA make one task, and Hanzi and MECO count in no average."""
    *ranked, parallel, nonparallel = (task.name for task in _public(language))
    zero_shot = [*ranked, f"global_piqa_{language}"]
    fine_tuned = [*(name for name in TRAINING_ROWS if name.endswith(language)), f"pos/{language}"]
    return {
        f"global_piqa_{language}": (parallel, nonparallel),
        f"zero_shot_{language}": zero_shot,
        f"fine_tuned_{language}": fine_tuned,
        language: zero_shot + fine_tuned,
    }


_PUBLIC = [task for language in LANGUAGES for task in _public(language)]
_SUPERVISED = [FineTuningTask(name, partial(read_supervised, name=name)) for name in (*TRAINING_ROWS, "pos")]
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
    _PUBLIC,
    averages=_AVERAGES | {"multilingual": LANGUAGES},
    baselines={"GPT-2 100M": _BASELINE},
    titles={name: f"average: {name}" for name in (*_AVERAGES, "multilingual")},
    folders=("multilingual", "full_eval"),
    collate=_collate,
    subfolder="multilingual",
)
MULTILINGUAL = replace(_AT_CHECKPOINTS, tasks=[*_PUBLIC, *_HANZI, *_MECO, *_SUPERVISED], at_checkpoints=_AT_CHECKPOINTS)
"""Every task in English, Dutch and Chinese. It fine-tunes 23 models."""
