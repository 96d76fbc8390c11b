"""State carried from window to window, and training against runs of one token."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import urchin
from urchin.data.batches import Batch, batches, steps_per_epoch
from urchin.data.cache import TokenStream
from urchin.data.corpus import Corpus
from urchin.experiments.language import plan_training
from urchin.losses.repeats import FREE, RUN, Runs, draw_runs, repeat_penalty
from urchin.models import DenseHead
from urchin.training import Outcome, TrainState, make_step


@pytest.mark.parametrize(("tokens", "stretch"), [(1000, 4), (997, 3), (10, 8)])
def test_rows_read_on_within_a_stretch_and_an_epoch_has_every_token_once(tokens, stretch):
    stream = TokenStream(np.arange(tokens), np.array([0]), (), tokens, tokens, 0)
    steps, data = steps_per_epoch(stream, 6, 5), batches(stream, 6, 5, 0, stretch=stretch)
    for first in (0, steps):
        epoch = [data[first + step] for step in range(steps)]
        assert sorted(np.concatenate([batch.targets[batch.weight > 0] for batch in epoch])) == list(range(tokens))
        for step in range(1, steps):
            both = (epoch[step - 1].weight[:, -1] * epoch[step].weight[:, 0]) > 0
            follows = (epoch[step - 1].targets[:, -1] == epoch[step].tokens[:, 0])[both]
            assert follows.all() if step % stretch else not follows.all()


@pytest.mark.parametrize("accumulate", [1, 2])
def test_training_carries_the_state_that_scoring_the_joined_windows_reaches(tiny_config, accumulate):
    config = tiny_config.with_settings({"accumulate": accumulate, "optimiser.rate": 1e-30})
    start, step, _ = plan_training(config, config.model, np.ones(400, int))
    state, step = start(), jax.jit(step)
    tokens = np.random.default_rng(0).integers(400, size=(8, 64)).astype(np.int32)
    for window in np.split(tokens, 2, axis=1):
        state, _ = step(state, Batch(window, window[::-1], np.zeros((8, 32), bool), np.ones((8, 32), np.float32)))
    whole = jax.vmap(lambda row: state.model(state.model.rest(), row)[0])(tokens)
    for carried, expected in zip(*map(jax.tree.leaves, (state.carry, whole)), strict=True):
        np.testing.assert_allclose(carried, expected, atol=1e-4)


def test_accumulated_parts_draw_independently():
    def objective(model, batch, key, carry):
        return Outcome((model * batch).mean(), {}, carry=jnp.full_like(carry, jax.random.uniform(key)))

    state = TrainState.new(jnp.ones(()), optax.sgd(1.0), jax.random.key(0), jnp.zeros(4))
    assert len(set(make_step(objective, optax.sgd(1.0), 4)(state, jnp.ones(4))[0].carry.tolist())) == 4


def test_a_complex_parameter_descends():
    state = TrainState.new(jnp.array(1 + 1j), optax.sgd(0.25), jax.random.key(0))
    after, _ = make_step(lambda z, batch, key: (jnp.abs(z) ** 2, {}), optax.sgd(0.25))(state, None)
    assert after.model == pytest.approx(0.5 + 0.5j)


def test_a_run_is_of_a_token_of_the_text_with_what_truly_followed_it():
    text = jnp.tile(jnp.arange(71), (40, 1))
    runs = draw_runs(text[:, :-1], text[:, 1:], jnp.ones(71), jax.random.key(0))
    assert runs.tokens.shape == (2, 70)
    assert (runs.targets == runs.tokens + 1).all()
    assert (runs.tokens[:, :RUN] == runs.tokens[:, :1]).all()


def test_the_penalty_is_the_odds_of_another_repeat_past_the_first_few():
    head, runs = DenseHead(jnp.zeros((2, 1)), jnp.log(jnp.array([3.0, 1.0]))), jnp.zeros((1, RUN), int)
    found = repeat_penalty(head, jnp.zeros((1, RUN, 1)), Runs(runs, runs + 1))
    assert found == pytest.approx(np.log(4) * (RUN - FREE) / RUN)


def test_a_model_that_has_seen_a_word_repeat_does_not_stay_in_its_run(tiny_config):
    rng, words = np.random.default_rng(0), ["tide", "rock", "kelp", "spine", "reef", "sand", "crab", "foam"]
    lines = [" ".join([*rng.choice(words, 6), *["ha"] * rng.choice([0, 0, 4, 6]), "end"]) for _ in range(3000)]
    text = Corpus.from_texts(["\n".join(lines)])

    def chance_of_another(penalty):
        lm = urchin.pretrain(tiny_config.with_settings({"objective.repeat_penalty": penalty, "epochs": 2}), text)
        return 2 ** -lm.surprisal("rock" + " ha" * 30).bits[-1]

    assert chance_of_another(1) < chance_of_another(0) / 3
