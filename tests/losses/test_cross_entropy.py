from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax

from urchin.dynamics import RegionConfig
from urchin.losses import cross_entropy as module
from urchin.losses.cross_entropy import cross_entropy
from urchin.losses.exact import token_losses
from urchin.losses.regularisers import branching_ratio, rate_penalty
from urchin.losses.sampling import RivalSampler
from urchin.models import DenseHead
from urchin.models.factored_head import FactoredHeadConfig

ZIPF = (1e5 / np.arange(1, 301)).astype(int)


def problem(tokens, vocab, bias=True):
    rng = np.random.default_rng(0)
    weight, features, offsets = (jnp.float32(rng.normal(size=shape)) for shape in ((vocab, 8), (tokens, 8), vocab))
    targets, counts = jnp.array(rng.integers(vocab, size=tokens)), jnp.float32(rng.random(tokens))
    return DenseHead(weight / 2, offsets if bias else None), features, targets, counts


def plain(head, features, targets, weight):
    return -jax.nn.log_softmax(head(features))[jnp.arange(len(targets)), targets] @ weight


def value_and_gradients(loss, head, features, *rest):
    return jax.tree.leaves(jax.jit(jax.value_and_grad(lambda h, f: loss(h, f, *rest), (0, 1)))(head, features))


@pytest.mark.parametrize(("tokens", "vocab"), [(1, 5), (1031, 2100), (7, 1024)])
def test_reported_losses_are_the_log_softmax_at_any_size(tokens, vocab):
    head, features, targets, _ = problem(tokens, vocab)
    expected = -log_softmax(np.float64(features) @ np.float64(head.weight).T + head.bias, axis=1)
    got = jax.jit(token_losses)(head, features, targets)
    np.testing.assert_allclose(got, expected[np.arange(tokens), targets], atol=1e-5)


# bfloat16 keeps eight bits, so its products are right to about 1%.
@pytest.mark.parametrize(("products", "bias", "share"), [("float32", True, 1e-5), ("bfloat16", False, 1e-2)])
def test_the_one_pass_loss_has_the_plain_value_and_gradient(monkeypatch, products, bias, share):
    monkeypatch.setattr(module, "LOGITS_AT_ONCE", 1)  # three chunks, the last one padded
    inputs = problem(601, 300, bias)
    got = value_and_gradients(lambda *inputs: cross_entropy(*inputs, products=products), *inputs)
    for ours, expected in zip(got, value_and_gradients(plain, *inputs), strict=True):
        np.testing.assert_allclose(ours, expected, atol=share * np.abs(expected).max())


def test_a_hopeless_prediction_has_a_finite_loss_and_gradient():
    head, features, targets, weight = problem(20, 300)
    found = value_and_gradients(cross_entropy, head, 1e3 * features, targets, weight)
    assert all(np.isfinite(value).all() for value in found)


TEXT = np.random.default_rng(0).choice(len(ZIPF), 20_000, p=ZIPF / ZIPF.sum())
TEXT[1:][TEXT[:-1] == 40] = 250  # as the rest of a word follows its start
READ = np.array([[0, 1, 2, 3], [0, 1, 2, 3], [0, 1, 2, 3], [0, 1, 2, 40]])


@pytest.mark.parametrize("text", [None, TEXT], ids=["by frequency", "by context"])
def test_rivals_are_distinct_and_drawn_as_often_as_their_weights_say(text):
    keys = jax.random.split(jax.random.key(0), 4000)
    tokens, log_weight = map(np.asarray, jax.jit(jax.vmap(lambda key: RivalSampler(ZIPF, 64, text)(key, READ)))(keys))
    assert len(np.unique(tokens[0])) > 2 * 64  # a step's draws cover different rare tokens
    tokens, log_weight, real = tokens[:, -1], log_weight[:, -1], np.isfinite(log_weight[:, -1])
    assert real[:, :63].all()
    assert (np.diff(tokens) > 0)[real[:, 1:]].all()
    assert (tokens[:, :5] == np.arange(5)).all()
    shares = np.bincount(tokens[real], minlength=len(ZIPF)) / 4000
    assert shares.all()
    # Four standard errors of a share of 4,000 draws.
    np.testing.assert_allclose(shares[tokens[real]], np.exp(-log_weight[real]), atol=0.032)


def test_a_rare_token_is_a_sure_rival_only_after_the_token_that_it_follows():
    keys = jax.random.split(jax.random.key(0), 200)
    drawn = (jax.jit(jax.vmap(lambda key: RivalSampler(ZIPF, 64, TEXT)(key, READ)))(keys).tokens == 250).any(2).mean(0)
    assert drawn[3] == 1
    assert drawn[:3].max() < 0.2


@pytest.mark.parametrize("size", [64, 256, 299])
def test_the_sampled_loss_estimates_the_normaliser_without_bias(size):
    head, features, targets, _ = problem(1, 300)
    one, sampler = jnp.ones(1), partial(RivalSampler(ZIPF, size, TEXT), read=READ[3:])
    keys = jax.random.split(jax.random.key(0), 4000)
    odds = np.exp(jax.jit(jax.vmap(lambda key: cross_entropy(head, features, targets, one, sampler(key))))(keys))
    assert odds.std() > 0
    assert abs(odds.mean() - np.exp(plain(head, features, targets, one))) < 4 * odds.std() / 4000**0.5


def test_as_many_rivals_as_tokens_is_the_exact_loss():
    inputs = problem(9, 300)
    rivals = RivalSampler(ZIPF, 1024)(jax.random.key(0), READ)  # nine rows do not divide among four draws
    got = value_and_gradients(lambda *inputs: cross_entropy(*inputs, rivals), *inputs)
    for ours, expected in zip(got, value_and_gradients(plain, *inputs), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("vocab", [36, 301])
def test_the_factored_head_is_normalised_and_its_quick_loss_is_its_own(vocab):
    dense, features, targets, weight = problem(200, vocab)
    head = FactoredHeadConfig().build(jax.random.key(0), dense.weight, dense.bias)
    np.testing.assert_allclose(head(jnp.zeros(8)), jax.nn.log_softmax(dense.bias), atol=1e-5)
    head = eqx.tree_at(lambda head: head.groups.weight, head, dense.weight[: head.groups.vocab_size])
    np.testing.assert_allclose(np.exp(head(features)).sum(1), 1, atol=1e-5)
    inputs = head, features, targets.at[:80].set(3), weight  # one group fills several tiles
    for ours, expected in zip(*(value_and_gradients(loss, *inputs) for loss in (cross_entropy, plain)), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-4)


def test_only_rates_outside_the_band_are_penalised():
    spikes = jnp.float32(np.arange(10)[:, None] < np.array([0, 2, 10]))
    assert rate_penalty(spikes) == pytest.approx((0.05**2 + 0.7**2) / 3)


def test_the_branching_ratio_is_weight_times_density_times_gain():
    region = RegionConfig(neurons=10, init="paper").build(jax.random.key(0))
    voltage = jnp.float32(np.linspace(-1, 3, 4001)[:, None] * np.ones(10))  # a density of 1/4 at the threshold
    expected = np.abs(region.weights).sum(1).mean() * 0.25 * 0.5 / (1 - 0.99 / (1 + np.exp(-2.5)))
    assert branching_ratio(region, voltage) == pytest.approx(expected, rel=1e-2)
