"""A neuron whose leak is set by its input, as shunting inhibition sets it."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from urchin.dynamics.config import NeuronConfig, RegionConfig, evenly_spread
from urchin.dynamics.neurons import Neuron, Response, density_at, leak, tau_for
from urchin.dynamics.past import Past, Variables
from urchin.dynamics.surrogates import SURROGATES, Surrogate, fast_sigmoid, spike


class ShuntingNeuron(Neuron):
    """Each neuron takes three currents: a charge, a shunt and a gate. Lateral spikes can reach all three.

    keep_t = 0.99 sigmoid(tau + shunt_t)
    membrane_t = keep_t membrane_{t-1} + (1 - keep_t) charge_t
    spikes_t = H(membrane_t - threshold)

    Inhibition on the shunt lowers `keep`, so the membrane forgets sooner. There is no reset. The gate current is
    only passed on, as the output `gate`, for a readout to use.
    """

    inputs_per_neuron = 3

    tau: Float[Array, " n"]
    threshold: Float[Array, " n"]
    surrogate: Surrogate = eqx.field(static=True, default=fast_sigmoid)

    def rest(self) -> Variables:
        return {"membrane": jnp.zeros_like(self.threshold)}

    def __call__(self, past: Past, current: Float[Array, "*time inputs"]) -> Response:
        charge, shunt, gate = jnp.split(current, 3, axis=-1)
        keep = leak(self.tau + shunt)
        membrane = past.membrane(keep, (1 - keep) * charge)
        return spike(membrane - self.threshold, self.surrogate), membrane, {"gate": gate}

    def sensitivity(self, voltage: Float[Array, "samples n"]) -> Float[Array, " inputs"]:
        # A pulse of charge adds up to one over time. One on the shunt moves the membrane by about half its spread.
        density = density_at(self.threshold, voltage)
        return jnp.concatenate([density, 0.5 * voltage.std(0) * density, jnp.zeros_like(density)])


class ShuntingConfig(NeuronConfig, frozen=True, tag="shunting"):
    """The flagship's neuron, with leaks spread evenly and each threshold 1.5 standard deviations above rest."""

    uses = ("surrogate",)

    def build(self, key: PRNGKeyArray, region: RegionConfig) -> ShuntingNeuron:
        leaks = 0.05 + 0.9 * evenly_spread(region.neurons)
        spread = jnp.sqrt((1 - leaks) / (1 + leaks))  # of the membrane, under a charge of unit variance
        return ShuntingNeuron(tau_for(leaks), 1.5 * spread, SURROGATES[region.surrogate])
