"""Zero-shot ranking: a model is right when it finds the right candidate the most probable."""

import bisect
import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from urchin.data.tokenizer import Tokenizer
from urchin.dynamics import Mode, Serial
from urchin.evaluation.scores import ScoredItems, TaskScore
from urchin.evaluation.tasks import EvalTask
from urchin.inference.sequences import token_log_probabilities
from urchin.models import LanguageModel
from urchin.runs.text_model import TextModel

_ITEMS_AT_ONCE = 8192


class Candidate(NamedTuple):
    """A text in two parts. It is encoded whole, and only the completion is scored."""

    context: str
    completion: str

    @property
    def text(self) -> str:
        """Both parts."""
        return self.context + self.completion


class Item(NamedTuple):
    """Competing candidates, and the index of the right one."""

    group: str
    candidates: tuple[Candidate, ...]
    answer: int = 0


@dataclasses.dataclass(frozen=True)
class RankingTask(EvalTask):
    """Items, and the rules that score them.

    Args:
        name: The task's key in results.
        items: At least one.
        per_token: Divide each candidate's log-probability by its number of scored tokens.
        pooled: Weigh every item alike. By default every group weighs alike.
        ties: A k-way tie that includes the answer earns 1/k (`"share"`), goes to the lowest index (`"first"`) or
            earns nothing (`"wrong"`).
        boundary: Score the tokens that end after the context's last character (`"characters"`, the Strict tracks), or
            those beyond the number that the context has when encoded alone (`"tokens"`, the Multilingual track).
        phenomena: The linguistic phenomenon that each group tests.
        nested: Weigh every phenomenon alike, and the groups alike within it.
        prepare: Applied to each context and completion before it is encoded. Results keep the text as it was given.
    """

    name: str
    items: Sequence[Item]
    per_token: bool = False
    pooled: bool = False
    ties: Literal["share", "first", "wrong"] = "share"
    boundary: Literal["characters", "tokens"] = "characters"
    phenomena: Mapping[str, str] = dataclasses.field(default_factory=dict)
    nested: bool = False
    prepare: Callable[[str], str] | None = None
    lists_groups = True

    def measure(self, lm: TextModel, data: Path, mode: Mode) -> ScoredItems:
        return rank(lm.model, lm.tokenizer, self, mode).report()

    @property
    def numbers(self) -> list[int]:
        """Each item's place in its group, from 0."""
        counters = defaultdict(itertools.count)
        return [next(counters[item.group]) for item in self.items]


@dataclasses.dataclass(frozen=True)
class Ranking:
    """A model's scores for a task's candidates, and what follows from them."""

    task: RankingTask
    scores: Float[np.ndarray, "items candidates"]
    """Log-probabilities in nats. NaN fills the row of an item with fewer candidates than others."""

    @property
    def winners(self) -> Bool[np.ndarray, "items candidates"]:
        """The candidates that share each item's top score."""
        return top_scorers(self.scores)

    @property
    def credit(self) -> Float[np.ndarray, " items"]:
        """What each item earns, from 0 to 1."""
        winners, answers = self.winners, np.array([item.answer for item in self.task.items])
        won, count = winners[np.arange(len(answers)), answers], winners.sum(1)
        share = {"share": 1 / np.maximum(count, 1), "first": winners.argmax(1) == answers, "wrong": count == 1}
        return won * share[self.task.ties].astype(float)

    @property
    def choices(self) -> Int[np.ndarray, " items"]:
        """One winner of each item, or -1 if it has none. Shared ties are drawn by seeded lot: index 0 is the answer."""
        winners = self.winners
        lots = 1 + np.random.default_rng(0).random(winners.shape) * (self.task.ties != "first")
        return np.where(winners.any(1), (winners * lots).argmax(1), -1)

    @property
    def groups(self) -> dict[str, float]:
        """Each group's accuracy, in percent."""
        names, members, sizes = self._grouping()
        return dict(zip(names.tolist(), (100 * np.bincount(members, self.credit) / sizes).tolist(), strict=True))

    @property
    def score(self) -> float:
        """The task's accuracy, in percent."""
        return 100 * float(np.average(self.credit, weights=self._weights()))

    @property
    def phenomena(self) -> dict[str, float]:
        """Each phenomenon's accuracy, in percent, weighted as `score` is."""
        tested = np.array([self.task.phenomena.get(item.group, "") for item in self.task.items])
        credit, weights = self.credit, self._weights()
        members = {name: tested == name for name in sorted(set(tested.tolist()) - {""})}
        return {name: 100 * float(np.average(credit[own], weights=weights[own])) for name, own in members.items()}

    @property
    def unit(self) -> Literal["items", "groups"]:
        """What was sampled. Items of one group, such as a BLiMP paradigm, come from one template and fail together."""
        return "groups" if 1 < len(self._grouping()[0]) < len(self.scores) else "items"

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for `score`, over samples of its `unit`.

        Over groups, the number of items is that of as many independent ones as would give the variance seen between
        the groups, and never more than there are. The quantile is then Student's (Korn and Graubard 1998).
        """
        from scipy.special import ndtri, stdtrit

        weights, share = self._weights() / self._weights().sum(), self.score / 100
        per_item, quantile = np.square(weights).sum(), ndtri(0.975)
        if self.unit == "groups":
            residuals = np.bincount(self._grouping()[1], weights * (self.credit - share))
            variance = np.square(residuals).sum() * len(residuals) / (len(residuals) - 1)
            per_item = max(per_item, variance / (share * (1 - share)) if 0 < share < 1 else 0)
            quantile = stdtrit(len(residuals) - 1, 0.975)
        spread = float(quantile**2 * per_item)
        centre, radius = share + spread / 2, (spread * share * (1 - share) + spread**2 / 4) ** 0.5
        return 100 * max(centre - radius, 0) / (1 + spread), 100 * min((centre + radius) / (1 + spread), 1.0)

    def report(self) -> ScoredItems:
        """The score, and a row for each item with its candidates and their log-probabilities."""
        items, width = self.task.items, self.scores.shape[1]
        broken = np.count_nonzero(np.isnan(self.scores).sum(1) > [width - len(item.candidates) for item in items])
        notes = (f"{broken:,} items have a NaN score, which never wins: the weights are broken.",) if broken else ()
        statistics: dict[str, float] = {"items": len(items), "ties": int(np.count_nonzero(self.winners.sum(1) > 1))}
        texts = itertools.zip_longest(*([candidate.text for candidate in item.candidates] for item in items))
        columns = {
            "group": [item.group for item in items],
            "item": self.task.numbers,
            "credit": self.credit.tolist(),
            "answer": [item.answer for item in items],
            "chosen": self.choices.tolist(),
            **{f"log_probability_{index}": scores for index, scores in enumerate(self.scores.T.tolist())},
            **{f"text_{index}": column for index, column in enumerate(texts)},
        }
        if self.task.phenomena:
            columns["phenomenon"] = [self.task.phenomena.get(item.group) for item in items]
        details = {"notes": notes, "statistics": statistics, "unit": self.unit, "phenomena": self.phenomena}
        return ScoredItems(TaskScore(self.score, self.groups, self.interval, **details), columns)

    def _grouping(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return np.unique([item.group for item in self.task.items], return_inverse=True, return_counts=True)

    def _weights(self) -> np.ndarray:
        names, members, sizes = self._grouping()
        if self.task.nested:
            tested = [self.task.phenomena.get(name) for name in names.tolist()]
            sizes = sizes * list(map(Counter(tested).get, tested))
        return np.ones(len(members)) if self.task.pooled else 1 / sizes[members]


def top_scorers(scores: Float[np.ndarray, "items choices"]) -> Bool[np.ndarray, "items choices"]:
    """Which choices share each row's top score. NaN never wins, even if nothing else is left."""
    return scores == np.fmax.reduce(scores, axis=1, keepdims=True)


def rank(model: LanguageModel, tokenizer: Tokenizer, task: RankingTask, mode: Mode = Serial()) -> Ranking:
    """Score every candidate of `task`, each from a fresh state."""
    sizes = np.array([len(item.candidates) for item in task.items])
    found = []
    for low in range(0, len(task.items), _ITEMS_AT_ONCE):
        candidates = [candidate for item in task.items[low : low + _ITEMS_AT_ONCE] for candidate in item.candidates]
        if task.prepare:
            candidates = [Candidate(*map(task.prepare, candidate)) for candidate in candidates]
        parts = token_log_probabilities(model, *encode_candidates(tokenizer, candidates, task.boundary), mode=mode)
        found += [part.sum() / (max(len(part), 1) if task.per_token else 1) for part in parts]
    scores = np.full((len(sizes), sizes.max()), np.nan)
    scores[np.arange(sizes.max()) < sizes[:, None]] = found
    return Ranking(task, scores)


def encode_candidates(
    tokenizer: Tokenizer, candidates: Sequence[Candidate], boundary: Literal["characters", "tokens"] = "characters"
) -> tuple[list[list[int]], list[int]]:
    """Each candidate's ids after a separator, so that its first word is scored too, and its first scored index."""
    texts = [candidate.text for candidate in candidates]
    if boundary == "tokens" or not any(candidate.context for candidate in candidates):
        encoded = tokenizer.encode_batch(texts)
        skipped = [len(ids) for ids in tokenizer.encode_batch([candidate.context for candidate in candidates])]
    else:
        encoded, ends = zip(*tokenizer.encode_with_ends(texts), strict=True)
        skipped = list(map(bisect.bisect_right, ends, (len(candidate.context) for candidate in candidates)))
    return [[tokenizer.separator, *ids] for ids in encoded], [1 + count for count in skipped]
