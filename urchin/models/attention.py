"""Causal softmax attention over a sliding window, with rotary positions and a cache of constant size."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from urchin.dynamics.scans import Mask, positions, scan_chunks
from urchin.kernels.matmul import einsum
from urchin.models.stack import Block, BlockResult, Context
from urchin.models.sublayers import CHUNK, Linear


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


class Attention(Block):
    """Each token attends to the last `context` valid tokens of its document, itself included."""

    query: Linear
    key: Linear
    value: Linear
    out: Linear
    heads: int = eqx.field(static=True)
    context: int = eqx.field(static=True)

    def __init__(self, width: int, heads: int, context: int, key: PRNGKeyArray) -> None:
        self.query, self.key, self.value, self.out = (Linear(width, width, k, 0.01) for k in jax.random.split(key, 4))
        self.heads, self.context = heads, context

    @property
    def weightless_multiplications(self) -> int:
        """For each token, in all the layers that are stacked here: the scores, and the sum of the values."""
        return 2 * self.context * self.key.weight.size // self.key.weight.shape[-1]

    def rest(self) -> Cache:
        """The empty cache."""
        weight = self.key.weight
        zeros = jnp.zeros((self.context, self.heads, len(weight) // self.heads), weight.dtype)
        return Cache(zeros, zeros, jnp.int32(0))

    def __call__(self, state: Cache, x: Float[Array, "time width"], context: Context) -> BlockResult:
        """Attention has no recurrence to solve, so it is the same in every mode."""
        projected = tuple(matrix(x).reshape(len(x), self.heads, -1) for matrix in (self.query, self.key, self.value))
        cache, attended = scan_chunks(self._attend, CHUNK, state, projected, context.valid, context.reset)
        return cache, self.out(attended.reshape(x.shape)), ()

    def _attend(self, cache: Cache, projected: tuple[Array, ...], valid: Mask, reset: Mask) -> tuple[Cache, Array]:
        (queries, keys, values), context, precision = projected, self.context, self.key.precision
        keys, values = jnp.concatenate([cache.keys, keys]), jnp.concatenate([cache.values, values])
        present = jnp.ones(len(keys), bool) if valid is None else jnp.pad(valid, (context, 0), constant_values=True)
        before, start = positions(len(queries), valid, reset)
        own, end, document_start = (
            context + before[:-1],
            context + before[-1],
            context + jnp.maximum(start, -cache.filled),
        )
        position, oldest = jnp.append(jnp.arange(context), own), jnp.maximum(document_start[:-1], own - context + 1)
        causal = jnp.tri(len(own), len(keys), context, dtype=bool)
        seen = causal & present & (position >= oldest[:, None])

        scaled = rotate(queries, own) / queries.shape[-1] ** 0.5
        scores = einsum("thd,shd->hts", scaled, rotate(keys, position), precision)
        weights = jax.nn.softmax(jnp.where(seen, scores, jnp.finfo(scores.dtype).min))
        attended = einsum("hts,shd->thd", weights, values, precision)

        kept = slice(-context, None)
        if valid is not None:
            kept = jnp.flatnonzero(present & (position >= end - context), size=context)
        return Cache(
            keys[kept], values[kept], jnp.minimum(end - document_start[-1], context).astype(jnp.int32)
        ), attended
