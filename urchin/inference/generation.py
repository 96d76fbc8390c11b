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
from urchin.inference.rejection import ATTEMPTS, ClassSampler, RoundedSampler
from urchin.inference.scoring import windows
from urchin.models import DenseHead, Head, LanguageModel, with_precision
from urchin.models.factored_head import FactoredHead
from urchin.models.heads import draw

TOKENS_A_CALL = 64
"""The most tokens that one compiled call draws."""
SHORT_PROMPT = 16
"""A prompt of up to this many tokens is read by the loop that draws, which saves compiling the model a second time."""
SMALL_HEAD = 2**19
"""A head with fewer weights stays in the processor's cache, and is read whole."""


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
        return self.choose(head(features), uniform)

    def choose(self, logits: Float[Array, " vocab"], uniform: Float[Array, " 2"]) -> Int[Array, ""]:
        """A token, from every token's logit."""
        if self.temperature < 1e-30:  # float32 cannot divide by less
            return jnp.argmax(logits)
        logits = (logits - logits.max()) / self.temperature
        contenders = logits
        if self.top_k is not None and self.top_k < len(logits):
            contenders = lax.top_k(logits, self.top_k)[0]
            logits = jnp.where(logits >= contenders.min(), logits, -jnp.inf)
        if self.top_p < 1:
            mass = jnp.exp(logits)
            edge = _nucleus_edge(jnp.exp(contenders), self.top_p * mass.sum())
            logits = jnp.where(mass >= edge, logits, -jnp.inf)
        return draw(logits, uniform)


class Sampler(eqx.Module):
    """`sampling` from `head`, by the quickest exact way for the two. Making one reads the whole head."""

    head: Head
    sampling: Sampling = eqx.field(static=True)
    shortcut: RoundedSampler | ClassSampler | None = None
    columns: Float[Array, "width vocab"] | None = None
    """A dense head's weights, laid out so that one token's logits take half the time."""

    def __init__(self, head: Head, sampling: Sampling) -> None:
        self.head, self.sampling = head, sampling
        temperature, top_k, top_p = dataclasses.astuple(sampling)
        top_k = top_k if top_k and top_k < head.vocab_size else None
        if head.weight.size < SMALL_HEAD:
            return
        if type(head) is DenseHead:
            if top_k is None and top_p == 1 and temperature >= 0.5:  # below that, rounding refuses too many
                self.shortcut = RoundedSampler(head, temperature)
            else:
                self.columns = head.weight.T
        elif type(head) is FactoredHead and sampling != Sampling() and not 0 < temperature < 0.05:  # else overflow
            # The likeliest token is the top one at any temperature, and a low one proposes it soonest.
            self.shortcut = ClassSampler(head, temperature or 0.1, top_k if temperature else 1, top_p)

    @property
    def randomness(self) -> tuple[int, ...]:
        """The shape of the uniform random numbers that one token takes."""
        return (2,) if self.shortcut is None else (ATTEMPTS + 1, 3)

    def __call__(self, features: Float[Array, " width"], uniform: Float[Array, "*randomness"]) -> Int[Array, ""]:
        if isinstance(self.shortcut, RoundedSampler):
            return self.shortcut(features, uniform)
        if self.shortcut is not None:
            token, accepted = self.shortcut(features, uniform[1:])
            return lax.cond(
                accepted, lambda: token, lambda: jnp.int32(self.sampling(self.head, features, uniform[0, :2]))
            )
        if self.columns is not None and isinstance(self.head, DenseHead):
            logits, bias = jnp.matmul(features, self.columns, precision="highest"), self.head.bias
            return self.sampling.choose(logits if bias is None else logits + bias, uniform)
        return self.sampling(self.head, features, uniform)


def generate(
    model: LanguageModel,
    prompt: Sequence[int],
    count: int,
    key: PRNGKeyArray,
    sampling: Sampling = Sampling(),
    first_among: Sequence[int] = (),
) -> Iterator[Int[np.ndarray, " block"]]:
    """Yield `count` tokens that follow `prompt`, a few at a time. A larger count extends the same tokens.

    With `first_among`, the first is one of those: say, those that begin with the space at which a prompt's text ends.
    """
    if len(prompt) == 0:
        raise UrchinError("A prompt needs at least one token: start it with the tokenizer's separator.")
    model = with_precision(model, "float32")  # for one token, rounding the weights costs more than it saves
    state, sampler = _prepare(model, sampling)
    if len(prompt) > SHORT_PROMPT:
        for valid, tokens in windows(np.asarray(prompt[:-1], np.int32)):
            state = _read(model, state, tokens, valid)
    elif len(prompt) > 1:
        given = np.pad(np.asarray(prompt[1:], np.int32), (0, TOKENS_A_CALL + 1 - len(prompt)))
        first, size = np.asarray(prompt[0], np.int32), np.asarray(len(prompt) - 1, np.int32)
        state = _draw_tokens(model, sampler, state, first, key, size, given)[0]
    token = np.asarray(prompt[-1], np.int32)
    if first_among and count:
        allowed = np.isin(np.arange(model.head.vocab_size), first_among)
        state, token, key = _draw_among(model, state, token, key, allowed, sampling)
        count -= 1
        yield np.asarray(token)[None]
    free = np.full(TOKENS_A_CALL, -1, np.int32)
    for start in range(0, count, TOKENS_A_CALL):
        size = np.asarray(min(TOKENS_A_CALL, count - start), np.int32)
        state, token, key, block = _draw_tokens(model, sampler, state, token, key, size, free)
        yield np.asarray(block)[:size]


@eqx.filter_jit
def _prepare(model: LanguageModel, sampling: Sampling) -> tuple[PyTree, Sampler]:
    return model.rest(), Sampler(model.head, sampling)


@eqx.filter_jit
def _read(model: LanguageModel, state: PyTree, tokens: Any, valid: Any) -> PyTree:
    return model(state, tokens, valid)[0]


@eqx.filter_jit
def _draw_among(
    model: LanguageModel, state: PyTree, token: Any, key: PRNGKeyArray, allowed: Any, sampling: Sampling
) -> tuple[PyTree, Array, PRNGKeyArray]:
    (state, features, _), (key, own) = model(state, token[None]), jax.random.split(key)
    logits = jnp.where(allowed, model.head(features[0]), -jnp.inf)
    return state, sampling.choose(logits, jax.random.uniform(own, (2,))).astype(jnp.int32), key


@eqx.filter_jit
def _draw_tokens(
    model: LanguageModel, sampler: Sampler, state: PyTree, token: Any, key: PRNGKeyArray, size: Any, given: Any
) -> tuple[PyTree, Array, PRNGKeyArray, Array]:
    """The `size` tokens that follow `token`: those of `given`, and a drawn one wherever that has -1."""
    key, draws = jax.random.split(key)
    uniform = jax.random.uniform(draws, (TOKENS_A_CALL, *sampler.randomness))

    def one(index: Array, loop: tuple[PyTree, Array, Array]) -> tuple[PyTree, Array, Array]:
        state, token, block = loop
        state, features, _ = model(state, token[None])
        token = jnp.where(block[index] < 0, sampler(features[0], uniform[index]).astype(jnp.int32), block[index])
        return state, token, block.at[index].set(token)

    state, token, block = lax.fori_loop(0, size, one, (state, token, given))
    return state, token, key, block


def _nucleus_edge(mass: Float[Array, " tokens"], wanted: Float[Array, ""]) -> Float[Array, ""]:
    """The largest value such that the tokens with at least that mass hold `wanted`, or else zero.

    Positive floats are ordered like their bits, so it is found a bit at a time, far faster than by sorting.
    """
    mass = mass.astype(jnp.float32)

    def try_bit(index: Array, bits: Array) -> Array:
        trial = bits | (1 << (30 - index)).astype(jnp.int32)
        held = jnp.where(mass >= lax.bitcast_convert_type(trial, jnp.float32), mass, 0).sum()
        return jnp.where((held >= wanted) & (held > 0), trial, bits)

    return lax.bitcast_convert_type(lax.fori_loop(0, 31, try_bit, jnp.int32(0)), jnp.float32)
