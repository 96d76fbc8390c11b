"""A memory of which tokens followed the latest few tokens, when those last occurred in this document.

Each n-gram has one of a fixed number of slots, by its hash. A slot keeps its last few entries, so the state has a
constant size, and a token reads and writes one slot for each length of n-gram.
"""

from functools import reduce
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Integer, PRNGKeyArray

from urchin.config import Count
from urchin.dynamics.scans import Mask, masked_scan
from urchin.kernels.loops import scan_tokens
from urchin.models.blocks import BlockConfig, BlocksConfig
from urchin.models.relays import heard
from urchin.models.stack import Block, BlockResult, Context
from urchin.models.sublayers import Linear

_MIX = 0x3779B1  # odd, so that multiplying by it loses nothing
_KEY, _TOKEN, _DOCUMENT = range(3)


class RecallState(NamedTuple):
    """The hashes of the latest n-grams, shortest first, and each slot's entries, newest first. Zero is none."""

    keys: Int[Array, " lengths"]
    entries: Int[Array, "lengths slots depth 2"]


def followers(
    state: RecallState, tokens: Integer[Array, " time"], valid: Mask, reset: Mask
) -> tuple[RecallState, Int[Array, "time lengths depth"]]:
    """At each token, what followed each n-gram that ends there, on its last occasions. -1 is nothing."""
    lengths, slots = state.entries.shape[:2]

    def extend(keys: Array, token: Array) -> tuple[Array, tuple[Array, Array]]:
        shorter = jnp.concatenate([jnp.ones(1, keys.dtype), keys[:-1]])
        after = jnp.where(shorter == 0, 0, (shorter * _MIX + token) * _MIX * 2 + 1)
        return after, (keys, after)

    def rows(keys: Array) -> Array:
        return jnp.arange(lengths) * slots + ((keys ^ (keys >> 13)) & 0x7FFFFFFF) % slots

    def visit(table: Array, token: tuple[Array, ...]) -> tuple[Array, Array]:
        entry, written, read = token
        older = table.at[written].get(mode="clip")[:, :-1]
        table = table.at[written].set(jnp.concatenate([entry[:, None], older], 1), mode="drop")
        return table, table.at[read].get(mode="promise_in_bounds")

    tokens = tokens.astype(jnp.int32)
    keys, (before, now) = masked_scan(extend, state.keys, jnp.zeros_like(state.keys), tokens, valid, reset)
    # Entries bear their document's number during the scan, which spares clearing the whole table at every token.
    document = jnp.zeros_like(tokens) if reset is None else jnp.cumsum(reset, dtype=jnp.int32)
    fields = jnp.broadcast_arrays(before, tokens[:, None], document[:, None])[: 2 if reset is None else 3]
    table = jnp.pad(lax.collapse(state.entries, 0, 2), ((0, 0), (0, 0), (0, len(fields) - 2)))
    writes = (before != 0) if valid is None else (before != 0) & valid[:, None]
    table, found = scan_tokens(
        visit, table, (jnp.stack(fields, -1), jnp.where(writes, rows(before), len(table)), rows(now))
    )
    matches = (found[..., _KEY] == now[..., None]) & (now[..., None] != 0)
    if reset is not None:
        matches &= found[..., _DOCUMENT] == document[:, None, None]
        table = jnp.where(table[..., _DOCUMENT:] == document[-1], table[..., :_DOCUMENT], 0)
    return RecallState(keys, table.reshape(state.entries.shape)), jnp.where(matches, found[..., _TOKEN], -1)


class Recall(Block):
    """The sum of the recalled tokens' embeddings, each with a gain, and a gate that the latest spikes set."""

    gain: Float[Array, "recalled width"]
    gate: Linear
    shape: tuple[int, int, int] = eqx.field(static=True)
    graded: bool = eqx.field(static=True)
    roles: ClassVar = {"gain": "vector", "gate": "vector"}

    def rest(self) -> RecallState:
        return RecallState(jnp.zeros(self.shape[0], jnp.int32), jnp.zeros((*self.shape, 2), jnp.int32))

    def __call__(self, state: RecallState, x: Float[Array, "time width"], context: Context) -> BlockResult:
        state, found = followers(state, context.tokens, context.valid, context.reset)
        found = lax.collapse(found, 1)
        rows = lax.stop_gradient(context.embed(jnp.maximum(found, 0)))
        gates = jnp.where(found >= 0, 2 * jax.nn.sigmoid(self.gate(heard(context, x.shape[1], self.graded))), 0)
        terms = [gates[:, n, None] * gain * rows[:, n] for n, gain in enumerate(self.gain)]
        return state, reduce(jnp.add, terms), ()


class RecallConfig(BlockConfig, frozen=True, tag="recall"):
    """Recalls what followed the same tokens earlier in the document. It comes after a region as wide as the stream.

    Args:
        longest: The longest n-gram that it looks up. It looks up each shorter one too.
        depth: How many occasions a slot keeps.
        slots: For each length of n-gram.
        graded: The gates read that region's voltages, and not its spikes.
    """

    longest: Count = 2
    depth: Count = 3
    slots: Count = 1024
    graded: bool = False

    def build(self, key: PRNGKeyArray, model: BlocksConfig, place: int) -> Recall:
        recalled, shape = self.longest * self.depth, (self.longest, self.slots, self.depth)
        return Recall(
            jnp.full((recalled, model.width), 0.5), Linear(model.width, recalled, key, 0.0), shape, self.graded
        )
