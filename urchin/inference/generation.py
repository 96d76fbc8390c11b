"""Sampling tokens, serially and in constant memory."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from urchin.errors import UrchinError
from urchin.inference.scoring import windows
from urchin.models import Head, LanguageModel
from urchin.models.heads import draw

BLOCK = 64
"""The most tokens that one compiled call draws."""


@dataclasses.dataclass(frozen=True)
class Sampling:
    """How the next token is chosen. The three apply in this order, and tokens tied at a cut are all kept.

    Args:
        temperature: Divides the logits. Zero always takes the likeliest token.
        top_k: Keep only this many of the likeliest tokens.
        top_p: Keep only the fewest likeliest tokens that hold this share of the probability.
    """

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise UrchinError(f"The temperature must be zero or more, not {self.temperature}.")
        if self.top_k is not None and self.top_k < 1:
            raise UrchinError(f"top-k must be at least 1, not {self.top_k}.")
        if not 0 < self.top_p <= 1:
            raise UrchinError(f"top-p must be above 0 and at most 1, not {self.top_p}.")

    def __call__(self, head: Head, features: Float[Array, " width"], uniform: Float[Array, " 2"]) -> Int[Array, ""]:
        if self == Sampling():
            return head.sample(features, uniform)
        logits = head(features)
        if self.temperature < 1e-30:  # float32 cannot divide by less
            return jnp.argmax(logits)
        logits = (logits - logits.max()) / self.temperature
        if self.top_k is not None and self.top_k < len(logits):
            logits = jnp.where(logits >= lax.top_k(logits, self.top_k)[0].min(), logits, -jnp.inf)
        if self.top_p < 1:
            mass = jnp.exp(logits)
            logits = jnp.where(mass >= _nucleus_edge(mass, self.top_p), logits, -jnp.inf)
        return draw(logits, uniform)


def generate(
    model: LanguageModel, prompt: Sequence[int], count: int, key: PRNGKeyArray, sampling: Sampling = Sampling()
) -> Iterator[Int[np.ndarray, " block"]]:
    """Yield `count` tokens that follow `prompt`, a block at a time. A larger count extends the same tokens."""
    if len(prompt) == 0:
        raise UrchinError("A prompt needs at least one token: start it with the tokenizer's separator.")
    state = _rest(model)
    for valid, tokens in windows(np.asarray(prompt[:-1], np.int32)):
        state = _read(model, state, tokens, valid)
    token = np.asarray(prompt[-1], np.int32)
    for start in range(0, count, BLOCK):
        size = min(BLOCK, count - start)
        state, token, key, block = _draw_block(model, state, token, key, np.asarray(size, np.int32), sampling)
        yield np.asarray(block)[:size]


@eqx.filter_jit
def _rest(model: LanguageModel) -> PyTree:
    return model.rest()


@eqx.filter_jit
def _read(model: LanguageModel, state: PyTree, tokens: Any, valid: Any) -> PyTree:
    return model(state, tokens, valid)[0]


@eqx.filter_jit
def _draw_block(
    model: LanguageModel, state: PyTree, token: Any, key: PRNGKeyArray, size: Any, sampling: Sampling
) -> tuple[PyTree, Array, PRNGKeyArray, Array]:
    key, draws = jax.random.split(key)
    uniform = jax.random.uniform(draws, (BLOCK, 2))

    def one(index: Array, loop: tuple[PyTree, Array, Array]) -> tuple[PyTree, Array, Array]:
        state, token, block = loop
        state, features, _ = model(state, token[None])
        token = sampling(model.head, features[0], uniform[index]).astype(jnp.int32)
        return state, token, block.at[index].set(token)

    state, token, block = lax.fori_loop(0, size, one, (state, token, jnp.zeros(BLOCK, jnp.int32)))
    return state, token, key, block


def _nucleus_edge(mass: Float[Array, " vocab"], share: float) -> Float[Array, ""]:
    """The largest value such that the tokens with at least that mass hold `share` of it all.

    Positive floats are ordered like their bits, so it is found a bit at a time, far faster than by sorting.
    """
    mass = mass.astype(jnp.float32)
    wanted = share * mass.sum()

    def try_bit(index: Array, bits: Array) -> Array:
        trial = bits | (1 << (30 - index)).astype(jnp.int32)
        held = jnp.where(mass >= lax.bitcast_convert_type(trial, jnp.float32), mass, 0).sum()
        return jnp.where((held >= wanted) & (held > 0), trial, bits)

    return lax.bitcast_convert_type(lax.fori_loop(0, 31, try_bit, jnp.int32(0)), jnp.float32)
