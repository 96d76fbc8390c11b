"""A recurrent region: neurons, the synapses between them, and what running it returns."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from urchin.dynamics.neurons import Neuron, count_neurons
from urchin.dynamics.past import Past, Solver, Variables
from urchin.dynamics.scans import where
from urchin.dynamics.synapses import Synapse
from urchin.errors import UrchinError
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
    """Spikes and `past.previous` values that the last sweep changed, and values that are not finite.

    Zero certifies the serial result.
    """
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

    def with_settling(self, settling: Settling) -> "Activity":
        """The whole record."""
        return Activity(self.spikes, self.voltage, self.variables, settling, self.outputs)

    def unpadded(self, valid: Array | None) -> "Trace":
        """With zeros under padding, for all but the variables."""
        return where(valid, self, jax.tree.map(jnp.zeros_like, self))._replace(variables=self.variables)


class Activity(eqx.Module):
    """What a region did at each token. Under padding the variables hold their value, and all else is zero."""

    spikes: Float[Array, "*time n"]
    voltage: Float[Array, "*time n"]
    variables: Variables
    settling: Settling
    outputs: dict[str, Array] = eqx.field(default_factory=dict)
    """Whatever else the neuron returned, by name."""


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
        variables, synapse = self.neuron.rest(), self.synapse
        if not variables:
            raise ValueError("A neuron needs at least one state variable: name it in rest().")
        of_synapse = {} if synapse is None else synapse.rest()
        if shared := sorted(variables.keys() & of_synapse.keys()):
            raise ValueError(f"The neuron and the synapse both have a variable {shared[0]!r}: rename one.")
        if whole := [name for name, value in (variables | of_synapse).items() if not eqx.is_inexact_array(value)]:
            raise ValueError(f"The state variable {whole[0]!r} must be a floating-point or complex array.")
        n, late = (count_neurons(self.neuron), 0) if synapse is None else (len(synapse.strength), synapse.max_delay)
        if late:
            of_synapse = {name: jnp.stack([value] * (late + 1)) for name, value in of_synapse.items()}
        real = jnp.finfo(jax.tree.leaves(variables)[0].dtype).dtype
        return RegionState(variables | of_synapse, jnp.zeros((self.delay + late, n), real))

    @property
    def weights(self) -> Float[Array, "n inputs"] | None:
        """The signed lateral weights, from row to column."""
        return None if self.synapse is None else self.synapse.weights

    @property
    def weights_by_lag(self) -> Float[Array, "rows inputs"] | None:
        """The matrix that a mode multiplies by. It is `weights`, unless each synapse has a delay of its own."""
        return self.synapse.weights_by_lag if self.synapse is not None and self.synapse.max_delay else self.weights

    def respond(
        self, solve: Solver, spikes_ago: Callable[[int], Array], weights: Weights, drive: Float[Array, "*time inputs"]
    ) -> tuple[Array, Array, dict[str, Array]]:
        """The spikes, the voltage, and the variables and further outputs by name, given a mode's view of the past.

        `weights` is `self.weights_by_lag`, which a mode computes once, outside its loop.
        """
        current, variables = drive, {}
        if self.synapse is not None and weights is not None:
            self._check_width(self.synapse, drive.shape[-1])
            released, variables = _release(self.synapse, solve, spikes_ago, self.delay)
            current = add_lateral(drive, weights(released) if callable(weights) else transmit(released, weights))
        past = Past(self.neuron.rest(), solve, lambda: spikes_ago(1))
        spikes, voltage, *further = self.neuron(past, current)
        outputs, variables = dict(*further), variables | past.solved()
        if any(jnp.iscomplexobj(x) for x in (spikes, voltage)):
            raise ValueError("A neuron's spikes and voltage must be real: return a complex variable's .real or .imag.")
        if shared := sorted(outputs.keys() & variables.keys()):
            raise ValueError(f"{shared[0]!r} is both a state variable and a further output: rename one.")
        return spikes, voltage, outputs | variables

    def _check_width(self, synapse: Synapse, width: int) -> None:
        (n, reached), each = synapse.strength.shape, self.neuron.inputs_per_neuron
        if width != reached and not (width == n * each and reached < width and reached % n == 0):
            raise UrchinError(
                f"The drive has {width} currents and the synapses reach {reached}, but {n} neurons whose "
                f"inputs_per_neuron is {each} take {n * each}."
            )


def _release(
    synapse: Synapse, solve: Solver, spikes_ago: Callable[[int], Array], delay: int
) -> tuple[Array, Variables]:
    """What arrives at each row of `weights_by_lag`, and the synapse's variables. Each lag has its own copy of those."""

    def arriving(ago: int) -> Array:
        lags = [spikes_ago(ago + late) for late in range(synapse.max_delay + 1)]
        return jnp.stack(lags, axis=-2) if synapse.max_delay else lags[0]

    past = Past(synapse.rest(), solve, lambda: arriving(1))
    released = synapse.release(past, arriving(delay))
    return lax.collapse(released, -2) if synapse.max_delay else released, past.solved()
