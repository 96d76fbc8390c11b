"""The class-based softmax: a group of tokens, then a token in it. Sampling reads about 2 sqrt(V) rows, not V."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Integer, PRNGKeyArray

from urchin.models.heads import DenseHead, Head, HeadConfig, pick

ROWS_IN_A_TILE = 32
NEVER = -1e9


class FactoredHead(Head):
    """p(token) = p(its group) p(token | its group). Both factors are softmaxes, so it is exactly normalised.

    Consecutive ids share a group, which for a BPE vocabulary bins the tokens by frequency.
    """

    weight: Float[Array, "vocab width"]
    bias: Float[Array, " vocab"]
    groups: DenseHead

    def __call__(self, features: Float[Array, "*time width"]) -> Float[Array, "*time vocab"]:
        weight, bias = self.by_group()
        within = jax.nn.log_softmax(jnp.einsum("...d,gkd->...gk", features, weight, precision="highest") + bias)
        joint = jax.nn.log_softmax(self.groups(features))[..., None] + within
        return joint.reshape(*features.shape[:-1], -1)[..., : self.vocab_size]

    def log_probability(
        self, features: Float[Array, "tokens width"], targets: Integer[Array, " tokens"]
    ) -> Float[Array, " tokens"]:
        # Rows are dealt into tiles that each hold one group's targets, so each tile is one small matrix product.
        weight, bias = self.by_group()
        count, groups = len(targets), len(bias)
        group, member = jnp.divmod(targets.astype(int), bias.shape[1])
        tiles_of = -(-jnp.bincount(group, length=groups) // ROWS_IN_A_TILE)
        rank = jnp.cumsum(jax.nn.one_hot(group, groups, dtype=int), 0)[jnp.arange(count), group] - 1
        tile, row = (jnp.cumsum(tiles_of) - tiles_of)[group] + rank // ROWS_IN_A_TILE, rank % ROWS_IN_A_TILE
        tiles = min(count, count // ROWS_IN_A_TILE + groups)
        owner = jnp.zeros(tiles, int).at[tile].set(group)
        dealt = jnp.zeros((tiles, ROWS_IN_A_TILE, self.width), features.dtype).at[tile, row].set(features)
        logits = jnp.einsum("trd,tkd->trk", dealt, weight[owner], precision="highest") + bias[owner][:, None]
        return self.groups.log_probability(features, group) + jax.nn.log_softmax(logits)[tile, row, member]

    def sample(self, features: Float[Array, " width"], uniform: Float[Array, " 2"]) -> Int[Array, ""]:
        weight, bias = self.by_group()
        group = pick(self.groups(features), uniform[0])
        return group * bias.shape[1] + pick(DenseHead(weight[group], bias[group])(features), uniform[1])

    def by_group(self) -> tuple[Array, Array]:
        """The weights and biases with a leading axis of groups. Filler has no chance."""
        return _grouped(self.weight, self.groups.vocab_size, 0), _grouped(self.bias, self.groups.vocab_size, NEVER)


class FactoredHeadConfig(HeadConfig, frozen=True, tag="factored"):
    """The class-based (two-level) softmax. It starts by predicting softmax(bias) from zero features."""

    def build(self, key: PRNGKeyArray, weight: Float[Array, "vocab width"], bias: Array | None) -> FactoredHead:
        bias, size = jnp.zeros(len(weight)) if bias is None else bias, math.isqrt(len(weight) - 1) + 1
        mass = jax.nn.logsumexp(_grouped(bias, -(-len(bias) // size), NEVER), axis=1)
        return FactoredHead(weight, bias, DenseHead(jnp.zeros((len(mass), weight.shape[1]), weight.dtype), mass))


def _grouped(rows: Array, groups: int, filler: float) -> Array:
    padding = [(0, -len(rows) % groups)] + [(0, 0)] * (rows.ndim - 1)
    return jnp.pad(rows, padding, constant_values=filler).reshape(groups, -1, *rows.shape[1:])
