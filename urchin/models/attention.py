"""Causal softmax attention over a sliding window, with rotary positions and a cache of constant size."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from urchin.dynamics import Mode
from urchin.kernels.matmul import Precision, product
from urchin.models.sublayers import Linear, Mask, scan_blocks


class Cache(NamedTuple):
    """The latest valid tokens, oldest first. Only the last `filled` rows belong to the document.

    Keys are stored unrotated, so positions are counted from the cache's first row and never grow.
    """

    keys: Array
    values: Array
    filled: Array


def rotate(x: Float[Array, "time heads size"], position: Int[Array, " time"]) -> Float[Array, "time heads size"]:
    """Turn element j of each head, paired with element j + size / 2, by position / 10000^(2j / size)."""
    first, second = jnp.split(x, 2, axis=-1)
    angle = position[:, None, None] * 10000 ** -jnp.linspace(0, 1, first.shape[-1], endpoint=False, dtype=x.dtype)
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


class Attention(eqx.Module):
    """Each token attends to the last `context` valid tokens of its document, itself included."""

    query: Linear
    key: Linear
    value: Linear
    out: Linear
    heads: int = eqx.field(static=True)
    context: int = eqx.field(static=True)

    def __init__(self, width: int, heads: int, context: int, precision: Precision, key: PRNGKeyArray) -> None:
        self.query, self.key, self.value, self.out = (
            Linear(width, width, precision, part) for part in jax.random.split(key, 4)
        )
        self.heads, self.context = heads, context

    def rest(self) -> Cache:
        """The empty cache."""
        weight = self.key.weight
        zeros = jnp.zeros((self.context, self.heads, len(weight) // self.heads), weight.dtype)
        return Cache(zeros, zeros, jnp.int32(0))

    def __call__(
        self, cache: Cache, x: Float[Array, "time width"], valid: Mask, reset: Mask, mode: Mode
    ) -> tuple[Cache, Float[Array, "time width"]]:
        """Attention has no recurrence to solve, so it is the same in every mode."""
        projected = tuple(matrix(x).reshape(len(x), self.heads, -1) for matrix in (self.query, self.key, self.value))
        cache, attended = scan_blocks(self._attend, cache, projected, valid, reset)
        return cache, self.out(attended.reshape(x.shape))

    def _attend(
        self, cache: Cache, queries: Array, keys: Array, values: Array, valid: Mask, reset: Mask
    ) -> tuple[Cache, Array]:
        context, precision = self.context, self.key.precision
        keys, values = jnp.concatenate([cache.keys, keys]), jnp.concatenate([cache.values, values])
        present = jnp.ones(len(keys), bool) if valid is None else jnp.pad(valid, (context, 0), constant_values=True)
        position = jnp.cumsum(present, dtype=jnp.int32) - present  # padding takes no place
        own = position[context:]
        document_start = jnp.broadcast_to(context - cache.filled, own.shape)
        if reset is not None:
            document_start = lax.cummax(jnp.where(reset, own, document_start))
        oldest = jnp.maximum(document_start, own - context + 1)
        causal = jnp.tri(len(own), len(keys), context, dtype=bool)
        seen = causal & present & (position >= oldest[:, None])

        scaled = rotate(queries, own) / queries.shape[-1] ** 0.5
        scores = product("thd,shd->hts", scaled, rotate(keys, position), precision)
        weights = jax.nn.softmax(jnp.where(seen, scores, jnp.finfo(scores.dtype).min))
        attended = product("hts,shd->thd", weights, values, precision)

        end = present.sum(dtype=jnp.int32)
        kept = slice(-context, None)
        if valid is not None:
            kept = jnp.flatnonzero(present & (position >= end - context), size=context)
        return Cache(keys[kept], values[kept], jnp.minimum(end - document_start[-1], context)), attended
