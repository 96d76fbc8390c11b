import numpy as np
import pytest

from benchmarks.ngram import kneser_ney_losses


@pytest.mark.parametrize("context", [[], [0], [1, 2, 3], [6, 6, 6], [0, 1, 0, 1]])
def test_every_context_gets_a_distribution(context):
    train = np.random.default_rng(0).choice(6, 500, p=[0.5, 0.2, 0.1, 0.1, 0.05, 0.05])  # 6 never occurs
    losses = [kneser_ney_losses(train, np.array([*context, token]), 7)[-1] for token in range(7)]
    assert np.exp(-np.array(losses)).sum() == pytest.approx(1)


def test_three_tokens_of_context_are_used():
    text = np.tile([0, 0, 0, 1], 200)
    assert kneser_ney_losses(text, text[:40], 2)[4:].max() < 0.05
    assert kneser_ney_losses(text, text[:40], 2, order=3)[4:].max() > 0.5
