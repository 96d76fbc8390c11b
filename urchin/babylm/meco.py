"""MECO: how much a model's surprisal adds to a mixed model of first-pass reading times."""

import functools
import logging
from collections.abc import Sequence
from pathlib import Path

import jieba
import numpy as np
import pandas as pd
import pyreadr
import wordfreq
from jaxtyping import Float

from urchin.babylm.mixed_model import log_likelihood
from urchin.dynamics import Mode
from urchin.errors import UrchinError
from urchin.evaluation.scores import ScoredItems, TaskScore
from urchin.inference.sequences import token_log_probabilities
from urchin.runs.text_model import TextModel

jieba.setLogLevel(logging.WARNING)  # wordfreq splits Chinese with it

_PLACE = ["itemid", "wordnum"]
_TIMES = [*_PLACE, "lang", "subid", "sentnum", "word", "firstrun.dur"]
_NEIGHBOURS = ("", " +1", " +2")


def score_meco(
    lm: TextModel, stimuli: Path, waves: Sequence[Path], readers: str, language: str, mode: Mode
) -> ScoredItems:
    """The score is in nats, and the predictions are each word's surprisal given the passage so far.

    Args:
        lm: Any language model.
        stimuli: The table of passages. It has a column `lang` unless all readers read the same ones.
        waves: The R files of reading times.
        readers: MECO's code for the readers' first language.
        language: That of the passages, for word frequencies.
        mode: How to run the model.
    """
    words = read_stimuli(stimuli)
    times = pd.concat([read_times(path, path.stat().st_mtime_ns) for path in waves], ignore_index=True)
    if "lang" in words:
        words, times = words.loc[words["lang"] == readers], times.loc[times["lang"] == readers]
    if words.empty or readers not in times["lang"].unique():
        raise UrchinError(f"{stimuli.parent} has no passages or no readers of `lang` {readers}. Download it again.")
    words = words.assign(surprisal=word_surprisals(lm, words, mode))
    if not np.isfinite(words["surprisal"].to_numpy()).all():
        raise UrchinError(f"The model's surprisal is not finite on {stimuli}: its weights are broken. Train it again.")
    rows = regression_rows(words, times, language)
    gain = likelihood_gain(rows.loc[rows["lang"] == readers], stimuli.parent)
    first = words.drop_duplicates(_PLACE)[[*_PLACE, "surprisal"]]  # a few places have two spellings
    predictions = {f"{item}:{number}": nats for item, number, nats in first.itertuples(index=False)}
    items = {name: words[name].tolist() for name in (*_PLACE, "word", "surprisal")}
    return ScoredItems(TaskScore(gain, {}, notes=("A gain in log-likelihood, not a percentage.",)), items, predictions)


def read_stimuli(path: Path) -> pd.DataFrame:
    """A row for each word. `FullTextMarked` is the passage so far, with the word between stars."""
    try:
        # Read as the official code does, for which a word such as "null" is missing and matches no reading time.
        words = pd.read_csv(path, sep="\t", dtype=dict.fromkeys(_PLACE, int))
        parts = words["FullTextMarked"].str.split("*")
        words = words.assign(before=parts.str[0], target=parts.str[1], word=words["word"].astype(str).str.strip())
        whole = words[[*_PLACE, "FullText", "target"]].notna().to_numpy().all()
    except (ValueError, KeyError, AttributeError) as error:
        raise UrchinError(f"{path} is not MECO's table of passages ({error}). Download it again.") from error
    if not whole:
        raise UrchinError(f"{path} has a row without its text, or with no word between stars. Download it again.")
    return words


@functools.lru_cache(maxsize=4)  # Every checkpoint needs the same large files.
def read_times(path: Path, modified: int) -> pd.DataFrame:
    """A row for each reader and word. A skipped word has no duration."""
    try:
        times = pyreadr.read_r(path)["joint.data"][_TIMES]
        numbers = {name: times[name].astype(object).astype(float) for name in (*_PLACE, "firstrun.dur")}
    except (pyreadr.PyreadrError, pyreadr.LibrdataError, KeyError, ValueError) as error:
        raise UrchinError(f"{path} is not MECO's file of reading times ({error}). Download it again.") from error
    return times.astype(dict.fromkeys(["lang", "subid", "sentnum", "word"], object)).assign(**numbers)


def word_surprisals(lm: TextModel, words: pd.DataFrame, mode: Mode) -> Float[np.ndarray, " words"]:
    """The sum over the tokens that end inside each word. A passage is encoded once, if its rows agree on its text."""
    passages = words.groupby("itemid")["FullText"].transform(lambda texts: max(texts, key=len))
    marked = zip(passages, words["before"], words["target"], strict=True)
    fits = pd.Series([text.startswith(word, len(before)) for text, before, word in marked], words.index)
    texts = passages.where(fits.groupby(words["itemid"]).transform("all"), words["before"] + words["target"])
    distinct = list(dict.fromkeys(texts))
    encoded = lm.tokenizer.encode_with_ends(distinct)
    sequences = [[lm.tokenizer.separator, *ids] for ids, _ in encoded]
    found = token_log_probabilities(lm.model, sequences, [1] * len(sequences), mode=mode)
    tokens = {text: (np.array(ends), nats) for text, (_, ends), nats in zip(distinct, encoded, found, strict=True)}
    surprisals = []
    for text, before, word in zip(texts, words["before"], words["target"], strict=True):
        ends, nats = tokens[text]
        surprisals.append(0.0 - nats[(len(before) < ends) & (ends <= len(before) + len(word))].sum(dtype=float))
    return np.array(surprisals)


def regression_rows(words: pd.DataFrame, times: pd.DataFrame, language: str) -> pd.DataFrame:
    """The reading times inside each sentence, with the surprisal, length and frequency of the word and the next two."""
    frequencies = {word: wordfreq.zipf_frequency(word, language) for word in times["word"].dropna().unique()}
    rows = times.merge(words[[*_PLACE, "word", "surprisal"]].astype({"word": object}), "left", [*_PLACE, "word"])
    rows = rows.assign(length=rows["word"].str.len(), zipf=rows["word"].map(frequencies.get).astype(float))
    places = rows[[*_PLACE, "surprisal", "length", "zipf"]].drop_duplicates()
    sentences = rows.groupby(["itemid", "sentnum"], dropna=False)["wordnum"]
    rows = rows.loc[(sentences.transform("min") < rows["wordnum"]) & (rows["wordnum"] < sentences.transform("max"))]
    for ahead in (1, 2):
        later = places.assign(wordnum=places["wordnum"] - ahead)
        rows = rows.merge(later, on=_PLACE, suffixes=("", _NEIGHBOURS[ahead]))
    return rows


def likelihood_gain(rows: pd.DataFrame, source: Path) -> float:
    """The nats that surprisal adds to position, length and frequency.

    As on the leaderboard, each of the two models is fitted to the rows that are complete for it.
    """
    base = ["wordnum", *(name + place for name in ("length", "zipf") for place in _NEIGHBOURS)]
    response, likelihoods = rows["firstrun.dur"].to_numpy(float), []
    for names in (base, [*base, *("surprisal" + place for place in _NEIGHBOURS)]):
        columns = rows[names].astype(float)
        predictors = ((columns - columns.mean()) / columns.std()).to_numpy()
        kept = np.isfinite(predictors).all(1) & np.isfinite(response)
        if names is not base and 0 in np.asarray(columns.std()):
            return 0.0
        if kept.sum() <= 2 * len(names) or not np.ptp(response[kept]):
            raise UrchinError(f"{source} has too few reading times, or a column that never varies. Give the whole set.")
        likelihoods.append(log_likelihood(predictors[kept], response[kept], pd.factorize(rows["subid"][kept])[0]))
    return likelihoods[1] - likelihoods[0]
