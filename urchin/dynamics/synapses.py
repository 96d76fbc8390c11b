"""Lateral synapses under Dale's law."""

from typing import TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from urchin.dynamics.past import Past, Variables
from urchin.kernels.matmul import Precision

Tree = TypeVar("Tree")


class Synapse(eqx.Module):
    """Weights from each neuron (rows) to each input (columns).

    Only magnitudes are trainable. Signs and the topology are Boolean, so no optimiser can touch them.
    Subclass it and override `rest` and `release` for synapses with a state of their own.
    """

    strength: Float[Array, "n inputs"]
    excitatory: Bool[Array, " n"]
    mask: Bool[Array, "n inputs"]
    delays: Float[Array, "n inputs"] | None = eqx.field(default=None, kw_only=True)
    """The tokens that each synapse adds to its region's delay, from 0 to `max_delay`. They are trainable."""
    max_delay: int = eqx.field(static=True, default=0, kw_only=True)
    precision: Precision = eqx.field(static=True, default="float32", kw_only=True)
    """Of the product that sums the weights' gradient. Currents are never rounded, since that would flip spikes."""

    def __check_init__(self) -> None:
        if self.max_delay < 0 or (self.delays is None) != (self.max_delay == 0):
            raise ValueError("Give a synapse both delays and a max_delay of at least 1, or neither.")

    @property
    def weights(self) -> Float[Array, "n inputs"]:
        """The signed, masked weights."""
        magnitude = jnp.where(self.mask, jnp.abs(self.strength), 0)
        return jnp.where(self.excitatory[:, None], magnitude, -magnitude)

    @property
    def weights_by_lag(self) -> Float[Array, "rows inputs"]:
        """The weights for spikes 0, 1, .. `max_delay` tokens late, one matrix below another.

        A delay between two whole tokens shares its weight between them in proportion, which gives it a gradient.
        """
        if self.delays is None:
            return self.weights
        within = jnp.clip(self.delays, 0, self.max_delay)
        delays = jnp.where(within == self.delays, self.delays, within)  # clip would halve the gradient at each end
        early, lag = jnp.minimum(jnp.floor(delays), self.max_delay - 1), jnp.arange(self.max_delay + 1)[:, None, None]
        shares = (lag == early) * (early + 1 - delays) + (lag == early + 1) * (delays - early)
        return (shares * self.weights).reshape(-1, delays.shape[1])

    def rest(self) -> Variables:
        """The state variables at a document's start."""
        return {}

    def release(self, past: Past, arriving: Float[Array, "*time n"]) -> Float[Array, "*time n"]:
        """How much each neuron's arriving spike counts. Dale's law needs it to be at least zero."""
        return arriving


def clamp_signs(tree: Tree) -> Tree:
    """Stop at zero each strength that an update took past it, as URCHIN does, and keep delays in their range.

    Dale's law holds without this: such a weight then bounces back with its old sign.
    """

    def clamp(node: object) -> object:
        if not isinstance(node, Synapse):
            return node
        clamped = eqx.tree_at(lambda synapse: synapse.strength, node, jnp.maximum(node.strength, 0))
        if node.delays is None:
            return clamped
        return eqx.tree_at(lambda synapse: synapse.delays, clamped, jnp.clip(node.delays, 0, node.max_delay))

    return jax.tree.map(clamp, tree, is_leaf=lambda node: isinstance(node, Synapse))
