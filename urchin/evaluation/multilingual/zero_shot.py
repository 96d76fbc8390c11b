"""The Multilingual track's ranking tasks, scored by the rules of lm-evaluation-harness."""

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from urchin.data.tables import Table, read_table
from urchin.data.tokenizer import Tokenizer
from urchin.errors import UrchinError
from urchin.evaluation.ranking import Candidate, Item, Ranking, RankingTask
from urchin.evaluation.scores import MissingError, Scored, report_ranking
from urchin.evaluation.tasks import RANKING_TASKS

LANGUAGES = ("en", "nl", "zh")
HANZI = ("hanzi_structure", "hanzi_pinyin")
_SUFFIXES = (".jsonl", ".csv", ".tsv")


def continuation(prompt: str, choice: str) -> Candidate:
    """A space always stands before the choice, and white space that ends the prompt moves to the choice."""
    context = prompt.rstrip()
    return Candidate(context, f"{prompt[len(context) :]} {choice}")


def _pairs(table: Table, good: str = "sentence_good", bad: str = "sentence_bad") -> Iterator[Item]:
    groups = table.texts("phenomenon") if good == "sen" and "phenomenon" in table else [table.path.stem] * len(table)
    for group, *sentences in zip(groups, table.texts(good), table.texts(bad), strict=True):
        yield Item(group, tuple(continuation("", sentence) for sentence in sentences))


def _choices(table: Table) -> Iterator[Item]:
    table.texts("prompt")  # refuses empty cells
    rows = zip(table.values("prompt"), table.values("choices"), table.texts("label"), strict=True)
    for row, (prompt, choices, label) in enumerate(rows):
        if not (isinstance(choices, list) and len(choices) > 1 and all(isinstance(text, str) for text in choices)):
            raise UrchinError(f"{table.place(row)}: `choices` must list at least two texts. Save it as JSON Lines.")
        if not label.isdecimal() or int(label) >= len(choices):
            raise UrchinError(f"{table.place(row)}: `label` is {label!r}. Give a number from 0 to {len(choices) - 1}.")
        yield Item(table.path.stem, tuple(continuation(str(prompt), choice) for choice in choices), int(label))


def _global_piqa(table: Table) -> Iterator[Item]:
    for item in RANKING_TASKS["global_piqa_parallel"].items_of(table):
        candidates = tuple(continuation(prompt, solution.removeprefix(" ")) for prompt, solution in item.candidates)
        yield Item(table.path.stem, candidates, item.answer)


class Source(NamedTuple):
    """A task's language, the folder that holds its tables, how to read them, and its data set on Hugging Face."""

    language: str
    folder: str
    items_of: Callable[[Table], Iterator[Item]]
    repository: str
    size: int | None = None
    """The official number of items, where it is known."""
    ties: Literal["share", "first", "wrong"] = "share"


def _sources() -> Iterator[tuple[str, Source]]:
    multiblimp = partial(_pairs, good="sen", bad="wrong_sen")
    xcomps = partial(_pairs, good="acceptable_sent", bad="unacceptable_sent")
    yield "blimp", Source("en", "full_eval/blimp_filtered", _pairs, "BabyLM-community/BabyLM-BLIMP-Filtered", 59_875)
    yield "blimp_nl", Source("nl", "multilingual/blimp_nl", _pairs, "juletxara/blimp-nl")
    yield "zhoblimp", Source("zh", "multilingual/zhoblimp", _pairs, "Junrui1202/zhoblimp", 35_400)
    yield "multiblimp_eng", Source("en", "multilingual/multiblimp/eng", multiblimp, "jumelet/multiblimp", 770)
    yield "multiblimp_nld", Source("nl", "multilingual/multiblimp/nld", multiblimp, "jumelet/multiblimp", 2331)
    for language in ("nl", "zh"):
        name = f"xcomps_{language}"
        yield name, Source(language, f"multilingual/{name}", xcomps, "fpadovani/xcomps-dataset")
    for language in LANGUAGES:
        for name in (f"{task}_{language}_mubench" for task in ("hellaswag", "winogrande", "xstorycloze")):
            yield name, Source(language, f"multilingual/{name}", _choices, "aialt/MuBench")
        for part in ("parallel", "nonparallel"):
            name, repository = f"global_piqa_{part}_{language}", f"mrlbenchmarks/global-piqa-{part}"
            yield name, Source(language, f"multilingual/{name}", _global_piqa, repository, ties="first")
    for name in HANZI:
        repository = f"chinese-babylm-org/{name.replace('_', '-')}"
        yield name, Source("zh", f"multilingual/{name}", _pairs, repository, ties="wrong")


ZERO_SHOT = dict(_sources())
"""By their names in the official suite."""


def task_files(data: Path, name: str) -> list[Path]:
    """Every table in a task's folder, or a `MissingError` that says where to get them."""
    source = ZERO_SHOT[name]
    files = sorted(path for path in (data / source.folder).glob("[!.]*") if path.suffix.lower() in _SUFFIXES)
    if not files:
        raise MissingError(f"no data in {source.folder}/: get it from {source.repository}")
    return files


def read_ranking(data: Path, name: str) -> RankingTask:
    """One of `ZERO_SHOT`, from the folder that holds `multilingual/`."""
    source = ZERO_SHOT[name]
    items = [item for file in task_files(data, name) for item in source.items_of(read_table(file))]
    per_token = source.items_of is _global_piqa
    return RankingTask(name, items, per_token=per_token, pooled=True, ties=source.ties, boundary="tokens")


def read_suite(data: Path) -> dict[str, RankingTask]:
    """Those tasks of `ZERO_SHOT` whose data is there."""
    found = {}
    for name in ZERO_SHOT:
        with contextlib.suppress(MissingError):
            found[name] = read_ranking(data, name)
    return found


def report(ranking: Ranking, tokenizer: Tokenizer, data: Path) -> Scored:
    """A ranking's score. In the Hanzi tasks an unknown token makes an item wrong, and the scores are submitted."""
    name, items = ranking.task.name, ranking.task.items
    if name not in HANZI:
        scored, size = report_ranking(ranking), ZERO_SHOT[name].size
        if size in (None, len(items)):
            return scored
        note = f"{len(items):,} items, where the full official set has {size:,}."
        return scored._replace(score=replace(scored.score, partial=True, notes=(*scored.score.notes, note)))
    unknown = [any(tokenizer.unknown in tokenizer.encode(text.text) for text in item.candidates) for item in items]
    rows = [row for file in task_files(data, name) for row in read_table(file).rows]
    predictions = {
        f"{index}:{_document_hash(row)}": {"scores": scores, "has_unk": has_unknown}
        for index, (row, scores, has_unknown) in enumerate(zip(rows, ranking.scores.tolist(), unknown, strict=True))
    }
    tied = Ranking(ranking.task, np.where(np.array(unknown)[:, None], -np.inf, ranking.scores))
    return report_ranking(tied)._replace(predictions=predictions)


def _document_hash(row: dict[str, object]) -> str:
    return hashlib.sha256(json.dumps(row, indent=2, ensure_ascii=False).encode()).hexdigest()
