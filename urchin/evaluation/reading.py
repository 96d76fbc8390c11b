"""Reading: how much of the variance in reading times surprisal explains, beyond length, frequency and position."""

import dataclasses
import itertools
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import numpy as np
from jaxtyping import Bool, Float

from urchin.data.tables import read_table
from urchin.data.tokenizer import Tokenizer
from urchin.dynamics import Mode, Serial
from urchin.evaluation.scores import Score, Scored
from urchin.evaluation.surprisal import region_surprisals
from urchin.inference.sequences import token_log_probabilities
from urchin.models import LanguageModel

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

    def score(self, predictor: Predictor, clean: bool = False) -> Score:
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
            return Score.absent("too few rows are complete to fit the regressions")
        return Score(sum(groups.values()) / 2, groups)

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


def official_surprisals(
    model: LanguageModel, tokenizer: Tokenizer, words: Sequence[tuple[str, str]], mode: Mode = Serial()
) -> Float[np.ndarray, " words"]:
    """Each word's surprisal after its context in nats, as the official pipeline computes it.

    The word is encoded alone. Each of its tokens is then decoded alone, which drops a leading space, and is glued to
    the context, which is encoded afresh.
    """
    contexts, targets, owners = [], [], []
    for index, (context, word) in enumerate(words):
        for place, token in enumerate(tokenizer.encode(word)):
            spelled = tokenizer.decode([token])
            contexts.append(context)
            targets.append(next(iter(tokenizer.encode(spelled)), token) if place else token)
            owners.append(index)
            context += spelled
    encoded = zip(tokenizer.encode_batch(contexts), targets, strict=True)
    sequences = [[tokenizer.separator, *ids, target] for ids, target in encoded]
    found = token_log_probabilities(model, sequences, [len(ids) - 1 for ids in sequences], mode=mode)
    return np.bincount(owners, -np.concatenate(found), len(words))


def score_reading(
    model: LanguageModel, tokenizer: Tokenizer, path: Path, counts: np.ndarray, mode: Mode = Serial()
) -> Scored:
    """The official score, with the clean variant and the controls of both.

    Args:
        model: Any language model.
        tokenizer: The model's own.
        path: `reading_data.csv`.
        counts: How often each token occurs in the training text, for the unigram control.
        mode: How to run the model.
    """
    data = ReadingData.read(path)
    official = official_surprisals(model, tokenizer, data.words + data.previous, mode).reshape(2, -1).T
    in_context = region_surprisals(model, tokenizer, [[*context.split(), word] for context, word in data.words], mode)
    clean = np.array([item.corrected[[-1, -2]] for item in in_context])
    cost = -np.log((counts + 1) / (counts + 1).sum())
    unigram = data.of_words(lambda word: cost[tokenizer.encode(word)].sum())
    variants = {
        "punctuation": data.score(data.of_words(lambda word: word[-1] in ".!?")),
        "unigram": data.score(unigram),
        "clean": data.score(clean, clean=True),
        "clean_punctuation": data.score(data.of_words(lambda word: unicodedata.category(word[-1])[0] == "P"), True),
        "clean_unigram": data.score(unigram, clean=True),
    }
    score = msgspec.structs.replace(data.score(official), variants=variants)
    if not np.isfinite(official).all():
        score = Score.absent("some surprisals are not finite: the weights are broken")
    elif len(data.words) != ROWS:
        note = f"{len(data.words):,} words, where the official set has {ROWS:,}."
        score = msgspec.structs.replace(score, partial=True, notes=(note,))
    values = np.column_stack([data.masked(official), data.masked(clean)]).tolist()
    rows = [[row, *data.words[row], bool(data.final[row]), *found] for row, found in enumerate(values)]
    columns = ["id", "item", "word", "sentence_final", "pred", "prev_pred", "clean_pred", "clean_prev_pred"]
    predictions = [{"id": row, "pred": found[0], "prev_pred": found[1]} for row, found in enumerate(values)]
    return Scored(score, columns, rows, {"reading": {"predictions": predictions}})
