"""Exact cross-entropy that never holds all the logits."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Integer

from urchin.models import Head


def token_losses(
    head: Head, features: Float[Array, "tokens width"], targets: Integer[Array, " tokens"]
) -> Float[Array, " tokens"]:
    """-ln p(target) for each token. Every reported loss and score comes from here."""

    def one(row: tuple[Array, Array]) -> Array:
        logits = head(row[0])
        return jax.nn.logsumexp(logits) - logits[row[1]]

    return lax.map(one, (features, jnp.asarray(targets)), batch_size=128)
