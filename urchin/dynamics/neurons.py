"""Neuron equations. Each is written once, for one token or a whole timeline alike."""

import abc
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from urchin.dynamics.past import Past, Variables
from urchin.dynamics.surrogates import Surrogate, fast_sigmoid, spike
from urchin.kernels.softplus import softplus, softplus_of_spike

MAX_LEAK = 0.99

Response = tuple[Array, Array] | tuple[Array, Array, dict[str, Array]]
"""Spikes and voltage, each with one entry a neuron, and any further outputs by name."""


class Neuron(eqx.Module):
    """A population of neurons. Subclass it, and both modes and the property suite follow."""

    inputs_per_neuron: ClassVar[int] = 1
    """How many currents each neuron reads. They come one after another: every neuron's first, then its second."""

    @abc.abstractmethod
    def rest(self) -> Variables:
        """The state variables at a document's start, each with one entry a neuron."""

    @abc.abstractmethod
    def __call__(self, past: Past, current: Float[Array, "*time inputs"]) -> Response:
        """`spikes, voltage`, or `spikes, voltage, {"name": output}`. Tokens may meet only through `past`."""

    def sensitivity(self, voltage: Float[Array, "samples n"]) -> Float[Array, " inputs"]:
        """About how many spikes a unit pulse on each input flips. Only the branching penalty asks for it."""
        raise NotImplementedError(
            f"{type(self).__name__} has no sensitivity(): train it without the branching penalty."
        )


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
