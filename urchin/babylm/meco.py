"""MECO: how much a model's surprisal adds to a mixed model of first-pass reading times."""

from pathlib import Path

import numpy as np
import pandas as pd

from urchin.babylm.mixed_model import log_likelihood
from urchin.data.tables import read_table
from urchin.dynamics import Mode
from urchin.errors import UrchinError
from urchin.evaluation.scores import ScoredItems, TaskScore
from urchin.evaluation.surprisal import region_surprisals
from urchin.runs.text_model import TextModel

_READER, _WORD = ("uniform_id", "subid"), ("word", "ia")
_KEY = ["itemid", "wordnum"]
_LAGS = (0, 1, 2)


def read_meco(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The passages' words in order, and the reading times. A skipped word has a row with an empty duration."""
    table = read_table(path, [_READER, _WORD, *_KEY, "sentnum", "zipf", "firstrun.dur"])
    rows = pd.DataFrame(
        {name: np.array(table.numbers(name), int) for name in (*_KEY, "sentnum")}
        | {"word": table.texts(str(table.find(*_WORD))), "zipf": table.numbers("zipf")}
        | {"reader": table.texts(str(table.find(*_READER))), "duration": table.numbers("firstrun.dur", True)}
    )
    words = rows.drop_duplicates([*_KEY, "word"]).sort_values(_KEY, kind="stable")
    steps = words.groupby("itemid")["wordnum"].diff().dropna()
    if len(broken := steps.index.to_numpy()[steps.to_numpy() != 1]):
        raise UrchinError(
            f"{table.place(int(broken[0]))}: this `wordnum` has another word elsewhere, or follows a gap. "
            "Give every word of a passage one spelling and at least one row."
        )
    return words.drop(columns=["reader", "duration"]), rows.filter([*_KEY, "reader", "duration"]).dropna()


def likelihood_gain(words: pd.DataFrame, times: pd.DataFrame, source: Path) -> float:
    """The nats that `words.surprisal` at lags 0 to 2 adds to position, and to length and frequency at those lags."""
    passages = words.assign(length=words["word"].str.len()).groupby("itemid")
    lagged = {f"{name} {lag}": passages[name].shift(lag) for name in ("length", "zipf", "surprisal") for lag in _LAGS}
    sentences = words.groupby(["itemid", "sentnum"])
    inner = (sentences.cumcount() > 0) & (sentences.cumcount(ascending=False) > 0)
    rows = times.merge(words.filter(_KEY).assign(**lagged)[inner].dropna(), on=_KEY)
    predictors, response = rows[["wordnum", *lagged]].to_numpy(float), rows["duration"].to_numpy(float)
    base, readers = predictors[:, : -len(_LAGS)], pd.factorize(rows["reader"])[0]
    if len(rows) <= 2 * predictors.shape[1] or not np.ptp(np.column_stack([base, response]), axis=0).all():
        raise UrchinError(f"{source} has too few reading times, or a column that never varies. Give the whole set.")
    if not np.ptp(predictors, axis=0).all():
        return 0.0
    return log_likelihood(predictors, response, readers) - log_likelihood(base, response, readers)


def score_meco(lm: TextModel, path: Path, joiner: str, mode: Mode) -> ScoredItems:
    """The score is in nats, and the predictions are each word's surprisal given the passage so far."""
    words, times = read_meco(path)
    passages = [list(passage) for _, passage in words.groupby("itemid")["word"]]
    found = region_surprisals(lm.model, lm.tokenizer, passages, mode, joiner, verbatim=True)
    words = words.assign(surprisal=np.concatenate([passage.plain for passage in found]))
    if not np.isfinite(words["surprisal"]).all():
        raise UrchinError(f"The model's surprisal is not finite on {path}: its weights are broken. Train it again.")
    items = {name: words[name].tolist() for name in (*_KEY, "word", "surprisal")}
    predictions = {f"{item}:{number}": nats for item, number, _, nats in zip(*items.values(), strict=True)}
    notes = ("A gain in log-likelihood, not a percentage.",)
    return ScoredItems(TaskScore(likelihood_gain(words, times, path), {}, notes=notes), items, predictions)
