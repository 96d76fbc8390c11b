"""From features to a distribution over the vocabulary."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Integer, PRNGKeyArray

from urchin.config import Config

VOCABULARY_BLOCK = 1024
"""Logits are made this many tokens wide at a time, so that they stay in the processor's cache."""


class Head(eqx.Module):
    """One row of `weight` for each token, which a tied model also embeds it with. A subclass needs only `__call__`."""

    weight: eqx.AbstractVar[Array]
    rows_at_once: ClassVar[int] = 1024
    """The most rows that `log_probability` is given, so that their logits fit in memory."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A parent's shortcuts would bypass the subclass's own logits.
        if "__call__" in vars(cls):
            for name in {"log_probability", "sample", "rows_at_once"} - vars(cls).keys():
                setattr(cls, name, vars(Head)[name])

    @property
    def vocab_size(self) -> int:
        """The number of tokens."""
        return self.weight.shape[0]

    @property
    def width(self) -> int:
        """The number of features."""
        return self.weight.shape[1]

    @abc.abstractmethod
    def __call__(self, features: Float[Array, "*time width"]) -> Float[Array, "*time vocab"]:
        """Every token's logit."""

    def embed(self, tokens: Integer[Array, "*time"]) -> Float[Array, "*time width"]:
        """What a tied model reads for these tokens."""
        return self.weight[tokens]

    def log_probability(
        self, features: Float[Array, "tokens width"], targets: Integer[Array, " tokens"]
    ) -> Float[Array, " tokens"]:
        """ln p(target) for each row."""
        return jnp.take_along_axis(jax.nn.log_softmax(self(features)), targets[:, None], axis=1)[:, 0]

    def sample(self, features: Float[Array, " width"], uniform: Float[Array, " 2"]) -> Int[Array, ""]:
        """One token of the model's own distribution, for two uniform random numbers."""
        return draw(self(features), uniform)


class HeadConfig(Config, frozen=True, tag=None):
    """A head's description. Subclass it with a `tag`, and write `build`."""

    def build(self, key: PRNGKeyArray, weight: Float[Array, "vocab width"], bias: Array | None) -> Head:
        """A new head, from the architecture's initial rows and its initial bias, if it has one."""
        raise NotImplementedError(f"{type(self).__name__} needs build(key, weight, bias).")


class DenseHead(Head):
    """logits = weight features + bias."""

    weight: Float[Array, "vocab width"]
    bias: Float[Array, " vocab"] | None = None

    def __call__(self, features: Float[Array, "*time width"]) -> Float[Array, "*time vocab"]:
        logits = jnp.einsum("...d,vd->...v", features, self.weight, precision="highest")
        return logits if self.bias is None else logits + self.bias

    def log_probability(
        self, features: Float[Array, "tokens width"], targets: Integer[Array, " tokens"]
    ) -> Float[Array, " tokens"]:
        def normaliser(block: DenseHead) -> Array:
            return jax.nn.logsumexp(block(features), axis=-1)

        whole = self.vocab_size - self.vocab_size % VOCABULARY_BLOCK
        parts = [normaliser(self.rows(slice(whole, None)))[None]] if whole < self.vocab_size else []
        if whole:
            blocks = jax.tree.map(lambda x: x[:whole].reshape(-1, VOCABULARY_BLOCK, *x.shape[1:]), self)
            parts.append(lax.map(normaliser, blocks))
        return self.logit_of(features, targets) - jax.nn.logsumexp(jnp.concatenate(parts), axis=0)

    def logit_of(
        self, features: Float[Array, "tokens width"], targets: Integer[Array, " tokens"]
    ) -> Float[Array, " tokens"]:
        """Each row's logit for its own target."""
        chosen = self.rows(targets)
        logits = (features * chosen.weight).sum(-1)
        return logits if chosen.bias is None else logits + chosen.bias

    def rows(self, tokens: Array | slice) -> "DenseHead":
        """The head of a part of the vocabulary."""
        return jax.tree.map(lambda x: x[tokens], self)


class DenseHeadConfig(HeadConfig, frozen=True, tag="dense"):
    """One softmax over the whole vocabulary."""

    def build(self, key: PRNGKeyArray, weight: Float[Array, "vocab width"], bias: Array | None) -> DenseHead:
        return DenseHead(weight, bias)


def draw(logits: Float[Array, " vocab"], uniform: Float[Array, " 2"]) -> Int[Array, ""]:
    """Sample softmax(logits) by inverting its distribution function: two random numbers, not one a token.

    A block of 128 is drawn first and then a token in it, so no running sum is long enough to lose rare tokens.
    """
    return distribution(logits)(uniform)


def distribution(logits: Float[Array, " vocab"]) -> Callable[[Float[Array, " 2"]], Int[Array, ""]]:
    """`draw` with its passes over the vocabulary done, to draw again and again."""
    mass = jnp.pad(jnp.exp(logits - logits.max()), (0, -len(logits) % 128)).reshape(-1, 128)
    totals = mass.sum(1)

    def token_for(uniform: Array) -> Array:
        block = invert(totals, uniform[0])
        return block * 128 + invert(mass[block], uniform[1])

    return token_for


def pick(logits: Float[Array, " n"], uniform: Float[Array, ""]) -> Int[Array, ""]:
    """`draw` among a few logits, for one random number."""
    return invert(jnp.exp(logits - logits.max()), uniform)


def invert(mass: Float[Array, " n"], uniform: Float[Array, ""]) -> Int[Array, ""]:
    """The index at which the running sum of `mass` passes the share `uniform` of its total. Never one without mass."""
    total = jnp.cumsum(mass)
    return jnp.argmax((total >= uniform * jnp.where(mass > 0, total, 0).max()) & (mass > 0))
