"""Zero mean and unit variance for each token, with a derivative that is quick on a CPU."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from urchin.kernels.matmul import einsum


def standardise(x: Float[Array, "*time width"], floor: float = 1e-5) -> Float[Array, "*time width"]:
    """Zero mean and unit variance. `jax.nn.standardize` loses the variance of values that lie far from zero."""
    return _standardise(x, floor)


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _standardise(x: Array, floor: float) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    return centred * lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + floor)


@_standardise.defjvp
def _standardise_jvp(floor: float, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # XLA hands a sum to a library together with the work before it, which that does slowly. So each is a product.
    (x,), (change,) = primals, tangents
    ones = jnp.ones((x.shape[-1], 1), x.dtype)

    def mean(x: Array) -> Array:
        return einsum("...i,io->...o", x, ones / len(ones))

    def spread_mean(x: Array) -> Array:
        return einsum("...o,io->...i", mean(x), ones)

    centred = x - mean(x)
    scale = lax.rsqrt(mean(jnp.square(centred)) + floor)
    result = centred * scale
    return result, (change - spread_mean(change) - result * spread_mean(result * change)) * scale
