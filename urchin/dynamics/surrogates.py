"""The spike function, and the slopes that stand in for its derivative."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Surrogate = Callable[[Array], Array]
"""Any function from the distance above threshold to the slope that gradients should see there."""


def fast_sigmoid(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """1 / (1 + 4|x|)^2, URCHIN's surrogate."""
    return 1 / jnp.square(1 + 4 * jnp.abs(x))


def arctan(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """1 / (1 + (pi x)^2), SpikeGPT's surrogate."""
    return 1 / (1 + jnp.square(jnp.pi * x))


def triangle(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """max(0, 1 - |x|)."""
    return jnp.maximum(0, 1 - jnp.abs(x))


SURROGATES: dict[str, Surrogate] = {"fast_sigmoid": fast_sigmoid, "arctan": arctan, "triangle": triangle}


def spike(x: Float[Array, "*shape"], surrogate: Surrogate = fast_sigmoid) -> Float[Array, "*shape"]:
    """1 where x > 0 and 0 elsewhere, with `surrogate(x)` as its slope."""
    return _heaviside(x, surrogate)


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _heaviside(x: Array, surrogate: Surrogate) -> Array:
    return (x > 0).astype(x.dtype)


@_heaviside.defjvp
def _heaviside_jvp(surrogate: Surrogate, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return _heaviside(primals[0], surrogate), surrogate(primals[0]) * tangents[0]


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def signed_spike(x: Float[Array, "*shape"], threshold: float) -> Float[Array, "*shape"]:
    """The sign of x where |x| > threshold, and 0 elsewhere. x should have unit variance.

    Gradients pass straight through where |x| < 2, with about the slope of the best line through the steps.
    """
    return jnp.copysign((jnp.abs(x) > threshold).astype(x.dtype), x)


@signed_spike.defjvp
def _signed_spike_jvp(threshold: float, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return signed_spike(primals[0], threshold), jnp.where(jnp.abs(primals[0]) < 2, 0.7 * tangents[0], 0)
