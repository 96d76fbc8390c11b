import dataclasses

import numpy as np
import pytest
from scipy.stats import binomtest, ttest_1samp

from urchin.evaluation.ranking import Candidate, Item, Ranking, RankingTask, encode_candidates, rank

NAN = float("nan")


def item(*completions, context="", group="g", answer=0):
    return Item(group, tuple(Candidate(context, text) for text in completions), answer)


def ranked(scores, groups=None, **rules):
    items = [item(*"abc"[: len(row)], group=group) for row, group in zip(scores, groups or "g" * 999, strict=False)]
    return Ranking(RankingTask("task", items, **rules), np.array(scores, float))


@pytest.mark.parametrize("choices", [2, 4])
def test_a_model_with_constant_outputs_scores_chance(with_logits, tokenizer, choices):
    items = [item(*["a cat", "a dog", "the cat", "the dog"][:choices])] * 400
    ranking = rank(with_logits(0), tokenizer, RankingTask("task", items))
    assert ranking.score == pytest.approx(100 / choices)
    # The submitted choices too: taking the first of a tie would earn 100%. The bound is four standard errors.
    assert np.mean(ranking.choices == 0) == pytest.approx(1 / choices, abs=0.1)


def test_nan_never_wins():
    ranking = ranked([[NAN, -9], [-9, NAN], [NAN, NAN], [NAN, -np.inf]])
    assert ranking.credit.tolist() == [0, 1, 0, 0]
    assert ranking.choices.tolist() == [1, 0, -1, 1]


def test_a_model_of_nans_scores_nothing_and_is_called_broken(with_logits, tokenizer):
    score = rank(with_logits(NAN), tokenizer, RankingTask("task", [item("a cat", "a dog")])).report().score
    assert score.score == 0
    assert "NaN" in score.notes[0]


@pytest.mark.parametrize(("ties", "credit"), [("share", [1 / 3, 1, 0]), ("first", [1, 1, 0]), ("wrong", [0, 1, 0])])
def test_each_tie_rule_gives_its_credit(ties, credit):
    assert ranked([[-1, -1, -1], [-1, -2, -2], [-2, -1, -1]], ties=ties).credit.tolist() == credit


def test_the_first_word_is_scored_in_both_candidates(with_logits, tokenizer):
    logits = np.zeros(tokenizer.vocab_size)
    logits[tokenizer.encode("cat")] = 3
    items = [item("cat sleeps", "dog sleeps"), item("dog sleeps", "cat sleeps")]
    scores = rank(with_logits(logits), tokenizer, RankingTask("task", items)).scores
    np.testing.assert_allclose(scores[:, 0] - scores[:, 1], [3, -3], atol=1e-5)
    assert scores[0].tolist() == scores[1, ::-1].tolist()


def test_a_token_that_straddles_the_cut_is_scored(tokenizer):
    candidates = [
        Candidate("the ", "cat"),
        Candidate("the", " cat"),
        Candidate("the ca", "t"),
        Candidate("", "the cat"),
    ]
    sequences, starts = encode_candidates(tokenizer, candidates)
    assert sequences == [[tokenizer.separator, *tokenizer.encode("the cat")]] * 4
    assert starts == [2, 2, 2, 1]


def test_per_token_scores_do_not_favour_short_candidates(with_logits, tokenizer):
    task = RankingTask("task", [item(" cat sleeps", " cat", context="the")])
    each = -np.log(tokenizer.vocab_size)
    np.testing.assert_allclose(rank(with_logits(0), tokenizer, task).scores, [[2 * each, each]], atol=1e-5)
    assert rank(with_logits(0), tokenizer, dataclasses.replace(task, per_token=True)).score == 50


def test_the_interval_takes_groups_as_the_sample_where_they_differ():
    accuracies = np.random.default_rng(0).integers(10, 91, 60)
    scores = [[0, -1] if n < right else [-1, 0] for right in accuracies for n in range(100)]
    ranking = ranked(scores, np.repeat([f"paradigm {n}" for n in range(60)], 100).tolist())
    assert (ranking.unit, ranked(scores[:100]).unit) == ("groups", "items")
    # Student's interval over the paradigms is 12 points wide, and Wilson's over the items 2.5.
    np.testing.assert_allclose(ranking.interval, ttest_1samp(accuracies, 50).confidence_interval(), atol=0.1)


def test_a_phenomenon_is_the_mean_of_its_groups():
    ranking = ranked([[0, -1], [0, -1], [-1, 0], [0, -1]], "aabc", phenomena={"a": "binding", "b": "binding"})
    assert ranking.report().score.phenomena == {"binding": 50}


def test_nested_groups_weigh_alike_within_their_phenomenon():
    rules = {"phenomena": {"a": "one", "b": "one", "c": "two"}, "nested": True}
    assert ranked([[0, -1], [-1, 0], [0, -1], [0, -1]], "abcc", **rules).score == 75


def test_groups_weigh_alike_unless_pooled():
    scores = [[0, -1], [0, -1], [0, -1], [-1, 0]]
    assert ranked(scores, "aaab").groups == {"a": 100, "b": 0}
    assert (ranked(scores, "aaab").score, ranked(scores, "aaab", pooled=True).score) == (50, 75)


@pytest.mark.parametrize("right", [0, 7, 20])
def test_the_interval_is_wilsons_and_widens_for_uneven_groups(right):
    scores = [[0, -1]] * right + [[-1, 0]] * (20 - right)
    wilson = 100 * np.array(binomtest(right, 20).proportion_ci(method="wilson"))
    np.testing.assert_allclose(ranked(scores).interval, wilson, atol=1e-9)
    np.testing.assert_allclose(ranked(scores, "abcdefghijklmnopqrst").interval, wilson, atol=1e-9)
    assert np.ptp(ranked(scores, "a" * 19 + "b").interval) > np.ptp(wilson)
