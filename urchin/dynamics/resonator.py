"""The resonate-and-fire neuron (Izhikevich, 2001): a damped oscillator, which prefers input at its own frequency."""

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from urchin.dynamics.config import NeuronConfig, RegionConfig, evenly_spread
from urchin.dynamics.neurons import Neuron, Response, leak, tau_for
from urchin.dynamics.past import Past, Variables
from urchin.dynamics.surrogates import SURROGATES, Surrogate, fast_sigmoid, spike


class ResonateAndFire(Neuron):
    """The state is complex. Its real part is the voltage, so that a token's input shows at once. A spike clears it.

    z_t = 0.99 sigmoid(tau) exp(i frequency) (1 - spikes_{t-1}) z_{t-1} + current_t
    spikes_t = H(Re z_t - threshold)
    """

    tau: Float[Array, " n"]
    frequency: Float[Array, " n"]
    """In radians a token."""
    threshold: Float[Array, " n"]
    surrogate: Surrogate = eqx.field(static=True, default=fast_sigmoid)

    def rest(self) -> Variables:
        return {"z": 0j * jnp.zeros_like(self.tau)}

    def __call__(self, past: Past, current: Float[Array, "*time n"]) -> Response:
        turn = leak(self.tau) * jnp.exp(1j * self.frequency)
        voltage = past.z(turn * (1 - lax.stop_gradient(past.spikes)), current).real
        return spike(voltage - self.threshold, self.surrogate), voltage


class ResonateAndFireConfig(NeuronConfig, frozen=True, tag="resonate_and_fire"):
    """Resonate-and-fire neurons with their damping spread evenly, and periods from 4 tokens up."""

    uses = ("surrogate",)

    def build(self, key: PRNGKeyArray, region: RegionConfig) -> ResonateAndFire:
        spread = evenly_spread(region.neurons)
        leaks, frequency = 0.1 + 0.8 * spread, jnp.pi / 2 * (7 * spread % 1)
        return ResonateAndFire(tau_for(leaks), frequency, jnp.full(region.neurons, 1.2), SURROGATES[region.surrogate])
