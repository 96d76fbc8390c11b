"""The current-based leaky integrate-and-fire neuron (CUBA LIF)."""

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from urchin.dynamics.config import NeuronConfig, RegionConfig, evenly_spread
from urchin.dynamics.neurons import Neuron, Response, leak, tau_for
from urchin.dynamics.past import Past, Variables
from urchin.dynamics.surrogates import SURROGATES, Surrogate, fast_sigmoid, spike


class CurrentBasedLIF(Neuron):
    """Input charges a synaptic current, which charges the membrane. A spike clears that. Each a is 0.99 sigmoid(tau).

    synaptic_t = a_syn synaptic_{t-1} + current_t
    membrane_t = a_mem (1 - spikes_{t-1}) membrane_{t-1} + (1 - a_mem) synaptic_t
    spikes_t = H(membrane_t - threshold)
    """

    tau_syn: Float[Array, " n"]
    tau_mem: Float[Array, " n"]
    threshold: Float[Array, " n"]
    surrogate: Surrogate = eqx.field(static=True, default=fast_sigmoid)

    def rest(self) -> Variables:
        return {"synaptic": jnp.zeros_like(self.tau_syn), "membrane": jnp.zeros_like(self.tau_mem)}

    def __call__(self, past: Past, current: Float[Array, "*time n"]) -> Response:
        keep, synaptic = leak(self.tau_mem), past.synaptic(leak(self.tau_syn), current)
        membrane = past.membrane(keep * (1 - lax.stop_gradient(past.spikes)), (1 - keep) * synaptic)
        return spike(membrane - self.threshold, self.surrogate), membrane


class CurrentBasedConfig(NeuronConfig, frozen=True, tag="current_based"):
    """Current-based LIF neurons with both leaks spread evenly, and thresholds near the membrane's deviation."""

    uses = ("surrogate",)

    def build(self, key: PRNGKeyArray, region: RegionConfig) -> CurrentBasedLIF:
        spread = evenly_spread(region.neurons)
        synaptic, membrane = 0.05 + 0.45 * (7 * spread % 1), 0.05 + 0.75 * spread
        threshold = jnp.sqrt((1 - membrane) / (1 + membrane)) / (1 - synaptic / 2)
        return CurrentBasedLIF(tau_for(synaptic), tau_for(membrane), threshold, SURROGATES[region.surrogate])
