"""x_t = decay_t * x_{t-1} + drive_t for every t at once."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float


def affine_scan(
    decay: Float[Array, "#time n"], drive: Float[Array, "time n"], start: Float[Array, " n"]
) -> Float[Array, "time n"]:
    """Solve the recurrence from x_{-1} = start with `lax.associative_scan`."""
    decay = jnp.broadcast_to(decay, drive.shape)
    return lax.associative_scan(_then, (decay, drive.at[0].add(decay[0] * start)))[1]


def _then(early: tuple[Array, Array], late: tuple[Array, Array]) -> tuple[Array, Array]:
    """Two affine steps in a row are one affine step."""
    return early[0] * late[0], late[0] * early[1] + late[1]
