"""These kernels have derivative and batching rules of their own, so every transformation is checked against JAX's."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from urchin.dynamics import Parallel, Region, Serial, Synapse
from urchin.dynamics.shunting import ShuntingNeuron
from urchin.kernels.matmul import project
from urchin.kernels.standardise import standardise
from urchin.models import with_precision

RNG = np.random.default_rng(0)
X, W = jnp.float32(RNG.normal(size=(2, 3, 5, 4))), jnp.float32(RNG.normal(size=(3, 4, 6)))
gradient = partial(jax.grad, argnums=(0, 1))

TRANSFORMS = {
    "one row": lambda f: gradient(f)(X[0, 0, 0], W[0]),
    "fewer outputs than inputs": lambda f: gradient(f)(X[0], W[0, :, :3]),
    "nested batches": lambda f: gradient(lambda x, w: jax.vmap(jax.vmap(f, (1, None)), (0, None))(x, w).sum())(X, W[0]),
    "each example's gradient": lambda f: jax.vmap(gradient(f), (0, None))(X[0], W[0]),
    "an ensemble": lambda f: gradient(lambda x, w: jax.vmap(f, (None, 0))(x, w).sum())(X[0, 0], W),
    "forward mode": lambda f: jax.jacfwd(f, 1)(X[0, 0], W[0]),
    "second order": lambda f: jax.hessian(f, (0, 1))(X[0, 0], W[0]),
}


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("bfloat16", 3e-2)])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_derivatives_are_those_of_a_plain_product(name, precision, tolerance):
    def through(multiply):
        return jax.jit(lambda: TRANSFORMS[name](lambda x, w: jnp.square(multiply(x, w)).sum()))()

    found, expected = through(partial(project, precision=precision)), through(partial(jnp.matmul, precision="highest"))
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=tolerance * np.abs(theirs).max(), strict=True)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_derivatives_of_standardising_are_those_of_its_formula(name):
    def through(scaled):
        return jax.jit(lambda: TRANSFORMS[name](lambda x, w: jnp.sin(scaled(x) @ w).sum()))()

    found = through(partial(standardise, floor=0.3))
    expected = through(lambda x: (x - x.mean(-1, keepdims=True)) / jnp.sqrt(x.var(-1, keepdims=True) + 0.3))
    jax.tree.map(partial(np.testing.assert_allclose, atol=2e-4, strict=True), found, expected)


def test_rounding_a_region_changes_only_its_weights_gradient_and_that_slightly():
    synapse = Synapse(jnp.float32(RNG.random((4, 8))), jnp.arange(4) < 3, jnp.ones((4, 8), bool))
    region, drive = Region(ShuntingNeuron(jnp.zeros(4), jnp.zeros(4)), synapse), jnp.float32(RNG.normal(size=(30, 12)))

    @eqx.filter_jit
    @eqx.filter_value_and_grad
    def loss(region):
        return jnp.square(Serial()(region, region.rest(), drive)[1].voltage).sum()

    (full, exact), (same, rounded) = loss(region), loss(with_precision(region, "bfloat16"))
    assert full == same
    np.testing.assert_array_equal(rounded.neuron.tau, exact.neuron.tau)
    error = np.abs(rounded.synapse.strength - exact.synapse.strength).max() / np.abs(exact.synapse.strength).max()
    assert 0 < error < 0.01


@pytest.mark.parametrize("mode", [Serial(), Parallel()], ids=["serial", "parallel"])
def test_synapses_that_reach_one_current_act_as_wider_ones_with_the_rest_masked(mode):
    neuron = ShuntingNeuron(jnp.zeros(4), jnp.zeros(4))
    strength, drive = jnp.float32(RNG.random((4, 12))), jnp.float32(RNG.normal(size=(9, 12)))

    @partial(jax.jit, static_argnums=1)
    @jax.value_and_grad
    def loss(strength, columns):
        mask = jnp.broadcast_to(jnp.arange(columns) < 4, (4, columns))
        region = Region(neuron, Synapse(strength[:, :columns], jnp.arange(4) < 3, mask))
        return jnp.square(mode(region, region.rest(), drive)[1].voltage).sum()

    narrow, wide = loss(strength, 4), loss(strength, 12)
    assert narrow[1].any()
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-5), narrow, wide)
