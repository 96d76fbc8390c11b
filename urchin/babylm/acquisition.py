"""Age of acquisition: whether a model learns words in the order that children do."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from jaxtyping import Float

from urchin.babylm.official import OfficialTask
from urchin.data.tables import read_table
from urchin.data.text_files import read_lines
from urchin.dynamics import Mode, Serial
from urchin.errors import UrchinError
from urchin.evaluation.cache import checkpoint_fingerprints
from urchin.evaluation.ranking import Candidate, encode_candidates
from urchin.evaluation.scores import MissingError, ScoredItems, TaskScore
from urchin.inference.sequences import token_log_probabilities
from urchin.runs.text_model import TextModel

MONTHS = np.arange(16.0, 31.0)
CONTEXTS = 8005
FULL_SERIES = (19, 28)  # Strict-Small's checkpoints, and the other tracks'


class _Record(msgspec.Struct):
    context: str


class Acquisition(OfficialTask):
    """100 times the correlation between children's ages of acquisition and the checkpoints', or 0 if p > 0.1."""

    def inputs(self, lm: TextModel, data: Path) -> Sequence[object]:
        return [*self.files(data), checkpoint_fingerprints(lm)]

    def measure(self, lm: TextModel, data: Path, mode: Mode) -> ScoredItems:
        (contexts_file, children_file), names, tokenizer = self.files(data), list(lm.checkpoints), lm.tokenizer
        if len(names) < 3:
            raise MissingError(f"it needs three `checkpoints` (chck_1M, ...) and the model has {len(names)}")
        contexts, children = read_contexts(contexts_file), read_child_ages(children_file)
        surprisals = context_surprisals(lm, contexts, mode)
        seen = [int(name.removeprefix("chck_").removesuffix("M")) * 10**6 for name in names]
        parts = np.split(surprisals, np.cumsum([len(texts) for texts in contexts.values()])[:-1], axis=1)
        rows = []
        for word, part in zip(contexts, parts, strict=True):
            tokens = max(1, len(tokenizer.encode(f"The {word}")) - len(tokenizer.encode("The")))
            age = model_age(np.log10(np.add(seen, 1)), part.mean(1), tokens * math.log(tokenizer.vocab_size))
            rows.append([word, part.shape[1], tokens, children.get(word, math.nan), age, *part.mean(1).tolist()])
        score = correlate(np.array([row[3:5] for row in rows])).of_size(surprisals.shape[1], CONTEXTS)
        if len(names) not in FULL_SERIES:
            note = f"{len(names)} checkpoints, where a full series has {FULL_SERIES[0]} or {FULL_SERIES[1]}."
            score = msgspec.structs.replace(score, notes=(*score.notes, note))
        places = [
            {"target_word": word, "context_id": index, "context": text}
            for word, texts in contexts.items()
            for index, text in enumerate(texts)
        ]
        results = [
            {"step": name, "word_count": words, **place, "surprisal": value}
            for name, words, values in zip(names, seen, surprisals.tolist(), strict=True)
            for place, value in zip(places, values, strict=True)
        ]
        metadata = {"total_steps": len(names), "completed_steps": len(names)}
        columns = ["word", "contexts", "tokens", "child_aoa", "model_aoa", *names]
        items = dict(zip(columns, zip(*rows, strict=True), strict=True))
        return ScoredItems(score, items, {"metadata": metadata, "results": results})


def read_contexts(path: Path) -> dict[str, list[str]]:
    """The contexts of each word that has any and is longer than one character."""
    try:
        records = msgspec.json.decode("\n".join(read_lines(path)), type=dict[str, list[_Record]])
    except msgspec.DecodeError as error:
        raise UrchinError(f"{path} does not map words to their contexts ({error}). Download it again.") from error
    contexts = {word: [record.context for record in found] for word, found in records.items() if word[1:] and found}
    if not contexts:
        raise UrchinError(f"{path} has no contexts. Download it again.")
    return contexts


def read_child_ages(path: Path) -> dict[str, float]:
    """The month at which half of all children say each word, or NaN."""
    months = [f"{month:.0f}" for month in MONTHS]
    table = read_table(path, ["word", *months])
    shares = np.column_stack([table.numbers(month, allow_missing=True) for month in months])
    ages = {}
    for word, row in zip(table.texts("word"), shares, strict=True):
        x, y = MONTHS[np.isfinite(row)], row[np.isfinite(row)]
        if word not in ages and len(x) >= 3:
            fitted = _fit(x, y, [1, 0.1, x.mean(), 0], [0, 0, x.min(), -0.5], [2, 1, x.max(), 0.5], 1000)
            ages[word] = _crossing(fitted, 0.5, x)
        ages.setdefault(word, math.nan)
    return ages


def context_surprisals(
    lm: TextModel, contexts: dict[str, list[str]], mode: Mode = Serial()
) -> Float[np.ndarray, "checkpoints contexts"]:
    """Each word's surprisal in each of its contexts at each checkpoint, in nats."""
    candidates = [Candidate(text.strip() + " ", word) for word, texts in contexts.items() for text in texts]
    encoded, rows = encode_candidates(lm.tokenizer, candidates), {}
    for name, load in lm.checkpoints.items():
        row = np.array([-part.sum() for part in token_log_probabilities(load().model, *encoded, mode=mode)])
        if not np.isfinite(row).all():
            raise MissingError(f"{name} gives surprisals that are not finite: its weights are broken")
        if twin := next((earlier for earlier, values in rows.items() if np.array_equal(values, row)), None):
            raise MissingError(f"{twin} and {name} are the same model, so they trace no learning: train on more text")
        rows[name] = row
    return np.stack(list(rows.values()))


def model_age(log_words: np.ndarray, surprisal: np.ndarray, chance: float) -> float:
    """The log10 of words seen at which a word's surprisal is halfway from `chance` to its lowest, or NaN."""
    x, z, span = log_words, -surprisal, np.ptp(surprisal)
    lower, upper = [0, 0, x.min() - 1, z.min() - 2 * span - 1], [10 * span + 1, 100, x.max() + 1, z.max() + 1]
    fitted = _fit(x, z, [span, 1, x.mean(), z.min()], lower, upper, 20_000)
    return _crossing(fitted, -(chance + surprisal.min()) / 2, x) if (fitted[:2] > 1e-6).all() else math.nan


def correlate(ages: Float[np.ndarray, "words 2"]) -> TaskScore:
    """The official score of the words that have both ages."""
    from scipy.stats import pearsonr

    both = ages[np.isfinite(ages).all(1)]
    if len(both) < 3 or not np.ptp(both, axis=0).all():
        note = f"{len(both)} words have both ages, too few to correlate, so the official score is 0."
        return TaskScore(0.0, {}, notes=(note,), statistics={"words": len(both)})
    r, p = np.array(pearsonr(*both.T)).tolist()
    note = f"r = {r:.3f} over {len(both)} words, p = {p:.2g}" + (", so the official score is 0." if p > 0.1 else ".")
    return TaskScore(0.0 if p > 0.1 else 100 * r, {}, notes=(note,), statistics={"r": r, "p": p, "words": len(both)})


def _sigmoid(x: np.ndarray, a: float, b: float, c: float, d: float) -> np.ndarray:
    return a / (1 + np.exp(-b * (x - c))) + d


def _fit(x: np.ndarray, y: np.ndarray, start: list, lower: list, upper: list, evaluations: int) -> np.ndarray:
    """The sigmoid's (a, b, c, d), which are NaN if the fit fails."""
    from scipy.optimize import OptimizeWarning, curve_fit

    with warnings.catch_warnings(), np.errstate(over="ignore"):
        warnings.simplefilter("ignore", OptimizeWarning)  # about the covariance, which is not used
        try:
            return curve_fit(_sigmoid, x, y, start, bounds=(lower, upper), max_nfev=evaluations)[0]
        except RuntimeError:
            return np.full(4, np.nan)


def _crossing(fitted: np.ndarray, level: float, x: np.ndarray) -> float:
    """Where the sigmoid reaches `level`, or NaN if it does not within `x`."""
    a, b, c, d = fitted
    if not (d < level < a + d and b > 0):
        return math.nan
    crossing = float(c - np.log(a / (level - d) - 1) / b)
    return crossing if x.min() <= crossing <= x.max() else math.nan
