"""A recurrent region: neurons, the synapses between them, and what running it returns."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from urchin.dynamics.neurons import Neuron
from urchin.dynamics.past import Past, Variables
from urchin.dynamics.scans import where
from urchin.dynamics.synapses import Synapse
from urchin.kernels.lateral import add_lateral, transmit

Weights = Array | Callable[[Array], Array] | None
"""A region's lateral weights, or a mode's own way to `transmit` through them."""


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

    sweeps: Int[Array, "*batch"] = eqx.field(default_factory=lambda: jnp.int32(0))
    changed: Int[Array, "*batch"] = eqx.field(default_factory=lambda: jnp.int32(0))
    """Spikes that the last sweep flipped, plus voltages that are not finite. Zero certifies the serial result."""
    flips: Float[Array, "*batch sweeps"] | None = None
    """For a fixed count: the share of spikes that each sweep flipped. It has a surrogate gradient."""


class Trace(NamedTuple):
    """An `Activity` without its `settling`, for one token or for many."""

    spikes: Array
    voltage: Array
    variables: Variables
    outputs: dict[str, Array]

    @classmethod
    def of(cls, state: RegionState, spikes: Array, voltage: Array, named: dict[str, Array]) -> "Trace":
        """What `Region.respond` returned, with the variables of `state` told from the further outputs."""
        outputs = {name: value for name, value in named.items() if name not in state.variables}
        return cls(spikes, voltage, {name: named[name] for name in state.variables}, outputs)

    def unpadded(self, valid: Array | None) -> "Trace":
        """With zeros under padding, for all but the variables."""
        return where(valid, self, jax.tree.map(jnp.zeros_like, self))._replace(variables=self.variables)


class Activity(eqx.Module):
    """What a region did at each token. Under padding the variables hold their value, and all else is zero."""

    spikes: Float[Array, "*time n"]
    voltage: Float[Array, "*time n"]
    variables: Variables
    outputs: dict[str, Array]
    """Whatever else the neuron returned, by name."""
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
        """The spikes, the voltage, and the variables and further outputs by name, given a mode's view of the past.

        `weights` is `self.weights`, which a mode computes once, outside its loop.
        """
        current, variables = drive, {}
        if self.synapse is not None and weights is not None:
            past = Past(self.synapse.rest(), solve, lambda: spikes_ago(1))
            released = self.synapse.release(past, spikes_ago(self.delay))
            lateral = weights(released) if callable(weights) else transmit(released, weights)
            current, variables = add_lateral(drive, lateral), past.solved()
        past = Past(self.neuron.rest(), solve, lambda: spikes_ago(1))
        spikes, voltage, *outputs = self.neuron(past, current)
        return spikes, voltage, dict(*outputs) | variables | past.solved()
