"""Neuron equations. Each is written once, for one token or a whole timeline alike."""

import abc
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from urchin.dynamics.past import Past, Solver, Variables
from urchin.dynamics.surrogates import Surrogate, fast_sigmoid, spike
from urchin.kernels.softplus import softplus, softplus_of_spike

MAX_LEAK = 0.99
PULSE_TOKENS = 16
"""How long the default `sensitivity` follows a pulse."""

Response = tuple[Array, Array] | tuple[Array, Array, dict[str, Array]]
"""Spikes and voltage, each with one entry a neuron, and any further outputs by name."""


class Neuron(eqx.Module):
    """A population of neurons. Subclass it, and both modes and the property suite follow."""

    inputs_per_neuron: ClassVar[int] = 1
    """How many currents each neuron reads. They come one after another: every neuron's first, then its second."""

    @abc.abstractmethod
    def rest(self) -> Variables:
        """The state variables at a document's start, real or complex. Most have one entry a neuron."""

    @abc.abstractmethod
    def __call__(self, past: Past, current: Float[Array, "*time inputs"]) -> Response:
        """`spikes, voltage`, or `spikes, voltage, {"name": output}`. Tokens may meet only through `past`."""

    def sensitivity(self, voltage: Float[Array, "samples n"]) -> Float[Array, " inputs"]:
        """About how many spikes a unit pulse on each input flips. The branching penalty asks for it.

        By default it is the voltage's summed response to a pulse at rest, times the density of normally distributed
        voltages one standard deviation above their mean: there the top sixth of tokens begins.
        """
        silence = jnp.zeros(voltage.shape[1], voltage.dtype)
        drive = jnp.zeros((PULSE_TOKENS, self.inputs_per_neuron, len(silence)), voltage.dtype)

        def step(before: Variables, currents: Array) -> tuple[Variables, Array]:
            past = Past(before, Solver.one_token(before), lambda: silence)
            voltage = self(past, currents.ravel())[1]
            return past.solved(), voltage

        def response(current: Array) -> Array:
            pulse = drive.at[0, current].set(1)
            return jnp.abs(jax.jvp(lambda drive: lax.scan(step, self.rest(), drive)[1], (drive,), (pulse,))[1])

        responses = lax.stop_gradient(jax.vmap(response)(jnp.arange(self.inputs_per_neuron)))
        spread = voltage.std(0) + 0.1 * responses.max(1) + 1e-6  # a steady voltage still has a finite density
        return (jax.scipy.stats.norm.pdf(1.0) * responses.sum(1) / spread).ravel()


class WrappedNeuron(Neuron):
    """Any neuron with something added. Unless a subclass says otherwise, it has that one's inputs and state."""

    inner: Neuron

    @property
    def inputs_per_neuron(self) -> int:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.inner.inputs_per_neuron

    def rest(self) -> Variables:
        return self.inner.rest()

    def sensitivity(self, voltage: Float[Array, "samples n"]) -> Float[Array, " inputs"]:
        return self.inner.sensitivity(voltage)


def count_neurons(neuron: Neuron) -> int:
    """The length of the population's vectors of state. If it has only matrices, of the axis that its spikes follow."""
    rest = neuron.rest()
    vectors = {len(value) for value in rest.values() if value.ndim == 1}
    lengths = vectors or {length for value in rest.values() for length in value.shape}

    def fits(n: int) -> bool:
        past = Past(rest, Solver.one_token(rest), lambda: jnp.zeros(n))
        try:
            return jax.eval_shape(lambda: neuron(past, jnp.zeros(n * neuron.inputs_per_neuron))[0]).shape == (n,)
        except (TypeError, ValueError):
            return False

    found = list(lengths if len(lengths) == 1 else filter(fits, lengths))
    if len(found) != 1:
        raise ValueError(f"{type(neuron).__name__}.rest() needs a state variable with one entry a neuron.")
    return found[0]


class LIF(Neuron):
    """URCHIN's leaky integrate-and-fire neuron, with sp(x) = ln(1 + e^x) and a = 0.99 sigmoid(tau).

    exc_t = a_exc exc_{t-1} + sp(current_t)
    res_t = a_ref res_{t-1} + sp(w_reset H(exc_t - threshold))
    voltage_t = exc_t - res_t
    spikes_t = H(voltage_t - threshold)
    """

    tau_exc: Float[Array, " n"]
    tau_ref: Float[Array, " n"]
    threshold: Float[Array, " n"]
    w_reset: Float[Array, " n"]
    surrogate: Surrogate = eqx.field(static=True, default=fast_sigmoid)

    def rest(self) -> Variables:
        return {"exc": jnp.zeros_like(self.threshold), "res": jnp.zeros_like(self.threshold)}

    def __call__(self, past: Past, current: Float[Array, "*time n"]) -> Response:
        exc = self.excitation(past, current)
        crossed = spike(exc - self.threshold, self.surrogate)
        voltage = exc - past.res(leak(self.tau_ref), softplus_of_spike(self.w_reset, crossed))
        return spike(voltage - self.threshold, self.surrogate), voltage

    def excitation(self, past: Past, current: Float[Array, "*time n"]) -> Float[Array, "*time n"]:
        """The voltage before the reset is taken off. Override it to add a slow variable."""
        return past.exc(leak(self.tau_exc), softplus(current))

    def sensitivity(self, voltage: Float[Array, "samples n"]) -> Float[Array, " n"]:
        # The softplus passes about half of a pulse, and the leak sums it over 1 / (1 - a) tokens.
        return density_at(self.threshold, voltage) * 0.5 / (1 - leak(self.tau_exc))


def leak(tau: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The share of a voltage that is left after one token."""
    return MAX_LEAK * jax.nn.sigmoid(tau)


def tau_for(share: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The inverse of `leak`."""
    return jnp.log(share) - jnp.log(MAX_LEAK - share)


def density_at(level: Float[Array, " n"], voltage: Float[Array, "samples n"]) -> Float[Array, " n"]:
    """A smooth estimate of each neuron's probability density at `level`."""
    width = 0.25 * lax.stop_gradient(voltage.std(0)) + 1e-3
    return (1 - jnp.tanh((voltage - level) / width) ** 2).mean(0) / (2 * width)
