import math
from dataclasses import replace

import numpy as np
import pytest

from urchin.babylm import STRICT
from urchin.babylm.acquisition import correlate, model_age, read_child_ages, read_contexts
from urchin.babylm.reading import EYE_TRACKING, ReadingData, gain
from urchin.evaluation.suite import evaluate


def test_gain_is_the_squared_partial_correlation_on_complete_rows():
    a, b, predictor, noise = np.random.default_rng(0).normal(size=(4, 20_000))
    response = 5 * a * b + predictor + noise
    a[:10] = np.nan
    assert gain(response, [a, b], predictor) == pytest.approx(50, abs=1.5)  # sampling error
    assert gain(response, [a, b], a * b) == pytest.approx(0, abs=1e-9)


def test_slow_last_words_earn_the_official_score_and_not_the_clean_one(reading_table, data, lm):
    table, path = reading_table.copy(), data / "full_eval/reading/reading_data.csv"

    def scored():
        table.to_csv(path)
        return evaluate(lm, STRICT["reading"], data).scores["reading"]

    before = scored()
    for name in (*EYE_TRACKING, "self_paced_reading_time"):
        table[name] += 50 * table["word"].str.endswith(".")
    score = scored()
    assert ReadingData.read(path).final.sum() == 30
    assert score.variants["punctuation"].score > 95
    assert score.score > 5 * before.score
    assert score.variants["clean"] == before.variants["clean"]
    assert score.partial


def test_reading_has_no_score_for_a_model_of_nans(data, with_logits, lm):
    assert evaluate(replace(lm, model=with_logits(np.nan)), STRICT["reading"], data).scores["reading"].score is None


def test_ages_are_where_the_curves_cross_half_way(data):
    assert read_child_ages(data / "full_eval/aoa/cdi_human.csv") == pytest.approx({"cat": 20, "dog": 25}, abs=1e-3)
    x = np.linspace(6, 8, 19)
    assert model_age(x, 10 - 6 / (1 + np.exp(-12 * (x - 7.1))), chance=10.0) == pytest.approx(7.1, abs=1e-3)
    assert math.isnan(model_age(x, np.full(19, 10.0), chance=10.0))


def test_a_weak_or_tiny_correlation_scores_zero():
    assert correlate(np.array([[1.0, 9], [2, 8], [3, 7.1], [4, 6], [5, np.nan]])).score < -99
    assert correlate(np.array([[1.0, 1], [2, 4], [3, 2], [4, 3]])).score == 0
    assert correlate(np.array([[1.0, 1], [2, 2]])).score == 0


def test_words_of_one_letter_or_without_contexts_are_dropped(data):
    assert list(read_contexts(data / "full_eval/aoa/cdi_childes.json")) == ["cat", "dog", "ball"]


def test_one_model_at_every_step_is_not_a_checkpoint_series(data, lm):
    series = replace(lm, checkpoints={f"chck_{n}M": lambda: lm for n in (1, 2, 3)})
    assert "chck_1M and chck_2M are the same model" in evaluate(series, STRICT["aoa"], data).scores["aoa"].missing
