"""Izhikevich's (2003) simple model of a spiking neuron."""

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from urchin.config import Positive
from urchin.dynamics.config import NeuronConfig, RegionConfig
from urchin.dynamics.neurons import Neuron, Response
from urchin.dynamics.past import Past, Variables
from urchin.dynamics.surrogates import SURROGATES, Surrogate, fast_sigmoid, spike

REST, PEAK, FLOOR = -65.0, 30.0, -90.0
"""In mV. Euler steps from far below the floor would overshoot into a spike."""


class IzhikevichConfig(NeuronConfig, frozen=True, tag="izhikevich"):
    """Izhikevich's neuron. The defaults are his fast-spiking cell. His regular-spiking one has a=0.02 and d=8.

    Args:
        a: The rate of recovery, per ms.
        b: How strongly recovery follows the voltage.
        c: The voltage after a spike, in mV.
        d: The step in recovery after a spike.
        dt: The ms that a token lasts.
        gain: The input I for a current of 1.
        bias: The steady current that each neuron starts with. It trains.
    """

    uses = ("surrogate",)

    a: Positive = 0.1
    b: float = 0.2
    c: float = -65.0
    d: float = 2.0
    dt: Positive = 1.0
    gain: Positive = 40.0
    bias: float = 0.2

    def build(self, key: PRNGKeyArray, region: RegionConfig) -> "Izhikevich":
        return Izhikevich(jnp.full(region.neurons, self.bias, float), self, SURROGATES[region.surrogate])


class Izhikevich(Neuron):
    """One forward Euler step a token, with I = gain (current + bias). The voltage returned is (v + 65) / 30.

    dv/dt = 0.04 v^2 + 5 v + 140 - u + I
    du/dt = a (b v - u)
    if v > 30: v = c, u += d
    """

    bias: Float[Array, " n"]
    constants: IzhikevichConfig = eqx.field(static=True, default=IzhikevichConfig())
    surrogate: Surrogate = eqx.field(static=True, default=fast_sigmoid)

    @property
    def threshold(self) -> float:
        """Where it fires, on the scale of the voltage that it returns."""
        return (PEAK - REST) / 30

    def rest(self) -> Variables:
        return {"v": jnp.full_like(self.bias, REST), "u": jnp.full_like(self.bias, self.constants.b * REST)}

    def __call__(self, past: Past, current: Float[Array, "*time n"]) -> Response:
        k, v, u = self.constants, past.previous("v"), past.previous("u")
        # Above the parabola's vertex each step amplifies a change of v, so gradients through it would explode.
        damped = jnp.where(v < -62.5, v, lax.stop_gradient(v))
        own = 0.04 * damped**2 + 5 * damped + 140
        risen = jnp.maximum(v + k.dt * (own - u + k.gain * (current + self.bias)), FLOOR)
        spikes = spike((risen - PEAK) / 60, self.surrogate)
        past.v(0, jnp.where(spikes > 0, k.c, risen))
        past.u(0, u + k.dt * k.a * (k.b * v - u) + k.d * lax.stop_gradient(spikes))
        return spikes, (jnp.minimum(risen, PEAK) - REST) / 30
