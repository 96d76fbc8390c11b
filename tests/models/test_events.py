"""The parts of the spike-driven model, each against its plain definition."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from urchin.dynamics import RegionConfig, TwoCompartmentConfig
from urchin.errors import UrchinError
from urchin.kernels.routed import routed
from urchin.models import BlocksConfig, ClassesHeadConfig, EventsConfig, RecallConfig, RelayConfig, TokenTableConfig
from urchin.models.counts import count, shapes_of
from urchin.models.recall import RecallState, followers
from urchin.models.word_classes import Usage, cluster, fit_to_text
from urchin.training.optimisers import OptimiserConfig

TINY = EventsConfig(vocab_size=23, width=8, depth=2, routes=3, frequent=4, recall=RecallConfig(slots=8))


@pytest.mark.parametrize("device", ["cpu", "gpu"])
@pytest.mark.parametrize("turned", [False, True])
def test_a_routed_product_and_its_gradients_are_those_of_each_row_alone(turned, device, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: device)
    rng = np.random.default_rng(0)
    x, weights = (
        rng.normal(size=(3, 50, 4)).astype("f"),
        rng.normal(size=(5, 6, 4) if turned else (5, 4, 6)).astype("f"),
    )
    which = jnp.asarray(rng.choice(5, (3, 50), p=[0.7, 0, 0.2, 0.05, 0.05]))

    def plain(x, weights):
        return jnp.einsum("bti,btoi->bto" if turned else "bti,btio->bto", x, weights[which])

    def tiled(x, weights):
        return jax.vmap(lambda x, which: routed(x, weights, which, turned=turned))(x, which)

    found, expected = (
        jax.jit(jax.value_and_grad(lambda *given, f=f: jnp.sin(f(*given)).sum(), (0, 1)))(x, weights)
        for f in (tiled, plain)
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), found, expected)


def test_recall_gives_what_last_followed_each_ngram_in_the_document():
    rng, lengths, depth = np.random.default_rng(0), 3, 2
    tokens, valid, reset = rng.integers(3, size=200), rng.random(200) < 0.9, rng.random(200) < 0.02
    state = RecallState(jnp.zeros(lengths, jnp.int32), jnp.zeros((lengths, 4096, depth, 2), jnp.int32))
    found, read = [], jax.jit(followers)
    for half in (slice(100), slice(100, None)):
        state, part = read(state, tokens[half], valid[half], reset[half])
        found.extend(part.tolist())
    text = []
    for t, token in enumerate(tokens):
        text = [] if reset[t] else text
        if valid[t]:
            text.append(token)
            for n in range(1, lengths + 1):
                followed = [text[end] for end in range(n, len(text)) if text[end - n : end] == text[-n:]]
                assert found[t][n - 1] == [*followed[::-1], -1, -1][:depth]


def test_ngrams_that_share_a_slot_are_not_mistaken_for_each_other():
    state = RecallState(jnp.zeros(1, jnp.int32), jnp.zeros((1, 1, 2, 2), jnp.int32))
    found = jax.jit(followers)(state, jnp.array([0, 1, 0, 2, 3, 0]), None, None)[1]
    assert found[:, 0].max(1).tolist() == [-1, -1, 1, -1, -1, -1]  # by the end, its entry has been pushed out


def test_clustering_finds_the_classes_that_made_a_text():
    rng = np.random.default_rng(0)
    members = rng.permutation(36).reshape(6, 6)
    classes = np.cumsum(rng.choice([1, 2], 20_000, p=[0.9, 0.1])) % 6
    order = cluster(members[classes, rng.integers(6, size=len(classes))], 36, 6)
    assert sorted(map(sorted, order.reshape(6, 6).tolist())) == sorted(map(sorted, members.tolist()))


def test_a_head_with_learned_classes_is_normalised_and_starts_at_the_unigram():
    rng = np.random.default_rng(0)
    text = rng.zipf(1.5, 500) % 23
    counts = np.bincount(text, minlength=23)
    prior = np.log((counts + 1) / (counts + 1).sum()).astype("f")
    head = ClassesHeadConfig().build(jax.random.key(0), jnp.asarray(rng.normal(size=(23, 4)), "f"), jnp.asarray(prior))
    head, features = fit_to_text(head, Usage(text, counts)), jnp.asarray(rng.normal(size=(23, 4)), "f")
    assert head.order.tolist() != list(range(23))
    at_rest, logits, own = jax.jit(
        lambda: (head(jnp.zeros(4)), head(features), head.log_probability(features, jnp.arange(23)))
    )()
    np.testing.assert_allclose(at_rest, prior, atol=1e-5)
    np.testing.assert_allclose(np.exp(logits).sum(1), 1, atol=1e-5)
    np.testing.assert_allclose(own, np.diag(logits), atol=1e-5)
    drawn = jax.jit(jax.vmap(head.sample, (None, 0)))(features[0], rng.random((20_000, 2), "f"))
    np.testing.assert_allclose(np.bincount(drawn, minlength=23) / 20_000, np.exp(logits[0]), atol=0.015)


def test_spikes_are_all_that_a_relay_passes_through_its_matrix():
    @eqx.filter_jit
    def activity(model):
        return model(model.rest(), jnp.arange(23))[2].activity

    model = eqx.filter_jit(TINY.build)(jax.random.key(0))
    assert {float(x) for record in activity(model) for x in np.unique(record.spikes)} == {-1, 0, 1}
    never = TINY.with_settings({"region.neuron.threshold": 99})
    for graded in (False, True):
        silent = eqx.filter_jit(never.with_settings({"graded": graded}).build)(jax.random.key(0))
        first, *_, last = activity(silent)
        assert np.array_equal(first.voltage, last.voltage) != graded


def test_routes_add_parameters_and_no_work():
    one, three = count(TINY.with_settings({"routes": 1})), count(TINY)
    assert (three.total - one.total, three.flops_per_token) == (2 * 2 * 8 * 24, one.flops_per_token)


def test_a_route_that_no_token_took_still_learns_from_the_others():
    model = eqx.filter(eqx.filter_jit(TINY.build)(jax.random.key(0)), eqx.is_inexact_array)
    optimiser, gradient = OptimiserConfig(muon=2.0, weight_decay=0).build(10), jax.tree.map(np.zeros_like, model)
    gradient.stages[1].weights[0] = np.random.default_rng(0).normal(size=(8, 24))
    step = jax.jit(lambda: optimiser.update(gradient, optimiser.init(model), model)[0].stages[1].weights)()
    taken, idle, other = np.asarray(step)
    assert np.array_equal(idle, other)
    assert np.vdot(taken, gradient.stages[1].weights[0]) < np.vdot(idle, gradient.stages[1].weights[0]) < 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: EventsConfig(region=RegionConfig(neuron=TwoCompartmentConfig())), "Dale's law"),
        (lambda: TINY.with_settings({"region.neurons": 4}), "set width"),
        (lambda: BlocksConfig(blocks=(TokenTableConfig(region=RegionConfig()),)), "LIF has no other"),
        (lambda: BlocksConfig(blocks=(RelayConfig(),)), "put a token_table"),
    ],
)
def test_what_cannot_work_is_named(make, message):
    with pytest.raises(UrchinError, match=message):
        jax.eval_shape(lambda model: model(model.rest(), jnp.zeros(2, int))[1], shapes_of(make()))
