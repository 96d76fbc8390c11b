"""Sampling tokens, serially and in constant memory."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from urchin.errors import UrchinError
from urchin.inference.events import EventDriven, at_rest, event_driven, kept_for, uses_events
from urchin.inference.padding import pad_to
from urchin.inference.rejection import ATTEMPTS, ClassSampler, RoundedSampler, example_features
from urchin.kernels.events import WIDE_VECTORS
from urchin.models import DenseHead, Head, LanguageModel, with_precision
from urchin.models.factored_head import FactoredHead
from urchin.models.heads import draw
from urchin.models.quantisation import dequantise

TOKENS_A_CALL = 256
"""The most tokens that one compiled call draws."""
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

    way: RoundedSampler | ClassSampler | EventDriven
    """An `EventDriven` is the head's own `sample` for the default sampling, and else its logits."""
    sampling: Sampling = eqx.field(static=True)

    def __init__(self, head: Head, sampling: Sampling, events: bool | None = None) -> None:
        self.sampling, features, shapes = sampling, example_features(head), eqx.filter_eval_shape(dequantise, head)
        temperature, top_k, top_p = dataclasses.astuple(sampling)
        top_k, large = top_k if top_k and top_k < shapes.vocab_size else None, shapes.weight.size >= SMALL_HEAD
        can_round = large and shapes.width < 4096 and uses_events(events)
        # Below a temperature of 0.5 rounding refuses too many tokens, and below 0.05 the groups' masses overflow.
        if type(head) is DenseHead and can_round and top_k is None and top_p == 1 and temperature >= 0.5:
            self.way = RoundedSampler(head, temperature)
        elif sampling == Sampling():
            self.way = event_driven(_sample, head, features, np.zeros(2, np.float32), events=events)
        elif large and type(head) is FactoredHead and not 0 < temperature < 0.05:
            # The likeliest token is the top one at any temperature, and a low one proposes it soonest.
            self.way = ClassSampler(head, temperature or 0.1, top_k if temperature else 1, top_p, events)
        else:
            self.way = event_driven(_logits, head, features, events=events)

    @property
    def randomness(self) -> tuple[int, ...]:
        """The shape of the uniform random numbers that one token takes."""
        return (2,) if isinstance(self.way, EventDriven) else (ATTEMPTS + 1, 3)

    def __call__(self, features: Float[Array, " width"], uniform: Float[Array, "*randomness"]) -> Int[Array, ""]:
        way, choose = self.way, self.sampling.choose
        if isinstance(way, EventDriven):
            return way(features, uniform) if self.sampling == Sampling() else choose(way(features), uniform)
        token, accepted = way(features, uniform[1:])
        exactly = partial(choose, uniform=uniform[0, :2])
        return lax.cond(accepted, lambda: token, lambda: way.among_all(features, exactly).astype(token.dtype))


def generate(
    model: LanguageModel,
    prompt: Sequence[int],
    count: int,
    key: PRNGKeyArray,
    sampling: Sampling = Sampling(),
    first_among: Sequence[int] = (),
    events: bool | None = None,
) -> Iterator[Int[np.ndarray, " block"]]:
    """Yield `count` tokens that follow `prompt`, a few at a time. A larger count extends the same tokens.

    Args:
        model: Its weights may be in 8 bits. They are prepared once, and kept while it lives.
        prompt: At least one token.
        count: How many to draw.
        key: Decides them.
        sampling: How each is chosen.
        first_among: The first is one of these: say, those that begin with the space at which a prompt's text ends.
        events: As for `event_driven`.
    """
    if len(prompt) == 0:
        raise UrchinError("A prompt needs at least one token: start it with the tokenizer's separator.")
    state, step, features = kept_for(model, _reader, events)
    sampler = kept_for(model, _sampler, sampling, events)
    # XLA's generator would take longer to compile, and to run, than a small model does.
    random = np.random.default_rng(np.asarray(jax.random.key_data(key)))

    def follow(tokens: np.ndarray) -> Iterator[np.ndarray]:
        nonlocal state, features
        for start in range(0, len(tokens), TOKENS_A_CALL):
            size = len(block := tokens[start : start + TOKENS_A_CALL])
            uniform = random.random((TOKENS_A_CALL, *sampler.randomness), np.float32)
            state, features, block = _draw(step, sampler, state, features, pad_to(block, TOKENS_A_CALL), size, uniform)
            yield np.asarray(block)[:size]

    list(follow(np.asarray(prompt, np.int32)))
    if first_among and count:
        first = _draw_among(model, features, np.asarray(first_among), random.random(2, np.float32), sampling)
        yield from follow(np.asarray(first, np.int32)[None])
        count -= 1
    yield from follow(np.broadcast_to(np.int32(-1), max(count, 0)))


def _reader(model: LanguageModel, events: bool | None) -> tuple[PyTree, EventDriven, np.ndarray]:
    """The state at rest, the step that reads a token, and features to stand before the first."""
    rest = at_rest(model)
    step = event_driven(_read, model, rest, np.int32(0), events=events)
    features = step.plan.result[1]
    return rest, step, np.zeros(features.shape, features.dtype)


def _read(model: LanguageModel, state: PyTree, token: Array) -> tuple[PyTree, Array]:
    # For one token, rounding the weights to bfloat16 costs more than it saves.
    state, features, _ = with_precision(model, "float32")(state, token[None])
    return state, features[0]


def _sampler(model: LanguageModel, sampling: Sampling, events: bool | None) -> Sampler:
    return Sampler((model if "head" in vars(model) else dequantise(model)).head, sampling, events)


def _sample(head: Head, features: Array, uniform: Array) -> Array:
    return head.sample(features, uniform)


def _logits(head: Head, features: Array) -> Array:
    return head(features)


@partial(jax.jit, compiler_options=WIDE_VECTORS)
def _draw(
    step: EventDriven, sampler: Sampler, state: PyTree, features: Any, given: Any, size: Any, uniform: Any
) -> tuple[PyTree, Array, Array]:
    """Read the first `size` tokens of `given`, with a drawn one wherever that has -1."""

    def one(index: Array, loop: tuple[PyTree, Array, Array]) -> tuple[PyTree, Array, Array]:
        state, features, block = loop
        token = lax.cond(block[index] < 0, lambda: jnp.int32(sampler(features, uniform[index])), lambda: block[index])
        return *step(state, token), block.at[index].set(token)

    return lax.fori_loop(0, size, one, (state, features, given))


@eqx.filter_jit
def _draw_among(model: LanguageModel, features: Any, allowed: Any, uniform: Any, sampling: Sampling) -> Array:
    logits = dequantise(model).head(features)
    return sampling.choose(jnp.full_like(logits, -jnp.inf).at[allowed].set(logits[allowed]), uniform)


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
