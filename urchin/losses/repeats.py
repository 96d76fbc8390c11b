"""Runs of one repeated token, which text hardly ever shows and a sampler can fall into for good.

A leaky neuron sums a repeated input, so each repeat can make the next one likelier. Training therefore also reads a
few made-up runs, in which the token that truly followed in the text must outscore another repeat.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Integer, PRNGKeyArray

from urchin.models import DenseHead, Head

RUN = 32
"""Tokens in a run."""
FREE = 3
"""Text does say a word a few times over, so this many go unpenalised."""
ROWS_OF_TEXT = 32
"""For each row of runs."""
REPEATED = 400.0
"""A token that the text has just repeated is this much likelier to be chosen: there loops begin."""


class Runs(NamedTuple):
    """Rows of runs, and for each place the token that should come next instead."""

    tokens: Integer[Array, "runs time"]
    targets: Integer[Array, "runs time"]


def draw_runs(
    tokens: Integer[Array, "rows time"],
    targets: Integer[Array, "rows time"],
    counts: Float[Array, " vocab"],
    key: PRNGKeyArray,
) -> Runs:
    """Runs of a batch's own tokens. Rare tokens are favoured, since each has its own weights to correct."""
    rows, time = tokens.shape
    chance = jnp.where(tokens == jnp.roll(tokens, 1, axis=1), REPEATED, 1) * (counts[tokens] + 1) ** -0.5
    chance = jnp.where(tokens == targets, 1e-12, chance).ravel()
    places = jax.random.choice(key, tokens.size, (-(-rows // ROWS_OF_TEXT), -(-time // RUN)), p=chance / chance.sum())
    places = jnp.repeat(places, RUN, axis=1)[:, :time]
    return Runs(tokens.ravel()[places], targets.ravel()[places])


def repeat_penalty(head: Head, features: Float[Array, "runs time width"], runs: Runs) -> Float[Array, ""]:
    """The mean of ln(1 + p(another repeat) / p(the true continuation)), past the first few tokens of each run."""
    score = head.logit_of if type(head) is DenseHead else head.log_probability
    again, onward = (score(features.reshape(-1, head.width), part.ravel()).reshape(part.shape) for part in runs)
    counted = (jnp.arange(again.shape[1]) % RUN >= FREE) & (runs.tokens != runs.targets)
    return jnp.where(counted, jax.nn.softplus(again - onward), 0).mean()
