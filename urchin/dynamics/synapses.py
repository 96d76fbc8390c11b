"""Lateral synapses under Dale's law."""

from typing import TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from urchin.dynamics.past import Past, Variables

Tree = TypeVar("Tree")


class Synapse(eqx.Module):
    """Weights from each neuron (rows) to each input (columns).

    Only magnitudes are trainable. Signs and the topology are Boolean, so no optimiser can touch them.
    Subclass it and override `rest` and `release` for synapses with a state of their own.
    """

    strength: Float[Array, "n inputs"]
    excitatory: Bool[Array, " n"]
    mask: Bool[Array, "n inputs"]

    @property
    def weights(self) -> Float[Array, "n inputs"]:
        """The signed, masked weights."""
        magnitude = jnp.where(self.mask, jnp.abs(self.strength), 0)
        return jnp.where(self.excitatory[:, None], magnitude, -magnitude)

    def rest(self) -> Variables:
        """The state variables at a document's start."""
        return {}

    def release(self, past: Past, arriving: Float[Array, "*time n"]) -> Float[Array, "*time n"]:
        """How much each neuron's arriving spike counts. Dale's law needs it to be at least zero."""
        return arriving


def clamp_signs(tree: Tree) -> Tree:
    """Stop at zero each strength that an update took past it, as the paper does.

    Dale's law holds without this: such a weight then bounces back with its old sign.
    """

    def clamp(node: object) -> object:
        if not isinstance(node, Synapse):
            return node
        return eqx.tree_at(lambda synapse: synapse.strength, node, jnp.maximum(node.strength, 0))

    return jax.tree.map(clamp, tree, is_leaf=lambda node: isinstance(node, Synapse))
