import equinox as eqx
import jax
import numpy as np
import pytest

from urchin.dynamics import Parallel, RegionConfig, Serial
from urchin.errors import UrchinError
from urchin.inference import sequences
from urchin.inference.sequences import read_tokens, token_log_probabilities
from urchin.models import UrchinConfig

VOCAB = 3  # so small that random sequences share prefixes, and some are equal


@pytest.fixture(scope="module")
def model():
    return eqx.filter_jit(UrchinConfig(vocab_size=VOCAB, region=RegionConfig(neurons=8)).build)(jax.random.key(0))


@pytest.fixture(scope="module")
def texts():
    random = np.random.default_rng(0)
    return [[0, *random.integers(VOCAB, size=n).tolist()] for n in [*random.integers(0, 6, 60), 16, 17, 25, 30]]


@pytest.fixture(scope="module")
def left_padded(model, texts):
    """The plain way, and with the padding on the other side."""
    tokens = np.array([[0] * (32 - len(ids)) + ids for ids in texts])
    valid = np.arange(32) >= 32 - np.array([len(ids) for ids in texts])[:, None]
    run = jax.jit(jax.vmap(lambda ids, mask: jax.nn.log_softmax(model.head(model(model.rest(), ids, mask)[1]))))
    rows = np.asarray(run(tokens, valid))
    return [row[np.arange(32 - len(ids), 31), np.array(ids[1:], int)] for row, ids in zip(rows, texts, strict=True)]


@pytest.mark.parametrize(("mode", "batch_tokens"), [(Serial(), 4096), (Serial(), 48), (Parallel(), 48)])
def test_padding_side_batch_size_and_mode_do_not_change_a_score(model, texts, left_padded, mode, batch_tokens):
    found = token_log_probabilities(model, texts, mode=mode, batch_tokens=batch_tokens)
    for ours, plain in zip(found, left_padded, strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-5)  # float32 rounding


def test_scoring_starts_where_asked_across_many_blocks(model, texts, left_padded, monkeypatch):
    monkeypatch.setattr(sequences, "_BLOCK_VALUES", 8 * 20)
    starts = np.random.default_rng(1).integers(0, 7, len(texts)).tolist()
    for ours, plain, start in zip(token_log_probabilities(model, texts, starts), left_padded, starts, strict=True):
        np.testing.assert_allclose(ours, plain[max(start, 1) - 1 :], atol=1e-5)


def test_the_head_runs_once_for_each_distinct_prefix(model, texts):
    rows = read_tokens(model, texts, None, lambda head, features, targets: jax.numpy.arange(len(targets)))
    prefixes = {tuple(ids[: t + 1]) for ids in texts for t in range(1, len(ids))}
    assert set(np.concatenate(rows)) == set(range(len(prefixes)))


def test_no_sequences_give_no_scores(model):
    assert token_log_probabilities(model, []) == []


@pytest.mark.parametrize(("ids", "message"), [([0, VOCAB], "tokenizer"), ([0] * 70_000, "limit is 65,536")])
def test_foreign_ids_and_endless_items_are_refused(model, ids, message):
    with pytest.raises(UrchinError, match=message):
        token_log_probabilities(model, [ids])
