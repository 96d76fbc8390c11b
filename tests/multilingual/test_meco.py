import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats

from tests.finetuning.conftest import WORDS
from urchin.babylm import meco
from urchin.babylm.mixed_model import log_likelihood
from urchin.dynamics import Serial
from urchin.errors import UrchinError


def simulated_passages(rng):
    """Two passages of five sentences of eight random words, with a surprisal that has nothing to do with them."""
    rows = [(item, n + 1, n // 8 + 1, rng.choice(WORDS)) for item in (1, 2) for n in range(40)]
    words = pd.DataFrame(rows, columns=["itemid", "wordnum", "sentnum", "word"])
    return words.assign(zipf=rng.uniform(2, 7, 80).round(2), surprisal=rng.uniform(1, 12, 80))


def read_by(words, rng, effect):
    rows = pd.concat([words.assign(uniform_id=f"r{reader}", pace=rng.normal(200, 30)) for reader in range(6)])
    return rows.assign(**{"firstrun.dur": rows.pace + effect * rows.surprisal + rng.normal(0, 20, len(rows))})


def save(rows, folder):
    path = folder / "multilingual/meco/meco_l1_en.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    rows.to_csv(path, index=False, na_rep="NA")
    return path


def test_the_likelihood_is_the_maximum_of_the_normal_density_written_out():
    rng = np.random.default_rng(0)
    readers, x = np.repeat(np.arange(8), 10), scipy.stats.zscore(rng.normal(size=80))
    y = 3 + rng.normal(0, 2, 8)[readers] + (1 + rng.normal(0, 1, 8)[readers]) * x + rng.normal(size=80)

    def cost(values):
        intercepts, slopes, noise = np.exp(values[2:])
        covariance = (readers[:, None] == readers) * (intercepts + slopes * np.outer(x, x)) + noise * np.eye(80)
        return -scipy.stats.multivariate_normal.logpdf(y, values[0] + values[1] * x, covariance)

    expected = -scipy.optimize.minimize(cost, np.array([3.0, 1, 0, 0, 0])).fun
    assert log_likelihood(5 * x[:, None] + 2, y, readers) == pytest.approx(expected, abs=1e-4)


def test_only_surprisal_that_readers_feel_gains_and_sentence_edges_do_not_count(tmp_path):
    def gain(effect, edge=None):
        rng = np.random.default_rng(0)
        passages = simulated_passages(rng)
        rows = read_by(passages, rng, effect)
        if edge:
            rows.loc[(rows.wordnum % 8 < 2).to_numpy(), "firstrun.dur"] = edge
        words, times = meco.read_meco(save(rows, tmp_path))
        return meco.likelihood_gain(words.assign(surprisal=passages.surprisal.to_numpy()), times, tmp_path)

    # Six idle parameters gain half a chi-squared with at most six degrees of freedom.
    assert -1e-6 < gain(0) < 9 < 100 < gain(10) == gain(10, edge=9999)


def test_each_word_is_scored_after_its_whole_passage_whatever_the_row_order(pretrained, tmp_path):
    rng = np.random.default_rng(0)
    words = simulated_passages(rng)
    rows = read_by(words, rng, 1)
    rows.loc[(rows.wordnum == 5).to_numpy(), "firstrun.dur"] = np.nan  # everybody skipped it
    path = save(rows.sample(frac=1, random_state=0), tmp_path)
    found = meco.score_meco(pretrained, path, " ", Serial()).predictions
    passage = list(words.word[words.itemid == 2])
    before, after = (np.log(2) * pretrained.surprisal(" ".join(passage[:size])).bits.sum() for size in (19, 20))
    assert len(found) == 80
    assert found["2:20"] == pytest.approx(after - before, abs=1e-3)


def test_a_passage_with_a_gap_is_refused(tmp_path):
    rng = np.random.default_rng(0)
    rows = read_by(simulated_passages(rng), rng, 1)
    with pytest.raises(UrchinError, match=r"line 6: .*gap"):
        meco.read_meco(save(rows[rows.wordnum != 5], tmp_path))
