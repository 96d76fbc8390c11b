"""A neuron whose leak is set by its input, as shunting inhibition sets it."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from urchin.dynamics.neurons import Neuron, density_at, leak
from urchin.dynamics.past import Past, Variables
from urchin.dynamics.surrogates import Surrogate, fast_sigmoid, spike


class ShuntingNeuron(Neuron):
    """Each neuron takes three currents: a charge, a shunt and a gate. Lateral spikes can reach all three.

    keep_t = 0.99 sigmoid(tau + shunt_t)
    membrane_t = keep_t membrane_{t-1} + (1 - keep_t) charge_t
    spikes_t = H(membrane_t - threshold)

    Inhibition on the shunt lowers `keep`, so the membrane forgets sooner. There is no reset. The gate current is
    only recorded, as the variable `gate`, for a readout to use.
    """

    tau: Float[Array, " n"]
    threshold: Float[Array, " n"]
    surrogate: Surrogate = eqx.field(static=True, default=fast_sigmoid)

    def rest(self) -> Variables:
        return {"membrane": jnp.zeros_like(self.threshold), "gate": jnp.zeros_like(self.threshold)}

    def __call__(
        self, past: Past, current: Float[Array, "*time inputs"]
    ) -> tuple[Float[Array, "*time n"], Float[Array, "*time n"]]:
        charge, shunt, gate = jnp.split(current, 3, axis=-1)
        keep = leak(self.tau + shunt)
        membrane = past.membrane(keep, (1 - keep) * charge)
        past.gate(0.0, gate)
        return spike(membrane - self.threshold, self.surrogate), membrane

    def sensitivity(self, voltage: Float[Array, "samples n"]) -> Float[Array, " inputs"]:
        # A pulse of charge adds up to one over time. One on the shunt moves the membrane by about half its spread.
        density = density_at(self.threshold, voltage)
        return jnp.concatenate([density, 0.5 * voltage.std(0) * density, jnp.zeros_like(density)])
