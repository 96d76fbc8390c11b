"""Exact cross-entropy that never holds all the logits."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Integer

from urchin.models import Head


def token_losses(
    head: Head, features: Float[Array, "tokens width"], targets: Integer[Array, " tokens"]
) -> Float[Array, " tokens"]:
    """-ln p(target) for each token, at full precision. Every reported loss and score comes from here."""
    count = len(features)
    if count <= head.rows_at_once:
        return -head.log_probability(features, targets)
    blocks = -(-count // head.rows_at_once)
    size = -(-count // blocks)
    padding = blocks * size - count
    features = jnp.pad(features, ((0, padding), (0, 0))).reshape(blocks, size, -1)
    targets = jnp.pad(targets, (0, padding)).reshape(blocks, size)
    return lax.map(jax.checkpoint(lambda block: -head.log_probability(*block)), (features, targets)).ravel()[:count]
