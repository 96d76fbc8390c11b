"""Ranking by the rules of lm-evaluation-harness, and the rows of results that it writes."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from urchin.babylm.official import MULTILINGUAL_REMEDY, OfficialRanking, answer, options, strings
from urchin.babylm.strict import global_piqa
from urchin.data.tables import Table, read_table
from urchin.dynamics import Mode
from urchin.evaluation.ranking import Candidate, Item, Ranking, RankingTask, rank
from urchin.evaluation.scores import ScoredItems
from urchin.runs.text_model import TextModel

Row = dict[str, Any]
"""What the harness reports for one task or group of tasks."""


def continuation(prompt: str, choice: str) -> Candidate:
    """A space always stands before the choice, and white space that ends the prompt moves to the choice."""
    context = prompt.rstrip()
    return Candidate(context, f"{prompt[len(context) :]} {choice}")


def pairs(table: Table, good: str = "sentence_good", bad: str = "sentence_bad") -> Iterator[Item]:
    """Minimal pairs, in a group for each file or, in MultiBLiMP's one file, for each phenomenon."""
    groups = table.texts("phenomenon") if good == "sen" and "phenomenon" in table else [table.path.stem] * len(table)
    for group, sentences in zip(groups, strings(table, good, bad), strict=True):
        yield Item(group, tuple(continuation("", sentence) for sentence in sentences))


def choices(table: Table) -> Iterator[Item]:
    """MuBench's items. A prompt is empty where the sentence starts with its blank."""
    for row, (prompt, label) in enumerate(zip(table.values("prompt"), table.texts("label"), strict=True)):
        candidates = tuple(continuation(str(prompt or ""), choice) for choice in options(table, row, "choices"))
        yield Item(table.path.stem, candidates, answer(table, row, label, len(candidates)))


def solutions(table: Table) -> Iterator[Item]:
    """GlobalPIQA's items."""
    for item in global_piqa(table):
        candidates = tuple(continuation(prompt, solution.removeprefix(" ")) for prompt, solution in item.candidates)
        yield Item(table.path.stem, candidates, item.answer)


@dataclasses.dataclass(frozen=True, kw_only=True)
class HarnessRanking(OfficialRanking):
    """A task of the Multilingual track. Its predictions hold the harness's `rows`.

    Args:
        repository: Its data set on the Hugging Face Hub.
        config: The data set's configuration, or None if the harness makes a sub-task of each.
        split: The part of it that is scored.
        harness_name: What the harness calls the task, if not `name`.
    """

    repository: str
    config: str | None = "default"
    split: str = "train"
    harness_name: str | None = None
    remedy: str = MULTILINGUAL_REMEDY

    def read(self, data: Path) -> RankingTask:
        return dataclasses.replace(super().read(data), pooled=True, boundary="tokens")

    def rank(self, lm: TextModel, data: Path, mode: Mode) -> Ranking:
        task = self.read(data)
        if lm.tokenizer.encode(" a")[1:] == lm.tokenizer.encode("a"):
            # This tokenizer puts a space before a text itself, and its export adds no second one.
            task = dataclasses.replace(task, items=list(map(_without_first_space, task.items)))
        return rank(lm.model, lm.tokenizer, task, mode)

    def report(self, ranking: Ranking, lm: TextModel, data: Path) -> ScoredItems:
        metrics, groups = self.metrics(ranking, data), np.array([item.group for item in ranking.task.items])
        parts: dict[str, Any] = {self.name: slice(None)}
        if self.config is None:
            parts = {f"{self.harness_name or self.name}_{group}": groups == group for group in ranking.groups}
        rows = {name: _row(name, {key: found[part] for key, found in metrics.items()}) for name, part in parts.items()}
        return ranking.report()._replace(predictions={"rows": rows})

    def metrics(self, ranking: Ranking, data: Path) -> dict[str, np.ndarray]:
        """What each item earns under each of the harness's metrics."""
        return {"acc": ranking.credit}

    def documents(self, data: Path) -> list[dict[str, Any]]:
        """Each item as its file has it."""
        return [row for file in self.files(data) for row in read_table(file).rows]


class MuBench(HarnessRanking):
    """The harness also reports the accuracy of log-probabilities per character."""

    def metrics(self, ranking: Ranking, data: Path) -> dict[str, np.ndarray]:
        per_character = ranking.scores.copy()
        with np.errstate(divide="ignore", invalid="ignore"):
            for scores, document in zip(per_character, self.documents(data), strict=True):
                scores[: len(document["choices"])] /= list(map(len, document["choices"]))
        return {"acc": ranking.credit, "acc_norm": Ranking(ranking.task, per_character).credit}


class GlobalPiqa(HarnessRanking):
    """Log-probabilities are per token. White space that ends a prompt is scored, but is not counted."""

    def rank(self, lm: TextModel, data: Path, mode: Mode) -> Ranking:
        ranking, encode = super().rank(lm, data, mode), lm.tokenizer.encode
        for scores, item, document in zip(ranking.scores, ranking.task.items, self.documents(data), strict=True):
            for index, candidate in enumerate(item.candidates):
                whole = len(encode(candidate.text))
                scored, counted = (whole - len(encode(text)) for text in (candidate.context, str(document["prompt"])))
                scores[index] *= max(scored, 1) / max(counted, 1)
        return ranking

    def metrics(self, ranking: Ranking, data: Path) -> dict[str, np.ndarray]:
        return {"acc_norm": ranking.credit}


class Hanzi(HarnessRanking):
    """An unknown token makes an item wrong. Its predictions also hold each item's scores, as `hidden`."""

    def report(self, ranking: Ranking, lm: TextModel, data: Path) -> ScoredItems:
        tokenizer, items = lm.tokenizer, ranking.task.items
        unknown = [any(tokenizer.unknown in tokenizer.encode(text.text) for text in item.candidates) for item in items]
        judged = Ranking(ranking.task, np.where(np.array(unknown)[:, None], -np.inf, ranking.scores))
        # The official collation infers `has_unk`: the right sentence is not behind, and yet the item earned nothing.
        flagged = ranking.winners[:, 0] & (judged.credit == 0)
        hidden = {
            f"{index}:{_hash(document)}": {"scores": ranking.scores[index].tolist(), "has_unk": bool(flagged[index])}
            for index, document in enumerate(self.documents(data))
        }
        scored = super().report(judged, lm, data)
        return scored._replace(predictions=scored.predictions | {"hidden": hidden})


def group_row(name: str, rows: Sequence[Row], metric: str) -> Row:
    """The row of a group of tasks, pooled by their sizes."""
    sizes, errors = np.array([row["sample_len"] for row in rows]), [row[f"{metric}_stderr,none"] for row in rows]
    size, error = int(sizes.sum()), "N/A"
    if error not in errors:
        error = float(np.sqrt(((sizes - 1) * sizes * np.square(errors)).sum() / (size - len(rows)) / size))
    mean = float(np.average([row[f"{metric},none"] for row in rows], weights=sizes))
    figures = {f"{metric},none": mean, f"{metric}_stderr,none": error, "sample_count": {f"{metric},none": size}}
    return {"name": name, "alias": name, "sample_len": size} | figures


def _row(name: str, metrics: Mapping[str, np.ndarray]) -> Row:
    row: Row = {"name": name, "alias": name}
    for metric, credit in metrics.items():
        error = float(credit.std(ddof=1) / np.sqrt(len(credit))) if len(credit) > 1 else "N/A"
        row |= {"sample_len": len(credit), f"{metric},none": float(credit.mean()), f"{metric}_stderr,none": error}
    return row


def _without_first_space(item: Item) -> Item:
    candidates = (
        each if each.context else Candidate("", re.sub(r"\A (?=[^ ])", "", each.completion)) for each in item.candidates
    )
    return item._replace(candidates=tuple(candidates))


def _hash(document: Mapping[str, object]) -> str:
    return hashlib.sha256(json.dumps(document, indent=2, ensure_ascii=False).encode()).hexdigest()
