"""Reading: how much of the variance in reading times surprisal explains, beyond length, frequency and position."""

import dataclasses
import itertools
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import numpy as np
from jaxtyping import Bool, Float

from urchin.babylm.official import OfficialTask
from urchin.data.tables import read_table
from urchin.dynamics import Mode
from urchin.evaluation.scores import ScoredItems, TaskScore
from urchin.evaluation.surprisal import region_surprisals
from urchin.inference.sequences import token_log_probabilities
from urchin.runs.text_model import TextModel

ROWS = 1726
EYE_TRACKING = ("RTfirstfix", "RTfirstpass", "RTgopast", "RTrightbound")
_SELF_PACED = "self_paced_reading_time"
_BASE = ("Subtlex_log10", "length", "context_length")

Predictor = Float[np.ndarray, "rows 2"]
"""A value for each row's word, and one for the word before it."""


@dataclasses.dataclass(frozen=True)
class ReadingData:
    """A row for each word that people read."""

    words: list[tuple[str, str]]
    """Each word's context, and the word."""
    previous: list[tuple[str, str]]
    """The same for the word before it. The context is empty where that is the sentence's first."""
    final: Bool[np.ndarray, " rows"]
    numbers: dict[str, Float[np.ndarray, " rows"]]

    @classmethod
    def read(cls, path: Path) -> "ReadingData":
        """The official `reading_data.csv`."""
        numeric = [*_BASE, "prev_length", *EYE_TRACKING, _SELF_PACED]
        table = read_table(path, ["item", "word", "sentence", "prev_item", "prev_word", *numeric])
        # The official reader takes the word "None" for a missing value, and restores it in `item` alone.
        contexts = [text or "None" for text in table.texts("item", allow_empty=True)]
        earlier = ["" if text == "None" else text for text in table.texts("prev_item", allow_empty=True)]
        lengths = [len(sentence.split()) for sentence in table.texts("sentence")]
        return cls(
            list(zip(contexts, table.texts("word"), strict=True)),
            list(zip(earlier, table.texts("prev_word", allow_empty=True), strict=True)),
            np.array([len(context.split()) + 1 for context in contexts]) == lengths,
            {name: np.array(table.numbers(name, allow_missing=True)) for name in numeric},
        )

    def of_words(self, value: Callable[[str], float]) -> Predictor:
        """A predictor that ignores the context."""
        return np.array([[value(word), value(context.split()[-1])] for context, word in self.words], float)

    def score(self, predictor: Predictor, clean: bool = False) -> TaskScore:
        """The official regressions. `clean` leaves out each sentence's last word."""
        kept = ~self.final if clean else np.ones_like(self.final)
        numbers = {name: values[kept] for name, values in self.numbers.items()}
        current, previous = predictor[kept, 0], self.masked(predictor)[kept, 1]
        base = [numbers[name] for name in _BASE]
        groups = {
            "eye_tracking": float(np.mean([gain(numbers[name], base, current) for name in EYE_TRACKING])),
            "self_paced": gain(numbers[_SELF_PACED], [*base, numbers["prev_length"], previous], current),
        }
        if np.isnan(list(groups.values())).any():
            return TaskScore.absent("too few rows are complete to fit the regressions")
        return TaskScore(sum(groups.values()) / 2, groups)

    def masked(self, predictor: Predictor) -> Predictor:
        """With NaN for the previous word where it has no context."""
        return np.where([[True, bool(context)] for context, _ in self.previous], predictor, np.nan)


def gain(response: np.ndarray, base: Sequence[np.ndarray], predictor: np.ndarray) -> float:
    """The percentage of the variance left by `base` and its pairwise products that `predictor` explains."""
    products = [a * b for a, b in itertools.combinations(base, 2)]
    table = np.column_stack([np.ones(len(response)), *base, *products, predictor, response])
    table = table[np.isfinite(table).all(1)]
    if len(table) < table.shape[1]:
        return np.nan
    fits = (table[:, :end] @ np.linalg.lstsq(table[:, :end], table[:, -1])[0] for end in (-2, -1))
    without, with_it = (np.square(table[:, -1] - fit).sum() for fit in fits)
    return float(100 * (1 - with_it / without))


def official_surprisals(lm: TextModel, words: Sequence[tuple[str, str]], mode: Mode) -> Float[np.ndarray, " words"]:
    """Each word's surprisal after its context in nats, as the official pipeline computes it.

    The word is encoded alone. Each of its tokens is then decoded alone, which drops a leading space, and is glued to
    the context, which is encoded afresh.
    """
    tokenizer, contexts, targets, owners = lm.tokenizer, [], [], []
    for index, (context, word) in enumerate(words):
        for place, token in enumerate(tokenizer.encode(word)):
            spelled = tokenizer.decode([token])
            contexts.append(context)
            targets.append(next(iter(tokenizer.encode(spelled)), token) if place else token)
            owners.append(index)
            context += spelled
    encoded = zip(tokenizer.encode_batch(contexts), targets, strict=True)
    sequences = [[tokenizer.separator, *ids, target] for ids, target in encoded]
    found = token_log_probabilities(lm.model, sequences, [len(ids) - 1 for ids in sequences], mode=mode)
    return np.bincount(owners, -np.concatenate(found), len(words))


class Reading(OfficialTask):
    """The official score, with the clean variant and the controls of both."""

    def inputs(self, lm: TextModel, data: Path) -> Sequence[object]:
        return [*self.files(data), lm.token_counts]

    def measure(self, lm: TextModel, data: Path, mode: Mode) -> ScoredItems:
        times = ReadingData.read(self.files(data)[0])
        official = official_surprisals(lm, times.words + times.previous, mode).reshape(2, -1).T
        regions = [[*context.split(), word] for context, word in times.words]
        clean = np.array(
            [
                item.corrected[[-1, -2]]
                for item in region_surprisals(lm.model, lm.tokenizer, regions, mode, verbatim=True)
            ]
        )
        variants = {
            "punctuation": times.score(times.of_words(lambda word: word[-1] in ".!?")),
            "unigram": _unigram_control(lm, times, clean=False),
            "clean": times.score(clean, clean=True),
            "clean_punctuation": times.score(times.of_words(_ends_in_punctuation), clean=True),
            "clean_unigram": _unigram_control(lm, times, clean=True),
        }
        score = msgspec.structs.replace(times.score(official), variants=variants).of_size(len(times.words), ROWS)
        if not np.isfinite(official).all():
            score = TaskScore.absent("some surprisals are not finite: the weights are broken")
        contexts, words = zip(*times.words, strict=True)
        items = {"id": range(len(words)), "item": contexts, "word": words, "sentence_final": times.final.tolist()}
        items["pred"], items["prev_pred"] = times.masked(official).T.tolist()
        items["clean_pred"], items["clean_prev_pred"] = times.masked(clean).T.tolist()
        predictions = [{name: items[name][row] for name in ("id", "pred", "prev_pred")} for row in items["id"]]
        return ScoredItems(score, items, {"reading": {"predictions": predictions}})


def _ends_in_punctuation(word: str) -> bool:
    return unicodedata.category(word[-1]).startswith("P")


def _unigram_control(lm: TextModel, times: ReadingData, clean: bool) -> TaskScore:
    if lm.token_counts is None:
        return TaskScore.absent("the model has no `token_counts`")
    cost = -np.log((lm.token_counts + 1) / (lm.token_counts + 1).sum())
    return times.score(times.of_words(lambda word: cost[lm.tokenizer.encode(word)].sum()), clean)
