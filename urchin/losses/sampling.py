"""Which tokens the sampled loss sets against the targets."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Integer, PRNGKeyArray, Real, UInt32

from urchin.models.word_classes import bigrams

FOLLOWERS = 8
"""How many are known for each token."""
BACKGROUND = 0.12
"""For each row of a draw, the mass that is shared out by frequency alone."""
_UNIT = 2**16
"""Squared shares are whole numbers of 1 / this, so that their sum is the same in any order, on any devices."""


class Rivals(NamedTuple):
    """Draws of distinct tokens, each with -ln P(it is drawn), so that their weighted sum estimates the whole.

    A draw may end in filler, whose weight is zero.
    """

    tokens: Int[Array, "draws rivals"]
    log_weight: Float[Array, "draws rivals"]


class RivalSampler:
    """Draws up to `size` distinct tokens for a set of rows, favouring those that the model may expect there.

    A token's chance has two parts, and is capped at one. One is in proportion to count^0.75, so frequent tokens are
    always in. The other is the root sum of squares of its shares among what follows the rows' tokens in `text`. It
    brings in a rare token where that is likely, such as the rest of a word. Any chances keep the sum unbiased.

    The chances lie end to end on a line, and one comb with a random offset picks from it (systematic sampling).
    """

    def __init__(
        self, counts: Real[np.ndarray, " vocab"], size: int, text: Integer[np.ndarray, " time"] | None = None
    ) -> None:
        mass = (counts + 1.0) ** 0.75
        self.size, self.background = min(size, len(counts)), (mass / mass.sum()).astype(np.float32)
        text = text if self.size < len(counts) else None  # every token is then drawn, and no bigram matters
        self.followers, self.squares = _followers(text, np.maximum(1 - self.size * self.background, 0))

    def __call__(self, key: PRNGKeyArray, read: Integer[Any, "draws rows"]) -> Rivals:
        """`read` has each row's latest token. The combs are evenly shifted, so draws share few rare tokens."""
        draws, vocab, spacing = len(read), len(self.background), 2**30 // self.size
        if self.size == vocab:
            return Rivals(jnp.tile(jnp.arange(vocab), (draws, 1)), jnp.zeros((draws, vocab)))
        followers, squares = jnp.asarray(self.followers)[read], jnp.asarray(self.squares)[read]
        summed = jnp.zeros((draws, vocab), jnp.uint32).at[jnp.arange(draws)[:, None, None], followers].add(squares)
        mass = jnp.sqrt(summed.astype(jnp.float32) / _UNIT) + BACKGROUND * read.shape[1] * self.background
        # Whole numbers, so that the chances are exactly those of the draw. The slack covers their rounding.
        chance = _capped(mass, self.size * (1 - 1e-4) - vocab / spacing)
        lengths = jnp.clip((chance * spacing).astype(jnp.int32), 1, spacing)
        offsets = jax.random.randint(key, (), 0, spacing) + spacing // draws * jnp.arange(draws)
        comb = offsets[:, None] % spacing + spacing * jnp.arange(self.size)
        tokens = jax.vmap(jnp.searchsorted)(jnp.cumsum(lengths, 1) - 1, comb)
        drawn = jnp.take_along_axis(lengths, tokens, 1, mode="fill", fill_value=0).astype(jnp.float32)
        return Rivals(jnp.minimum(tokens, vocab - 1), jnp.where(drawn > 0, jnp.log(spacing / drawn), -jnp.inf))


def _capped(mass: Float[Array, "draws vocab"], total: float) -> Float[Array, "draws vocab"]:
    """min(1, a multiple of `mass`). Newton's method brings its sum up to `total`, and never past it."""
    scale = total / mass.sum(1, keepdims=True)
    for _ in range(3):
        free = jnp.where(scale * mass < 1, mass, 0).sum(1, keepdims=True)
        scale += (total - jnp.minimum(scale * mass, 1).sum(1, keepdims=True)) / free
    return jnp.minimum(scale * mass, 1)


def _followers(
    text: Integer[np.ndarray, " time"] | None, unlikely: Float[np.ndarray, " vocab"]
) -> tuple[Int[np.ndarray, "vocab followers"], UInt32[np.ndarray, "vocab followers"]]:
    """For each token, its likeliest followers among those that are `unlikely` to be drawn, and their squared shares."""
    followers, squares = (np.zeros((len(unlikely), FOLLOWERS), kind) for kind in (np.int32, np.uint32))
    if text is not None:
        pairs = bigrams(text, len(unlikely))
        first = np.repeat(np.arange(len(unlikely)), np.diff(pairs.indptr))
        share = pairs.data / (pairs.sum(1)[first] + 3)  # a token that was seen once says little
        order = np.argsort(first - share * unlikely[pairs.indices], kind="stable")
        rank = np.arange(len(first)) - pairs.indptr[first]
        kept, places = order[rank < FOLLOWERS], (first[rank < FOLLOWERS], rank[rank < FOLLOWERS])
        followers[places], squares[places] = pairs.indices[kept], _UNIT * share[kept] ** 2
    return followers, squares
