"""A recurrent region: neurons, the synapses between them, and what running it returns."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from urchin.dynamics.neurons import Neuron
from urchin.dynamics.past import Past, Variables
from urchin.dynamics.synapses import Synapse

Weights = Array | Callable[[Array], Array] | None
"""A region's lateral weights, or a mode's own way to `transmit` through them."""


def transmit(released: Float[Array, "*time n"], weights: Float[Array, "n inputs"]) -> Float[Array, "*time inputs"]:
    """The lateral current, at full precision: a GPU's default TF32 rounding would flip spikes."""
    return jnp.matmul(released, weights, precision="highest")


def add_lateral(drive: Float[Array, "*time inputs"], lateral: Array) -> Float[Array, "*time inputs"]:
    """The whole current. Synapses with fewer columns than a neuron has inputs reach the first of those."""
    if unreached := drive.shape[-1] - lateral.shape[-1]:
        lateral = jnp.pad(lateral, [(0, 0)] * (lateral.ndim - 1) + [(0, unreached)])
    return drive + lateral


class RegionState(eqx.Module):
    """All that the next token needs."""

    variables: Variables
    spikes: Float[Array, "*batch delay n"]
    """The spikes still on their way, oldest first."""

    def cleared(self, rest: Variables) -> "RegionState":
        """The state with its variables at `rest` and no spike on its way."""
        return RegionState(rest, jnp.zeros_like(self.spikes))

    def advanced(self, variables: Variables, spikes: Float[Array, " n"]) -> "RegionState":
        """The state one token later: `spikes` set out and the oldest have arrived."""
        return RegionState(variables, jnp.concatenate([self.spikes[1:], spikes[None].astype(self.spikes.dtype)]))


class Settling(eqx.Module):
    """How the transmission loop ended. The serial mode has no loop and reports zeros."""

    sweeps: Int[Array, "*batch"]
    changed: Int[Array, "*batch"]
    """Spikes that the last sweep flipped, plus voltages that are not finite. Zero certifies the serial result."""
    flips: Float[Array, "*batch sweeps"] | None = None
    """For a fixed count: the share of spikes that each sweep flipped. It has a surrogate gradient."""


class Activity(eqx.Module):
    """What a region did at each token. Spikes and voltages are zero under padding; variables hold their value."""

    spikes: Float[Array, "*time n"]
    voltage: Float[Array, "*time n"]
    variables: Variables
    settling: Settling


class Region(eqx.Module):
    """Neurons that hear each other's spikes `delay` tokens later. Without a synapse they are independent."""

    neuron: Neuron
    synapse: Synapse | None = None
    delay: int = eqx.field(static=True, default=1)

    def __check_init__(self) -> None:
        if self.delay < 1:
            raise ValueError(f"The synaptic delay must be at least one token, not {self.delay}.")

    def rest(self) -> RegionState:
        """The state at a document's start."""
        variables = self.neuron.rest()
        if not variables:
            raise ValueError("A neuron needs at least one state variable: name it in rest().")
        template = jax.tree.leaves(variables)[0]
        of_synapse = {} if self.synapse is None else self.synapse.rest()
        if shared := sorted(variables.keys() & of_synapse.keys()):
            raise ValueError(f"The neuron and the synapse both have a variable {shared[0]!r}: rename one.")
        return RegionState(variables | of_synapse, jnp.zeros((self.delay, *template.shape), template.dtype))

    @property
    def weights(self) -> Float[Array, "n inputs"] | None:
        """The signed lateral weights, from row to column."""
        return None if self.synapse is None else self.synapse.weights

    def respond(
        self,
        solve: Callable[[str, Array, Array], Array],
        spikes_ago: Callable[[int], Array],
        weights: Weights,
        drive: Float[Array, "*time inputs"],
    ) -> tuple[Float[Array, "*time n"], Float[Array, "*time n"], Variables]:
        """The spikes, voltage and variables, given a mode's answers to the two questions about the past.

        `weights` is `self.weights`, which a mode computes once, outside its loop.
        """
        current, variables = drive, {}
        if self.synapse is not None and weights is not None:
            past = Past(self.synapse.rest(), solve, lambda: spikes_ago(1))
            released = self.synapse.release(past, spikes_ago(self.delay))
            lateral = weights(released) if callable(weights) else transmit(released, weights)
            current, variables = add_lateral(drive, lateral), past.solved()
        past = Past(self.neuron.rest(), solve, lambda: spikes_ago(1))
        spikes, voltage = self.neuron(past, current)
        return spikes, voltage, variables | past.solved()
