"""A region's description, as a run folder stores it, and its starting weights."""

from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from urchin.config import Config, Count, Share
from urchin.dynamics.adaptation import Adaptation
from urchin.dynamics.neurons import LIF, tau_for
from urchin.dynamics.plasticity import ShortTermPlasticity
from urchin.dynamics.region import Region
from urchin.dynamics.surrogates import SURROGATES
from urchin.dynamics.synapses import Synapse
from urchin.dynamics.wiring import Layout, Wiring
from urchin.errors import UrchinError


def evenly_spread(neurons: int) -> Float[Array, " n"]:
    """Values from 0 to 1. Golden-ratio steps spread them evenly within both the excitatory and inhibitory neurons."""
    return jnp.arange(neurons, dtype=float) * 0.6180339887 % 1


def balancing_gains(layout: Layout) -> Float[Array, " n"]:
    """A factor for each neuron's outgoing weights that matches the inhibition to the excitation."""
    exciting = int(layout.excitatory.sum())
    return jnp.where(layout.excitatory, 1, max(exciting, 1) / max(len(layout.excitatory) - exciting, 1))


class RegionConfig(Config, frozen=True, kw_only=True):
    """A region of LIF neurons.

    Args:
        neurons: How many there are.
        inhibitory: The share of them, at the end, that only inhibit. A tuple gives each region its own.
        delay: Tokens between a spike and its arrival.
        init: `"paper"` has slow, equal leaks and unbalanced signs. `"balanced"` spreads the leaks, puts each
            threshold near its neuron's mean voltage and matches inhibition to excitation. It trains far better.
        surrogate: The slope that gradients see at a threshold.
        lateral: False leaves the synapses out, to measure what spikes add.
        wiring: Regions, the synapses that exist, and the input and output populations.
        adaptation: Switches on the adaptive threshold.
        plasticity: Switches on short-term plasticity.
    """

    neurons: Count = 128
    inhibitory: Share | tuple[Share, ...] = 0.2
    delay: Count = 1
    init: Literal["paper", "balanced"] = "balanced"
    surrogate: Literal["fast_sigmoid", "arctan", "triangle"] = "fast_sigmoid"
    lateral: bool = True
    wiring: Wiring = Wiring()
    adaptation: Adaptation | None = None
    plasticity: ShortTermPlasticity | None = None

    @property
    def layout(self) -> Layout:
        """The populations. It raises `UrchinError` if the wiring does not fit."""
        return Layout(self.wiring, self.neurons, self.inhibitory)

    def __post_init__(self) -> None:
        if self.wiring != Wiring() or isinstance(self.inhibitory, tuple):
            _ = self.layout  # so that a mistake is named before any work is done
        if self.plasticity is not None and not self.lateral:
            raise UrchinError("Short-term plasticity needs synapses: switch lateral on, or plasticity off.")

    def build(self, key: PRNGKeyArray) -> Region:
        """A new region."""
        layout = self.layout
        neuron, synapse = self._neuron(layout), self._synapse(layout, key) if self.lateral else None
        if self.adaptation is not None:
            neuron = self.adaptation.apply(neuron)
        if self.plasticity is not None and synapse is not None:
            synapse = self.plasticity.apply(synapse)
        return Region(neuron, synapse, self.delay)

    def _neuron(self, layout: Layout) -> LIF:
        ones, surrogate = jnp.ones(self.neurons), SURROGATES[self.surrogate]
        if self.init == "paper":
            return LIF(2.5 * ones, 1.5 * ones, 1 * ones, 1 * ones, surrogate)
        leaks = 0.05 + 0.85 * evenly_spread(self.neurons)
        # A neuron that no input drives has a lower and steadier voltage.
        threshold = jnp.where(layout.driven, 0.8 / (1 - leaks) - 0.6, 0.7 / (1 - leaks) - 1)
        if self.adaptation is not None:
            threshold -= self.adaptation.beta * 1.15 / (1 - self.adaptation.decay)  # about where adaptation settles
        return LIF(tau_for(leaks), tau_for(0.3 * ones), threshold, ones, surrogate)

    def _synapse(self, layout: Layout, key: PRNGKeyArray) -> Synapse:
        n, excitatory = self.neurons, jnp.asarray(layout.excitatory)
        normal = jax.random.normal(key, (n, n)) / n**0.5
        if self.init == "paper":
            strength = jnp.maximum(normal, 0)
        else:
            strength = 0.5 * jnp.abs(normal) * balancing_gains(layout)[:, None]
        return Synapse(strength, excitatory, self._mask(layout, jax.random.fold_in(key, 1)))

    def _mask(self, layout: Layout, key: PRNGKeyArray) -> Bool[Array, "n n"]:
        mask = jnp.zeros((self.neurons, self.neurons), bool)
        for sending, receiving in layout.blocks:
            mask |= np.outer(sending, receiving)
        if self.wiring.density < 1:
            mask &= jax.random.bernoulli(key, self.wiring.density, mask.shape)
        if self.wiring.matrix is not None:
            mask &= np.array(self.wiring.matrix, bool)
        return mask
