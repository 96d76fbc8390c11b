"""A region's description, as a run folder stores it, and its starting weights."""

from typing import Annotated, Literal

import jax
import jax.numpy as jnp
import msgspec
from jaxtyping import PRNGKeyArray

from urchin.dynamics.neurons import LIF, tau_for
from urchin.dynamics.region import Region
from urchin.dynamics.surrogates import SURROGATES
from urchin.dynamics.synapses import Synapse

Count = Annotated[int, msgspec.Meta(ge=1)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class RegionConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A region of LIF neurons.

    Args:
        neurons: How many there are.
        inhibitory: The share of them, at the end, that only inhibit.
        delay: Tokens between a spike and its arrival.
        init: `"paper"` has slow, equal leaks and unbalanced signs. `"balanced"` spreads the leaks, puts each
            threshold near its neuron's mean voltage and matches inhibition to excitation. It trains far better.
        surrogate: The slope that gradients see at a threshold.
        lateral: False leaves the synapses out, to measure what spikes add.
    """

    neurons: Count = 128
    inhibitory: Share = 0.2
    delay: Count = 1
    init: Literal["paper", "balanced"] = "balanced"
    surrogate: Literal["fast_sigmoid", "arctan", "triangle"] = "fast_sigmoid"
    lateral: bool = True

    def build(self, key: PRNGKeyArray) -> Region:
        """A new region."""
        return Region(self._neuron(), self._synapse(key) if self.lateral else None, self.delay)

    def _neuron(self) -> LIF:
        ones, surrogate = jnp.ones(self.neurons), SURROGATES[self.surrogate]
        if self.init == "paper":
            return LIF(2.5 * ones, 1.5 * ones, 1 * ones, 1 * ones, surrogate)
        # Golden-ratio steps spread the leaks evenly within both the excitatory and the inhibitory neurons.
        leaks = 0.05 + 0.85 * (jnp.arange(self.neurons) * 0.6180339887 % 1)
        return LIF(tau_for(leaks), tau_for(0.3 * ones), 0.8 / (1 - leaks) - 0.6, ones, surrogate)

    def _synapse(self, key: PRNGKeyArray) -> Synapse:
        n = self.neurons
        exciting = int((1 - self.inhibitory) * n + 1e-9)
        excitatory = jnp.arange(n) < exciting
        normal = jax.random.normal(key, (n, n)) / n**0.5
        if self.init == "paper":
            strength = jnp.maximum(normal, 0)
        else:
            balance = max(exciting, 1) / max(n - exciting, 1)
            strength = 0.5 * jnp.abs(normal) * jnp.where(excitatory, 1, balance)[:, None]
        return Synapse(strength, excitatory, jnp.ones((n, n), bool))
