"""Which tokens the sampled loss sets against the targets."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, Real


class Rivals(NamedTuple):
    """Draws of distinct tokens, each with -ln P(it is drawn), so that their weighted sum estimates the whole."""

    tokens: Int[Array, "draws rivals"]
    log_weight: Float[Array, "draws rivals"]


class RivalSampler(eqx.Module):
    """Draws `size` distinct tokens, each with a chance in proportion to count^0.75, capped at one.

    Frequent tokens are therefore always in. The chances lie end to end on a line and one comb with a random offset
    picks from it (systematic sampling), which has less variance than independent draws.
    """

    ends: Int[Array, " vocab"]
    log_weight: Float[Array, " vocab"]
    size: int = eqx.field(static=True)
    spacing: int = eqx.field(static=True)

    def __init__(self, counts: Real[np.ndarray, " vocab"], size: int) -> None:
        self.size = min(size, len(counts))
        self.spacing = 2**30 // self.size  # whole numbers, so that the chances are exactly those of the draw
        mass = (counts + 1.0) ** 0.75
        certain = np.zeros(len(mass), bool)
        chance = np.ones(len(mass))
        while not certain.all():
            chance = np.where(certain, 1, mass * (self.size - certain.sum()) / mass[~certain].sum())
            if chance.max() <= 1:
                break
            certain = chance >= 1
        ends = np.rint(np.cumsum(np.minimum(chance, 1)) * self.spacing).astype(np.int32)
        self.ends = jnp.asarray(ends)
        self.log_weight = jnp.asarray(np.log(self.spacing / np.maximum(np.diff(ends, prepend=0), 1)), jnp.float32)

    def __call__(self, key: PRNGKeyArray, draws: int = 1) -> Rivals:
        """Several draws have evenly shifted combs, so they share as few rare tokens as they can."""
        offsets = jax.random.randint(key, (), 0, self.spacing) + self.spacing // draws * jnp.arange(draws)
        comb = offsets[:, None] % self.spacing + self.spacing * jnp.arange(self.size)
        tokens = jnp.searchsorted(self.ends, comb, side="right")
        return Rivals(tokens, self.log_weight[tokens])
