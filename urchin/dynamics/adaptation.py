"""The adaptive threshold (ALIF): a neuron that has been excited gets harder to fire."""

import math
from typing import Annotated

import equinox as eqx
import jax
import jax.numpy as jnp
import msgspec
from jaxtyping import Array, Float

from urchin.config import Config
from urchin.dynamics.neurons import LIF, Neuron, Response, WrappedNeuron, count_neurons
from urchin.dynamics.past import Past, Variables
from urchin.dynamics.plasticity import Tokens
from urchin.errors import UrchinError
from urchin.kernels.softplus import softplus


class Adaptation(Config, frozen=True, kw_only=True):
    """The constants of an adaptive threshold.

    Args:
        tau: Tokens over which adaptation fades.
        beta: How far a unit of adaptation raises the threshold.
    """

    tau: Tokens = 20.0
    beta: Annotated[float, msgspec.Meta(ge=0, le=100)] = 0.05

    @property
    def decay(self) -> float:
        """The share that is left after one token."""
        return math.exp(-1 / self.tau)

    def apply(self, neuron: Neuron) -> Neuron:
        """`neuron`, made adaptive: URCHIN's LIF by its excitation, and any other by its spikes."""
        if type(neuron) is not LIF:
            return AdaptiveThreshold(neuron, self)
        fields = neuron.tau_exc, neuron.tau_ref, neuron.threshold, neuron.w_reset, neuron.surrogate
        return AdaptiveLIF(*fields, constants=self)


class AdaptiveLIF(LIF):
    """An LIF neuron whose crossing test and voltage see exc_t - beta adaptation_t in place of exc_t.

    adaptation_t = exp(-1 / tau) adaptation_{t-1} + sp(sigmoid(exc_t - threshold))
    """

    constants: Adaptation = eqx.field(static=True, default=Adaptation())

    def rest(self) -> Variables:
        return super().rest() | {"adaptation": jnp.zeros_like(self.threshold)}

    def excitation(self, past: Past, current: Float[Array, "*time n"]) -> Float[Array, "*time n"]:
        exc = super().excitation(past, current)
        adaptation = past.adaptation(self.constants.decay, softplus(jax.nn.sigmoid(exc - self.threshold)))
        return exc - self.constants.beta * adaptation


class AdaptiveThreshold(WrappedNeuron):
    """Any neuron that has a `threshold`, with that raised by beta adaptation_t.

    adaptation_t = exp(-1 / tau) adaptation_{t-1} + spikes_{t-1}
    """

    constants: Adaptation = eqx.field(static=True)

    def __check_init__(self) -> None:
        name = type(self.inner).__name__
        if "adaptation" in self.inner.rest():
            raise UrchinError(f"{name} has an adaptation variable of its own. Switch the region's adaptation off.")
        if not eqx.is_array(getattr(self.inner, "threshold", None)):
            raise UrchinError(f"Adaptation raises a neuron's array `threshold`, and {name} has none. Switch it off.")

    def rest(self) -> Variables:
        return self.inner.rest() | {"adaptation": jnp.zeros(count_neurons(self.inner))}

    def __call__(self, past: Past, current: Float[Array, "*time inputs"]) -> Response:
        raised = self.constants.beta * past.adaptation(self.constants.decay, past.spikes)
        return eqx.tree_at(lambda inner: inner.threshold, self.inner, replace_fn=lambda x: x + raised)(past, current)
