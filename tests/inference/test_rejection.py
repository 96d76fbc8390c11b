"""The quick samplers draw from the distribution that the plain definition gives."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import chisquare

from urchin.inference import generation
from urchin.inference.generation import Sampler, Sampling
from urchin.models import DenseHead
from urchin.models.factored_head import FactoredHead
from urchin.models.quantisation import Quantised, dequantise

VOCAB, WIDTH, DRAWS = 34, 5, 6000
RANDOM = np.random.default_rng(0)
FEATURES, WEIGHT, BIAS, GROUPS = jax.device_put(
    [np.float32(RANDOM.normal(0, 0.8, shape)) for shape in (WIDTH, (VOCAB, WIDTH), VOCAB, (6, WIDTH))]
)


@pytest.fixture(autouse=True)
def every_head_is_large(monkeypatch):
    monkeypatch.setattr(generation, "SMALL_HEAD", 0)


def chances(logits, sampling):
    mass = np.exp((np.float64(logits) - logits.max()) / (sampling.temperature or 1e-9))
    if sampling.top_k:
        mass *= mass >= np.sort(mass)[-sampling.top_k]
    likelier = np.array([mass[mass > own].sum() for own in mass])
    mass *= likelier < sampling.top_p * mass.sum()
    return mass / mass.sum()


@eqx.filter_jit
def draw_each(sampler, head, features, uniform):
    return jax.lax.map(lambda own: sampler(features, own), uniform), head(features)


def assert_exact(head, sampling, features=FEATURES):
    sampler = Sampler(head, sampling)
    uniform = np.random.default_rng(0).random((DRAWS, *sampler.randomness), np.float32)
    tokens, logits = jax.device_get(draw_each(sampler, dequantise(head), features, uniform))
    found, expected = np.bincount(tokens, minlength=len(logits)), DRAWS * chances(logits, sampling)
    assert not found[expected == 0].any()
    common = expected > 5
    pooled = [np.append(counts[common], counts[~common].sum() + 1) for counts in (found, expected)]
    assert chisquare(*pooled).pvalue > 1e-3


@pytest.mark.parametrize(
    "sampling",
    [Sampling(0.0), Sampling(0.4), Sampling(2.0, top_k=3), Sampling(1.5, top_p=0.6), Sampling(0.8, 7, 0.8)],
    ids=str,
)
def test_the_class_based_head_is_sampled_exactly(sampling):
    assert_exact(FactoredHead(WEIGHT, BIAS, DenseHead(GROUPS, jnp.zeros(6))), sampling)


def test_learned_classes_are_sampled_exactly():
    order = jnp.asarray(np.random.default_rng(1).permutation(VOCAB), jnp.int32)
    assert_exact(FactoredHead(WEIGHT, BIAS, DenseHead(GROUPS, jnp.zeros(6)), order, order.argsort()), Sampling(0.7, 9))


def test_tokens_tied_at_the_top_k_all_count_towards_top_p():
    bias = jnp.tile(jnp.float32([0, 0, 0, -9, -9, -9]), 6).at[0].set(1).at[1].set(0.5)
    assert_exact(FactoredHead(jnp.zeros((36, WIDTH)), bias, DenseHead(0 * GROUPS, jnp.zeros(6))), Sampling(1.0, 2, 0.7))


@pytest.mark.parametrize("outlier", [0.0, 60.0, 3000.0], ids=["fine", "coarse", "useless"])
def test_rounding_the_dense_head_leaves_no_trace(outlier):
    """One large column, which the features ignore, makes the rounding of the others coarse."""
    assert_exact(DenseHead(WEIGHT.at[:, 0].set(outlier), BIAS), Sampling(0.9), FEATURES.at[0].set(0))


def test_an_8_bit_dense_head_is_sampled_exactly():
    scale = abs(WEIGHT).max(1, keepdims=True) / 127
    head = eqx.tree_at(lambda own: own.weight, DenseHead(WEIGHT, BIAS), Quantised(jnp.int8(WEIGHT / scale), scale))
    assert_exact(head, Sampling())


def test_when_every_proposal_is_refused_the_token_is_drawn_from_all_the_logits(monkeypatch):
    monkeypatch.setattr(generation, "ATTEMPTS", 1)
    assert_exact(FactoredHead(WEIGHT, BIAS, DenseHead(GROUPS, jnp.zeros(6))), Sampling(2.0, top_k=3))


def test_a_dense_head_with_cuts_is_sampled_exactly():
    assert_exact(DenseHead(WEIGHT, BIAS), Sampling(0.8, 7, 0.8))


def test_a_subclass_is_scored_and_sampled_by_its_own_logits():
    class Capped(DenseHead):
        def __call__(self, features):
            return jnp.tanh(super().__call__(features))

    head, targets = Capped(WEIGHT), jnp.arange(VOCAB)
    found = head.log_probability(jnp.tile(FEATURES, (VOCAB, 1)), targets)
    np.testing.assert_allclose(found, jax.nn.log_softmax(head(FEATURES)), atol=1e-6)
    assert_exact(head, Sampling(0.9))
