import jax
import jax.numpy as jnp
import numpy as np

from urchin.losses.regularisers import rate_penalty


def test_spikes_of_either_sign_count_towards_the_rate():
    np.testing.assert_allclose(rate_penalty(jnp.array([[1.0], [-1.0], [0.0], [0.0]]), 0.0, 0.25), 0.25**2)


def test_a_silent_neuron_is_pushed_towards_its_nearer_spike():
    gradient = jax.grad(rate_penalty)(jnp.array([[0.0], [-0.0]]), 0.5, 1.0)
    np.testing.assert_allclose(gradient, [[-0.5], [0.5]])
