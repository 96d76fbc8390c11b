import jax
import jax.numpy as jnp
import numpy as np

from urchin.models import FlagshipConfig
from urchin.models.hebbian import HebbianState, recall
from urchin.models.sublayers import CHUNK

KEEP = 0.97


def test_chunks_give_the_rule_applied_token_by_token():
    time, rng = 2 * CHUNK + 9, np.random.default_rng(0)
    spikes, activity = np.float32(rng.random((time, 6)) < 0.3), rng.random((time, 4), np.float32)
    valid, reset = rng.random(time) < 0.8, rng.random(time) < 0.01
    start = earlier, strength = np.float32([1, 0, 0, 1, 0, 1]), rng.random((6, 4), np.float32)
    expected = []
    for t in range(time):
        if reset[t]:
            earlier, strength = 0 * earlier, 0 * strength
        if valid[t]:
            earlier, strength = spikes[t], KEEP * strength + np.outer(earlier, activity[t])
            expected.append(spikes[t] @ strength)
    inputs = jax.device_put((HebbianState(*start), spikes, activity, np.log(np.float32(KEEP)), valid, reset))
    state, current = jax.jit(recall)(*inputs)
    assert reset.any()
    np.testing.assert_allclose(current[valid], expected, atol=1e-4)
    np.testing.assert_allclose(state.strength, strength, atol=1e-4)
    np.testing.assert_array_equal(state.spikes, earlier)


def test_a_pattern_recalls_what_followed_it():
    text = np.array([0, 3, 1, 2, 0, 1])
    rest, one_hot = HebbianState(jnp.zeros(4), jnp.zeros((4, 4))), jnp.eye(4)[text]
    current = recall(rest, one_hot, one_hot, jnp.log(KEEP), None, None)[1]
    assert not current[:4].any()
    assert current[4:].argmax(1).tolist() == [3, 2]


def test_only_excitatory_neurons_send_and_no_strength_turns_negative():
    config = FlagshipConfig(vocab_size=9, width=8, depth=1, neurons=40, reach=1, cells=5)

    @jax.jit
    def read(key):
        model = config.build(key)
        return model.regions[0].synapse.excitatory, model(model.rest(), jax.random.randint(key, (60,), 0, 9))[0]

    excitatory, (state,) = read(jax.random.key(0))
    strength = state.synapses.strength
    assert len(strength) == excitatory.sum() and excitatory[: len(strength)].all()
    assert strength.min() == 0 < strength.max()
