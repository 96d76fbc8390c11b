"""RWKV-4's time mix: for each channel, an average of earlier values, weighted by e^key and fading with distance.

    y_t = [sum_{j<t} e^{k_j - (t-1-j) decay} v_j + e^{bonus + k_t} v_t] / [the same sum without v]

A `Span` sums up a stretch of tokens, and `join` makes one span of two. Joining is associative, so the same rule serves
the scan over steps, the associative scan and the reading of y_t.
"""

import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from urchin.dynamics import Mode, Serial
from urchin.dynamics.loops import scan_tokens
from urchin.kernels.matmul import Precision
from urchin.models.sublayers import Linear, Mask, blend, shift, starting_shares

NOTHING = -1e38
"""The exponent of an empty sum. It is finite so that two of them can be subtracted."""


class Sums(NamedTuple):
    """The numerator e^exponent * values and the denominator e^exponent * weights, kept so that neither overflows."""

    exponent: Array
    values: Array
    weights: Array


class Span(NamedTuple):
    """A stretch of tokens: how far it fades what came before (infinitely, across a reset), and its own sums."""

    fade: Array
    sums: Sums


def extend(early: Sums, late: Span) -> Sums:
    """The sums once `late` has followed `early`."""
    faded, own = early.exponent - late.fade, late.sums
    exponent = lax.stop_gradient(jnp.maximum(faded, own.exponent))  # any choice gives the same ratio
    old, new = jnp.exp(faded - exponent), jnp.exp(own.exponent - exponent)
    return Sums(exponent, old * early.values + new * own.values, old * early.weights + new * own.weights)


def join(early: Span, late: Span) -> Span:
    """Two spans in a row are one span."""
    return Span(early.fade + late.fade, extend(early.sums, late))


def weighted_average(
    start: Sums,
    keys: Float[Array, "time width"],
    values: Float[Array, "time width"],
    decay: Float[Array, " width"],
    bonus: Float[Array, " width"],
    valid: Mask,
    reset: Mask,
    mode: Mode,
) -> tuple[Sums, Float[Array, "time width"]]:
    """The sums after the last token, and every y_t."""

    def spans(key: Array, value: Array, valid: Array | None, reset: Array | None) -> tuple[Span, Span]:
        """A token as it reads itself, and as later tokens see it. Padding is the empty span."""
        forget = jnp.zeros_like(key) if reset is None else jnp.where(reset, jnp.inf, jnp.zeros_like(key))
        present = True if valid is None else valid
        one = jnp.ones_like(key)
        kept = Sums(jnp.where(present, key, NOTHING), jnp.where(present, value, 0), jnp.where(present, one, 0))
        return Span(forget, Sums(bonus + key, value, one)), Span(forget + jnp.where(present, decay, 0), kept)

    def read(before: Sums, token: Span) -> Array:
        sums = extend(before, token)
        return sums.values / sums.weights

    def step(before: Sums, token: tuple[Array, Array, Array | None, Array | None]) -> tuple[Sums, Array]:
        now, later = spans(*token)
        return extend(before, later), read(before, now)

    if isinstance(mode, Serial):
        # Recomputing a step is cheaper than storing its dozen intermediate arrays.
        return scan_tokens(jax.checkpoint(step, prevent_cse=False), start, (keys, values, valid, reset))
    now, later = jax.vmap(spans)(keys, values, valid, reset)
    after = extend(start, lax.associative_scan(join, later))
    before = jax.tree.map(lambda first, rest: jnp.concatenate([first[None], rest[:-1]]), start, after)
    return jax.tree.map(lambda x: x[-1], after), read(before, now)


class TimeMixState(NamedTuple):
    """The previous input and the running sums."""

    last: Array
    sums: Sums


class TimeMix(eqx.Module):
    """W_o (sigmoid(W_r blend_r) * y), with y the weighted average of W_v blend_v under the keys W_k blend_k."""

    share_key: Float[Array, " width"]
    share_value: Float[Array, " width"]
    share_gate: Float[Array, " width"]
    log_decay: Float[Array, " width"]
    bonus: Float[Array, " width"]
    key: Linear
    value: Linear
    gate: Linear
    out: Linear

    def __init__(self, width: int, layer: Array, depth: int, precision: Precision, key: PRNGKeyArray) -> None:
        height, power, channel = layer / max(1, depth - 1), 1 - layer / depth, jnp.arange(width)
        self.share_key = starting_shares(width, power)
        self.share_value = starting_shares(width, power) + 0.3 * height
        self.share_gate = starting_shares(width, power / 2)
        self.log_decay = -5 + 8 * (channel / max(1, width - 1)) ** (0.7 + 1.3 * height)
        self.bonus = math.log(0.3) + 0.5 * ((channel + 1) % 3 - 1).astype(float)
        self.key, self.value, self.gate, self.out = (
            Linear(width, width, precision, part) for part in jax.random.split(key, 4)
        )

    def rest(self) -> TimeMixState:
        """The state at a document's start."""
        zeros = jnp.zeros_like(self.bonus)
        return TimeMixState(zeros, Sums(zeros + NOTHING, zeros, zeros))

    def __call__(
        self, state: TimeMixState, x: Float[Array, "time width"], valid: Mask, reset: Mask, mode: Mode
    ) -> tuple[TimeMixState, Float[Array, "time width"]]:
        last, previous = shift(state.last, x, valid, reset)
        keys = self.key(blend(self.share_key, x, previous))
        values = self.value(blend(self.share_value, x, previous))
        gate = jax.nn.sigmoid(self.gate(blend(self.share_gate, x, previous)))
        decay = jnp.exp(self.log_decay)
        sums, average = weighted_average(state.sums, keys, values, decay, self.bonus, valid, reset, mode)
        return TimeMixState(last, sums), self.out(gate * average)
