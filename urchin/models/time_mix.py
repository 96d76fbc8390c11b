"""RWKV-4's two mixes. For each channel, the time mix averages earlier values, weighted by e^key and fading.

    y_t = [sum_{j<t} e^{k_j - (t-1-j) decay} v_j + e^{bonus + k_t} v_t] / [the same sum without v]

A `Span` sums up a stretch of tokens, and `join` makes one span of two. Joining is associative, so the same rule serves
the scan over steps, the associative scan and the reading of y_t.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from urchin.dynamics.scans import shift
from urchin.models.stack import Block, BlockResult, Context
from urchin.models.sublayers import Linear

NOTHING = -1e38
"""The exponent of an empty sum. It is finite so that two of them can be subtracted."""


class Sums(NamedTuple):
    """The numerator e^exponent * values and the denominator e^exponent * weights, kept so that neither overflows."""

    exponent: Array
    values: Array
    weights: Array


class Span(NamedTuple):
    """A stretch of tokens: how many they are, and their own sums."""

    length: Array
    sums: Sums


def add(early: Sums, late: Sums, fade: Array | float) -> Sums:
    """e^-fade early + late."""
    faded = early.exponent - fade
    exponent = lax.stop_gradient(jnp.maximum(faded, late.exponent))  # any choice gives the same ratio
    old, new = jnp.exp(faded - exponent), jnp.exp(late.exponent - exponent)
    return Sums(exponent, old * early.values + new * late.values, old * early.weights + new * late.weights)


def empty_sums(like: Float[Array, " width"]) -> Sums:
    """The sums over no token."""
    return Sums(jnp.full_like(like, NOTHING), jnp.zeros_like(like), jnp.zeros_like(like))


def weighted_average(
    start: Sums,
    keys: Float[Array, "time width"],
    values: Float[Array, "time width"],
    decay: Float[Array, " width"],
    bonus: Float[Array, " width"],
    context: Context,
) -> tuple[Sums, Float[Array, "time width"]]:
    """The sums after the last token, and every y_t."""

    def join(early: Span, late: Span) -> Span:
        return Span(early.length + late.length, add(early.sums, late.sums, late.length * decay))

    def step(before: Sums, span: Span) -> tuple[Sums, Array]:
        read = add(before, span.sums._replace(exponent=bonus + span.sums.exponent), 0.0)
        return add(before, span.sums, span.length * decay), read.values / read.weights

    lean = jax.checkpoint(step, prevent_cse=False)  # recomputing is cheaper than storing a dozen arrays
    tokens = Span(jnp.ones(len(keys), keys.dtype), Sums(keys, values, jnp.ones_like(keys)))
    return context.mode.scan(lean, join, start, empty_sums(bonus), tokens, context.valid, context.reset)


def blend(
    share: Float[Array, " width"], x: Float[Array, "time width"], previous: Float[Array, "time width"]
) -> Float[Array, "time width"]:
    """share * x_t + (1 - share) * x_{t-1}."""
    return previous + share * (x - previous)


def initial_shares(width: int, power: Float[Array, ""]) -> Float[Array, " width"]:
    """(i / width) ^ power: early channels look back, late ones at the token itself."""
    return (jnp.arange(width) / width) ** power


class TimeMixState(NamedTuple):
    """The previous input and the running sums."""

    last: Array
    sums: Sums


class TimeMix(Block):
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

    def __init__(self, width: int, layer: Array, depth: int, key: PRNGKeyArray) -> None:
        height, power, channel = layer / max(1, depth - 1), 1 - layer / depth, jnp.arange(width)
        self.share_key = initial_shares(width, power)
        self.share_value = initial_shares(width, power) + 0.3 * height
        self.share_gate = initial_shares(width, power / 2)
        self.log_decay = -5 + 8 * (channel / max(1, width - 1)) ** (0.7 + 1.3 * height)
        self.bonus = math.log(0.3) + 0.5 * ((channel + 1) % 3 - 1).astype(float)
        self.key, self.value, self.gate, self.out = (Linear(width, width, k, 0.01) for k in jax.random.split(key, 4))

    def rest(self) -> TimeMixState:
        return TimeMixState(jnp.zeros_like(self.bonus)[None], empty_sums(self.bonus))

    def __call__(self, state: TimeMixState, x: Float[Array, "time width"], context: Context) -> BlockResult:
        last, previous = shift(state.last, x, context.valid, context.reset)
        keys = self.key(blend(self.share_key, x, previous))
        values = self.value(blend(self.share_value, x, previous))
        gate = jax.nn.sigmoid(self.gate(blend(self.share_gate, x, previous)))
        sums, average = weighted_average(state.sums, keys, values, jnp.exp(self.log_decay), self.bonus, context)
        return TimeMixState(last, sums), self.out(gate * average), ()


class ChannelMix(Block):
    """sigmoid(W_r blend_r) * W_down relu(W_up blend_k)^2. Its state is the previous input."""

    share_key: Float[Array, " width"]
    share_gate: Float[Array, " width"]
    up: Linear
    down: Linear
    gate: Linear

    def __init__(self, width: int, layer: Array, depth: int, key: PRNGKeyArray) -> None:
        keys = jax.random.split(key, 3)
        self.share_key = initial_shares(width, 1 - layer / depth)
        self.share_gate = initial_shares(width, 1 - layer / depth)
        self.up = Linear(width, 4 * width, keys[0], 0.01)
        self.down = Linear(4 * width, width, keys[1], 0.01)
        self.gate = Linear(width, width, keys[2], 0.01)

    def rest(self) -> Float[Array, "1 width"]:
        return jnp.zeros_like(self.share_key)[None]

    def __call__(self, state: Float[Array, "1 width"], x: Float[Array, "time width"], context: Context) -> BlockResult:
        last, previous = shift(state, x, context.valid, context.reset)
        hidden = jnp.square(jax.nn.relu(self.up(blend(self.share_key, x, previous))))
        return last, jax.nn.sigmoid(self.gate(blend(self.share_gate, x, previous))) * self.down(hidden), ()
