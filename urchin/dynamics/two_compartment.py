"""A neuron with a dendrite that remembers, and a soma that fires spikes of either sign."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from urchin.config import Positive
from urchin.dynamics.config import NeuronConfig, RegionConfig, evenly_spread
from urchin.dynamics.neurons import Neuron, Response, leak, tau_for
from urchin.dynamics.past import Past, Variables
from urchin.dynamics.surrogates import signed_spike
from urchin.errors import UrchinError


class TwoCompartmentNeuron(Neuron):
    """Each neuron takes four currents: a charge, a shunt and a gate on its dendrite, and one straight into its soma.

    keep_t = 0.99 sigmoid(tau + shunt_t)
    dendrite_t = keep_t dendrite_{t-1} + (1 - keep_t) charge_t
    voltage_t = soma_t + coupling silu(gate_t) dendrite_t
    spikes_t = sign(voltage_t) H(|voltage_t| - threshold rms(voltage_t))

    The root mean square is over the population. That is divisive inhibition, and it holds the firing rate steady.
    """

    inputs_per_neuron = 4

    tau: Float[Array, " n"]
    coupling: Float[Array, " n"]
    level: float = eqx.field(static=True)

    def rest(self) -> Variables:
        return {"dendrite": jnp.zeros_like(self.tau)}

    def __call__(self, past: Past, current: Float[Array, "*time inputs"]) -> Response:
        charge, shunt, gate, soma = jnp.split(current, 4, axis=-1)
        keep = leak(self.tau + shunt)
        voltage = soma + self.coupling * jax.nn.silu(gate) * past.dendrite(keep, (1 - keep) * charge)
        relative = voltage * lax.rsqrt(jnp.square(voltage).mean(-1, keepdims=True) + 1e-5)
        return signed_spike(relative, self.level), voltage


class TwoCompartmentConfig(NeuronConfig, frozen=True, tag="two_compartment"):
    """The neuron of the `events` preset, with leaks spread evenly.

    Args:
        threshold: As a multiple of the population's root-mean-square voltage. At 0.75, about a third of it fires.
    """

    threshold: Positive = 0.75

    def build(self, key: PRNGKeyArray, region: RegionConfig) -> TwoCompartmentNeuron:
        if region.lateral:
            raise UrchinError("Spikes of either sign cannot keep Dale's law on recurrent synapses: set lateral off.")
        leaks = 0.05 + 0.9 * evenly_spread(region.neurons)
        return TwoCompartmentNeuron(tau_for(leaks), jnp.ones(region.neurons), self.threshold)
