"""Penalties that keep a spiking region alive and quick to settle."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from urchin.dynamics import Region


def fired(spikes: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """1 for a spike of either sign. The gradient at a silent neuron is that of a positive spike, unless it is -0.0."""
    return jnp.where(jnp.signbit(spikes), -spikes, spikes)


def rate_penalty(spikes: Float[Array, "*samples n"], low: float = 0.05, high: float = 0.3) -> Float[Array, ""]:
    """The mean squared distance of each neuron's firing rate from the band `low` to `high`."""
    rates = fired(spikes).mean(tuple(range(spikes.ndim - 1)))
    return jnp.square(jax.nn.relu(low - rates) + jax.nn.relu(rates - high)).mean()


def branching_ratio(region: Region, voltage: Float[Array, "*samples n"]) -> Float[Array, ""]:
    """About how many spikes one flipped spike flips. Well below one, errors die out and few sweeps settle the region.

    Its gradient reaches the weights, leaks and thresholds, but not what caused the voltages.
    """
    if region.weights is None:
        return jnp.zeros(())
    sensitivity = region.neuron.sensitivity(lax.stop_gradient(voltage).reshape(-1, voltage.shape[-1]))
    return (jnp.abs(region.weights) @ sensitivity[: region.weights.shape[1]]).mean()
