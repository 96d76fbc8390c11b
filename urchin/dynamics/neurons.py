"""Neuron equations. Each is written once, for one token or a whole timeline alike."""

import abc
import math

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from urchin.dynamics.past import Past, Variables
from urchin.dynamics.surrogates import Surrogate, fast_sigmoid, spike

MAX_LEAK = 0.99


class Neuron(eqx.Module):
    """A population of neurons. Subclass it, and both modes and the property suite follow."""

    @abc.abstractmethod
    def rest(self) -> Variables:
        """The state variables at a document's start, each with one entry a neuron."""

    @abc.abstractmethod
    def __call__(
        self, past: Past, current: Float[Array, "*time inputs"]
    ) -> tuple[Float[Array, "*time n"], Float[Array, "*time n"]]:
        """The spikes and the voltage. Tokens may meet only through `past`."""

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

    def __call__(
        self, past: Past, current: Float[Array, "*time n"]
    ) -> tuple[Float[Array, "*time n"], Float[Array, "*time n"]]:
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


def softplus(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """ln(1 + e^x), with a cheaper derivative than `jax.nn.softplus` has."""
    return _softplus(x)


@jax.custom_jvp
def _softplus(x: Array) -> Array:
    small = jnp.exp(-jnp.abs(x))
    if x.dtype == jnp.float64:
        return jnp.maximum(x, 0) + jnp.log1p(small)
    # XLA's log1p is slow. It equals 2 atanh(z), and with z <= 1/3 seven terms leave less than float32's rounding.
    z = small / (2 + small)
    q = z * z
    return jnp.maximum(x, 0) + 2 * z * (
        1 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * (1 / 9 + q * (1 / 11 + q / 13)))))
    )


_softplus.defjvps(lambda tangent, _, x: tangent * (0.5 + 0.5 * jnp.tanh(0.5 * x)))


def softplus_of_spike(weight: Float[Array, " n"], spikes: Float[Array, "*time n"]) -> Float[Array, "*time n"]:
    """softplus(weight * spikes) and its first derivatives, from the two values that a spike can take."""
    fired = spikes > 0
    slope = lax.stop_gradient(weight * jnp.where(fired, jax.nn.sigmoid(weight), 0.5))
    return jnp.where(fired, softplus(weight), math.log(2)) + slope * (spikes - lax.stop_gradient(spikes))
