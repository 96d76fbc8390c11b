"""The passages and reading times here are simulated, in the official files' form."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats

from tests.finetuning.conftest import WORDS
from urchin.babylm import MULTILINGUAL
from urchin.babylm.mixed_model import log_likelihood
from urchin.errors import UrchinError
from urchin.evaluation.suite import evaluate

pyreadr = pytest.importorskip("pyreadr")
meco = pytest.importorskip("urchin.babylm.meco")


def simulated_passages(rng):
    """Two passages of five sentences of eight random words, with a surprisal that has nothing to do with them."""
    rows = [(item, n + 1, n // 8 + 1, rng.choice(WORDS)) for item in (1, 2) for n in range(40)]
    words = pd.DataFrame(rows, columns=["itemid", "wordnum", "sentnum", "word"])
    return words.assign(surprisal=rng.uniform(1, 12, 80))


def read_by(words, rng, effect=1, ahead=0, lang="en"):
    felt = effect * words.surprisal.shift(-ahead, fill_value=0)
    rows = pd.concat([words.assign(subid=f"{lang}{n}", lang=lang, pace=rng.normal(200, 30) + felt) for n in range(6)])
    durations = rows.pace + rng.normal(0, 20, len(rows))
    return rows.assign(**{"firstrun.dur": durations}).drop(columns="surprisal").reset_index(drop=True)


def save(words, times, data, task="meco_l1_en"):
    stimuli, *waves = (data / MULTILINGUAL[task].folder / name for name in MULTILINGUAL[task].file_names)
    waves[0].parent.mkdir(parents=True, exist_ok=True)
    texts = [" ".join(own.word[: n + 1]) for _, own in words.groupby("itemid") for n in range(len(own))]
    marked = [f"{text.removesuffix(word)}*{word}*" for text, word in zip(texts, words.word, strict=True)]
    table = words[["itemid", "wordnum", "word"]].assign(FullText=texts, FullTextMarked=marked)
    (table.assign(lang="en") if "l1" in task else table).to_csv(stimuli, sep="\t", index=False)
    for wave, path in enumerate(waves):
        pyreadr.write_rdata(str(path), times[wave::2].reset_index(drop=True), df_name="joint.data")


def test_the_likelihood_is_the_maximum_of_the_normal_density_written_out():
    rng = np.random.default_rng(0)
    readers, x = np.repeat(np.arange(8), 10), scipy.stats.zscore(rng.normal(size=80))
    y = 3 + rng.normal(0, 2, 8)[readers] + (1 + rng.normal(0, 1, 8)[readers]) * x + rng.normal(size=80)

    def cost(values):
        intercepts, slopes, noise = np.exp(values[2:])
        covariance = (readers[:, None] == readers) * (intercepts + slopes * np.outer(x, x)) + noise * np.eye(80)
        return -scipy.stats.multivariate_normal.logpdf(y, values[0] + values[1] * x, covariance)

    expected = -scipy.optimize.minimize(cost, np.array([3.0, 1, 0, 0, 0])).fun
    assert log_likelihood(x[:, None], y, readers) == pytest.approx(expected, abs=1e-4)


def test_the_gain_is_for_the_word_and_the_next_two_and_sentence_edges_do_not_count(tmp_path):
    def gain(effect, ahead=0, edge=None):
        rng = np.random.default_rng(0)
        words = simulated_passages(rng)
        times = read_by(words, rng, effect, ahead)
        if edge:
            times.loc[times.wordnum % 8 < 2, "firstrun.dur"] = edge
        return meco.likelihood_gain(meco.regression_rows(words, times, "en"), tmp_path)

    # Six idle parameters gain half a chi-squared with at most six degrees of freedom.
    assert -1e-6 < gain(0) < 9 < 100 < gain(10) == gain(10, edge=9999)
    assert gain(10, ahead=2) > 100 > 5 * gain(10, ahead=-1)


def test_the_quirks_of_the_real_files_are_read_and_each_word_follows_its_passage(pretrained, tmp_path):
    rng = np.random.default_rng(0)
    words = simulated_passages(rng)
    words.loc[9, "wordnum"] = 9  # two spellings in one place, and then a gap
    times = pd.concat([read_by(words, rng, lang=lang) for lang in ("du", "ch_s")], ignore_index=True)
    times.loc[times.wordnum == 5, "firstrun.dur"] = np.nan  # everybody skipped it
    times.loc[times.subid == "du0", "sentnum"] = np.nan
    save(words, times.sample(frac=1, random_state=0), tmp_path, "meco_l2_nl")
    results = evaluate(pretrained, MULTILINGUAL.only("meco_l2_nl", "meco_l2_zh"), tmp_path)

    def nats(item, number):
        passage = list(words.word[words.itemid == item])
        before, after = (pretrained.surprisal(" ".join(passage[:size])).bits.sum() for size in (number - 1, number))
        return np.log(2) * (after - before)

    found = results.details["meco_l2_nl"].predictions
    assert len(found) == 79 and found == results.details["meco_l2_zh"].predictions
    assert [found["2:20"], found["1:9"]] == pytest.approx([nats(2, 20), nats(1, 9)], abs=1e-3)
    assert results.scores["meco_l2_nl"].score != results.scores["meco_l2_zh"].score


@pytest.mark.parametrize(("file", "message"), [(0, "table of passages"), (1, "file of reading times")])
def test_a_damaged_file_is_named(pretrained, tmp_path, file, message):
    rng, task = np.random.default_rng(0), MULTILINGUAL["meco_l1_en"]
    words = simulated_passages(rng)
    save(words, read_by(words, rng), tmp_path)
    task.files(tmp_path)[file].write_text("<html>Not found</html>")
    with pytest.raises(UrchinError, match=message):
        evaluate(pretrained, task, tmp_path)
