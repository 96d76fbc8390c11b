"""Brette and Gerstner's (2005) adaptive exponential integrate-and-fire neuron."""

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from urchin.config import Positive
from urchin.dynamics.config import NeuronConfig, RegionConfig
from urchin.dynamics.neurons import Neuron, Response
from urchin.dynamics.past import Past, Variables
from urchin.dynamics.surrogates import SURROGATES, Surrogate, fast_sigmoid, spike
from urchin.errors import UrchinError


class AdExConfig(NeuronConfig, frozen=True, tag="adex"):
    """The AdEx neuron. The defaults are Brette and Gerstner's pyramidal cell.

    Args:
        capacitance: C, in pF.
        g_leak: The leak's conductance, in nS.
        e_leak: Its reversal potential, in mV.
        v_t: Where the exponential takes over, in mV.
        delta_t: How sharply, in mV.
        v_reset: The voltage after a spike, in mV.
        tau_w: The ms over which adaptation fades.
        a: How strongly adaptation follows the voltage, in nS.
        b: The step in adaptation after a spike, in pA.
        dt: The ms that a token lasts.
        gain: The input I for a current of 1, in pA.
        bias: The steady current that each neuron starts with. It trains.
    """

    uses = ("surrogate",)

    capacitance: Positive = 281.0
    g_leak: Positive = 30.0
    e_leak: float = -70.6
    v_t: float = -50.4
    delta_t: Positive = 2.0
    v_reset: float = -70.6
    tau_w: Positive = 144.0
    a: float = 4.0
    b: float = 80.5
    dt: Positive = 4.0
    gain: Positive = 1000.0
    bias: float = 1.0

    def __post_init__(self) -> None:
        if self.dt > (longest := min(self.capacitance / self.g_leak, self.tau_w)):
            raise UrchinError(f"Euler steps of {self.dt} ms overshoot a time constant of {longest:.3g} ms: lower dt.")

    def build(self, key: PRNGKeyArray, region: RegionConfig) -> "AdEx":
        return AdEx(jnp.full(region.neurons, self.bias, float), self, SURROGATES[region.surrogate])


class AdEx(Neuron):
    """One forward Euler step a token, with I = gain (current + bias). The voltage returned is (v - e_leak) / 20.

    C dv/dt = g_leak (e_leak - v + delta_t exp((v - v_t) / delta_t)) - w + I
    tau_w dw/dt = a (v - e_leak) - w
    if v > v_t + 5 delta_t: v = v_reset, w += b
    """

    bias: Float[Array, " n"]
    constants: AdExConfig = eqx.field(static=True, default=AdExConfig())
    surrogate: Surrogate = eqx.field(static=True, default=fast_sigmoid)

    @property
    def threshold(self) -> float:
        """Where it fires, on the scale of the voltage that it returns."""
        return (self.constants.v_t + 5 * self.constants.delta_t - self.constants.e_leak) / 20

    def rest(self) -> Variables:
        return {"v": jnp.full_like(self.bias, self.constants.e_leak), "w": jnp.zeros_like(self.bias)}

    def __call__(self, past: Past, current: Float[Array, "*time n"]) -> Response:
        k, v, w = self.constants, past.previous("v"), past.previous("w")
        upswing = lax.stop_gradient(k.delta_t * jnp.exp((v - k.v_t) / k.delta_t))  # gradients through it would explode
        own, peak = k.g_leak * (k.e_leak - v + upswing), k.v_t + 5 * k.delta_t
        risen = v + k.dt / k.capacitance * (own - w + k.gain * (current + self.bias))
        spikes = spike((risen - peak) / 20, self.surrogate)
        past.v(0, jnp.where(spikes > 0, k.v_reset, risen))
        past.w(0, w + k.dt / k.tau_w * (k.a * (v - k.e_leak) - w) + k.b * lax.stop_gradient(spikes))
        return spikes, (jnp.minimum(risen, peak) - k.e_leak) / 20
