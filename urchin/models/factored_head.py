"""The class-based softmax: a group of tokens, then a token in it. Sampling reads about 2 sqrt(V) rows, not V."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Integer, PRNGKeyArray

from urchin.kernels.matmul import Precision
from urchin.kernels.routed import routed
from urchin.models.heads import DenseHead, Head, HeadConfig, pick
from urchin.models.word_classes import Usage, class_count

NEVER = -1e9


class FactoredHead(Head):
    """p(token) = p(its group) p(token | its group). Both factors are softmaxes, so it is exactly normalised.

    Consecutive ids share a group, which for a BPE vocabulary bins the tokens by frequency. Learned classes have an
    `order` instead, in which they are consecutive, and `places` is its inverse.
    """

    weight: Float[Array, "vocab width"]
    bias: Float[Array, " vocab"]
    groups: DenseHead
    order: Int[Array, " vocab"] | None = None
    places: Int[Array, " vocab"] | None = None
    precision: Precision = eqx.field(static=True, default="float32")
    rows_at_once = 2**14

    def __call__(self, features: Float[Array, "*time width"]) -> Float[Array, "*time vocab"]:
        weight, bias = self.by_group()
        within = jax.nn.log_softmax(jnp.einsum("...d,gkd->...gk", features, weight, precision="highest") + bias)
        joint = (jax.nn.log_softmax(self.groups(features))[..., None] + within).reshape(*features.shape[:-1], -1)
        return joint[..., : self.vocab_size] if self.places is None else joint[..., self.places]

    def log_probability(
        self, features: Float[Array, "tokens width"], targets: Integer[Array, " tokens"]
    ) -> Float[Array, " tokens"]:
        group, member = self.locate(targets)
        logits = self.within(features, group)
        within = jnp.take_along_axis(logits, member[:, None], 1)[:, 0] - jax.nn.logsumexp(logits, 1)
        return self.groups.log_probability(features, group) + within

    def sample(self, features: Float[Array, " width"], uniform: Float[Array, " 2"]) -> Int[Array, ""]:
        group = pick(self.groups(features), uniform[0])
        return self.token_at(group, pick(self.within(features, group), uniform[1]))

    def within(self, features: Float[Array, "*rows width"], group: Int[Array, "*rows"]) -> Float[Array, "*rows size"]:
        """The logits of each row's group."""
        weight, bias = self.by_group()
        return routed(features, weight, group, self.precision, turned=True) + bias[group]

    def embed(self, tokens: Integer[Array, "*time"]) -> Float[Array, "*time width"]:
        """A learned class's row is added, so that a rare token starts from what its class has learned."""
        own = self.weight[tokens]
        return own if self.order is None else own + self.groups.weight[self.locate(tokens)[0]]

    def locate(self, tokens: Integer[Array, "*time"]) -> tuple[Int[Array, "*time"], Int[Array, "*time"]]:
        """Each token's group, and its place in that."""
        return jnp.divmod(tokens.astype(int) if self.places is None else self.places[tokens], self._size)

    def token_at(self, group: Int[Array, ""], member: Int[Array, ""]) -> Int[Array, ""]:
        """The inverse of `locate`."""
        place = group * self._size + member
        return place if self.order is None else self.order[place].astype(place.dtype)

    def by_group(self) -> tuple[Array, Array]:
        """The weights and biases with a leading axis of groups. Filler has no chance."""
        weight, bias = (x if self.order is None else _permuted(x, self.order) for x in (self.weight, self.bias))
        return _grouped(weight, self.groups.vocab_size, 0), _grouped(bias, self.groups.vocab_size, NEVER)

    def fitted_to(self, usage: Usage) -> "FactoredHead":
        """A new head with the training text's classes, if it learns them."""
        if self.order is None:
            return self
        order, places = (jnp.asarray(x, jnp.int32) for x in (usage.order, usage.places))
        return dataclasses.replace(self, order=order, places=places)._with_group_bias()

    @property
    def _size(self) -> int:
        return -(-self.vocab_size // self.groups.vocab_size)

    def _with_group_bias(self) -> "FactoredHead":
        return dataclasses.replace(self, groups=DenseHead(self.groups.weight, jax.nn.logsumexp(self.by_group()[1], 1)))


class FactoredHeadConfig(HeadConfig, frozen=True, tag="factored"):
    """The class-based (two-level) softmax. It starts by predicting softmax(bias) from zero features."""

    def build(self, key: PRNGKeyArray, weight: Float[Array, "vocab width"], bias: Array | None) -> FactoredHead:
        groups = DenseHead(jnp.zeros((class_count(len(weight)), weight.shape[1]), weight.dtype))
        return FactoredHead(weight, jnp.zeros(len(weight)) if bias is None else bias, groups)._with_group_bias()


class ClassesHeadConfig(FactoredHeadConfig, frozen=True, tag="classes"):
    """The class-based softmax, with classes that training first finds in its text. It predicts better."""

    def build(self, key: PRNGKeyArray, weight: Float[Array, "vocab width"], bias: Array | None) -> FactoredHead:
        head, ids = super().build(key, weight, bias), jnp.arange(len(weight), dtype=jnp.int32)
        rows = weight.std() * jax.random.normal(key, head.groups.weight.shape, weight.dtype)
        return FactoredHead(weight, head.bias, DenseHead(rows, head.groups.bias), ids, ids + 0)


def _permuted(rows: Array, order: Array) -> Array:
    return rows.at[order].get(mode="promise_in_bounds", unique_indices=True)


def _grouped(rows: Array, groups: int, filler: float) -> Array:
    if missing := -len(rows) % groups:
        rows = jnp.pad(rows, [(0, missing)] + [(0, 0)] * (rows.ndim - 1), constant_values=filler)
    return rows.reshape(groups, -1, *rows.shape[1:])
