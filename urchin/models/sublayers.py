"""What the stacked models share: the norm, the matrix, the token shift and the channel mix."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import msgspec
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from urchin.kernels.matmul import Precision, project

DropoutRate = Annotated[float, msgspec.Meta(ge=0, lt=1)]
Mask = Bool[Array, " time"] | None
Tree = TypeVar("Tree")

BLOCK = 128
"""Tokens that meet each other at once. Time and memory then grow linearly with the text."""


def dropout(x: Float[Array, "*shape"], rate: float, key: PRNGKeyArray | None) -> Float[Array, "*shape"]:
    """Dropout while there is a key."""
    return x if key is None or rate == 0 else eqx.nn.Dropout(rate)(x, key=key)


def standardise(x: Float[Array, "*time width"], floor: float = 1e-5) -> Float[Array, "*time width"]:
    """Zero mean and unit variance. `jax.nn.standardize` loses the variance of values that lie far from zero."""
    centred = x - x.mean(-1, keepdims=True)
    return centred * lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + floor)


class Linear(eqx.Module):
    """A matrix without a bias."""

    weight: Float[Array, "inputs outputs"]
    precision: Precision = eqx.field(static=True)

    def __init__(self, inputs: int, outputs: int, precision: Precision, key: PRNGKeyArray, scale: float = 0.01) -> None:
        self.weight, self.precision = scale * jax.random.normal(key, (inputs, outputs)), precision

    def __call__(self, x: Float[Array, "time inputs"]) -> Float[Array, "time outputs"]:
        return project(x, self.weight, self.precision)


def with_precision(model: Tree, precision: Precision) -> Tree:
    """The same weights, multiplied at `precision` by each part that has a static field of that name, as `Linear` has.

    Lateral currents, states and sums stay in float32.
    """

    def multiplies(part: object) -> bool:
        return isinstance(part, eqx.Module) and "precision" in vars(part)

    def change(part: Any) -> Any:
        if not multiplies(part):
            return part
        changed = jax.tree.map(change, part, is_leaf=lambda inner: inner is not part and multiplies(inner))
        object.__setattr__(changed, "precision", precision)  # on a copy: `eqx.tree_at` cannot reach a static field
        return changed

    return jax.tree.map(change, model, is_leaf=multiplies)


class Norm(eqx.Module):
    """LayerNorm of each token."""

    scale: Float[Array, " width"]
    bias: Float[Array, " width"]

    def __init__(self, width: int) -> None:
        self.scale, self.bias = jnp.ones(width), jnp.zeros(width)

    def __call__(self, x: Float[Array, "time width"]) -> Float[Array, "time width"]:
        return standardise(x) * self.scale + self.bias


def shift(
    last: Float[Array, " width"], x: Float[Array, "time width"], valid: Mask, reset: Mask
) -> tuple[Float[Array, " width"], Float[Array, "time width"]]:
    """The input to carry on, and for each token the previous valid input of its document, or zero."""
    history = jnp.concatenate([last[None], x])
    source = jnp.arange(len(history))
    if valid is not None:
        source = lax.cummax(jnp.where(jnp.append(True, valid), source, 0))
        history = history[source]
    if reset is not None:
        document_start = lax.cummax(jnp.where(jnp.append(reset, False), jnp.arange(len(history)) + 1, 0))
        history = jnp.where((source >= document_start)[:, None], history, 0)
    return history[-1], history[:-1]


def scan_blocks(
    step: Callable[..., tuple[PyTree, Array]], state: PyTree, arrays: tuple[Array, ...], valid: Mask, reset: Mask
) -> tuple[PyTree, Array]:
    """Carry `state` through `step(state, *arrays, valid, reset)`, a block of tokens at a time, and join its outputs."""
    time = len(arrays[0])
    if time <= BLOCK:
        return step(state, *arrays, valid, reset)
    if valid is None and time % BLOCK:
        valid = jnp.ones(time, bool)

    def split(x: Array) -> Array:
        return jnp.pad(x, [(0, -time % BLOCK)] + [(0, 0)] * (x.ndim - 1)).reshape(-1, BLOCK, *x.shape[1:])

    state, outputs = lax.scan(lambda now, block: step(now, *block), state, jax.tree.map(split, (*arrays, valid, reset)))
    return state, lax.collapse(outputs, 0, 2)[:time]


def blend(
    share: Float[Array, " width"], x: Float[Array, "time width"], previous: Float[Array, "time width"]
) -> Float[Array, "time width"]:
    """share * x_t + (1 - share) * x_{t-1}."""
    return previous + share * (x - previous)


def starting_shares(width: int, power: Float[Array, ""]) -> Float[Array, " width"]:
    """(i / width) ^ power: early channels look back, late ones at the token itself."""
    return (jnp.arange(width) / width) ** power


class ChannelMix(eqx.Module):
    """sigmoid(W_r blend_r) * W_down relu(W_up blend_k)^2."""

    share_key: Float[Array, " width"]
    share_gate: Float[Array, " width"]
    up: Linear
    down: Linear
    gate: Linear

    def __init__(self, width: int, layer: Array, depth: int, precision: Precision, key: PRNGKeyArray) -> None:
        keys = jax.random.split(key, 3)
        self.share_key = starting_shares(width, 1 - layer / depth)
        self.share_gate = starting_shares(width, 1 - layer / depth)
        self.up = Linear(width, 4 * width, precision, keys[0])
        self.down = Linear(4 * width, width, precision, keys[1])
        self.gate = Linear(width, width, precision, keys[2])

    def rest(self) -> Float[Array, " width"]:
        """The input before a document's first."""
        return jnp.zeros_like(self.share_key)

    def __call__(
        self, last: Float[Array, " width"], x: Float[Array, "time width"], valid: Mask, reset: Mask
    ) -> tuple[Float[Array, " width"], Float[Array, "time width"]]:
        last, previous = shift(last, x, valid, reset)
        hidden = jnp.square(jax.nn.relu(self.up(blend(self.share_key, x, previous))))
        return last, jax.nn.sigmoid(self.gate(blend(self.share_gate, x, previous))) * self.down(hidden)
