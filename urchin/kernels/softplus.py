"""ln(1 + e^x), in forms that are quick on a CPU."""

import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float


def softplus(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """ln(1 + e^x), with a cheaper derivative than `jax.nn.softplus` has."""
    return _softplus(x)


@jax.custom_jvp
def _softplus(x: Array) -> Array:
    small = jnp.exp(-jnp.abs(x))
    if x.dtype == jnp.float64:
        return jnp.maximum(x, 0) + jnp.log1p(small)
    # XLA's log1p is slow. It equals 2 atanh(z), and with z <= 1/3 seven terms leave less than float32's rounding.
    z = small / (2 + small)
    q = z * z
    return jnp.maximum(x, 0) + 2 * z * (
        1 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * (1 / 9 + q * (1 / 11 + q / 13)))))
    )


_softplus.defjvps(lambda tangent, _, x: tangent * (0.5 + 0.5 * jnp.tanh(0.5 * x)))


def softplus_of_spike(weight: Float[Array, " n"], spikes: Float[Array, "*time n"]) -> Float[Array, "*time n"]:
    """softplus(weight * spikes) and its first derivatives, from the two values that a spike can take."""
    fired = spikes > 0
    slope = lax.stop_gradient(weight * jnp.where(fired, jax.nn.sigmoid(weight), 0.5))
    return jnp.where(fired, softplus(weight), math.log(2)) + slope * (spikes - lax.stop_gradient(spikes))
