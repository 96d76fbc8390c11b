"""A region's description, as a run folder stores it, and its initialisation."""

from typing import Annotated, ClassVar, Literal

import jax
import jax.numpy as jnp
import msgspec
from jaxtyping import Array, Float, PRNGKeyArray

from urchin.config import Config, Count, Positive, Share
from urchin.dynamics.adaptation import Adaptation
from urchin.dynamics.neurons import LIF, Neuron, tau_for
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


class NeuronConfig(Config, frozen=True, tag=None):
    """A neuron model and its initialisation. Subclass it with a `tag`, and write `build`."""

    uses: ClassVar[tuple[str, ...]] = ()
    """Which of the region's `init` and `surrogate` `build` follows. To change another is an error."""

    def build(self, key: PRNGKeyArray, region: "RegionConfig") -> Neuron:
        """A population of `region.neurons` new neurons. A model's currents have about unit variance."""
        raise NotImplementedError(f"{type(self).__name__} needs build(key, region).")


class LIFConfig(NeuronConfig, frozen=True, tag="lif"):
    """URCHIN's leaky integrate-and-fire neuron."""

    uses = ("init", "surrogate")

    def build(self, key: PRNGKeyArray, region: "RegionConfig") -> LIF:
        ones, surrogate = jnp.ones(region.neurons), SURROGATES[region.surrogate]
        if region.init == "paper":
            return LIF(2.5 * ones, 1.5 * ones, 1 * ones, 1 * ones, surrogate)
        leaks = 0.05 + 0.85 * evenly_spread(region.neurons)
        # A neuron that no input drives has a lower and steadier voltage.
        threshold = jnp.where(region.layout.driven, 0.8 / (1 - leaks) - 0.6, 0.7 / (1 - leaks) - 1)
        if (adaptation := region.adaptation) is not None:
            threshold -= adaptation.beta * 1.15 / (1 - adaptation.decay)  # about where adaptation settles
        return LIF(tau_for(leaks), tau_for(0.3 * ones), threshold, ones, surrogate)


class SynapseConfig(Config, frozen=True, tag="static"):
    """The synapses within a region. For a `Synapse` of your own, subclass it with a `tag` and extend `build`.

    Args:
        scale: Multiplies the initial strengths.
        reach: How many of each neuron's currents they reach, from the first. None is all of them.
        max_delay: Gives each synapse a trainable delay of up to so many tokens, on top of the region's own.
    """

    scale: Positive = 1.0
    reach: Count | None = None
    max_delay: Annotated[int, msgspec.Meta(ge=0, le=64)] = 0

    def build(self, key: PRNGKeyArray, region: "RegionConfig", neuron: Neuron) -> Synapse:
        """New synapses between `neuron`'s neurons, with the region's signs and wiring."""
        n, layout, reach = region.neurons, region.layout, self.reach or neuron.inputs_per_neuron
        if reach > neuron.inputs_per_neuron:
            raise UrchinError(
                f"reach is {reach}, but {type(neuron).__name__} reads {neuron.inputs_per_neuron}: lower it."
            )
        normal = self.scale * jax.random.normal(key, (n, reach * n)) / n**0.5
        if region.init == "paper":
            strength = jnp.maximum(normal, 0)
        else:
            strength = 0.5 * jnp.abs(normal) * balancing_gains(layout)[:, None]
        mask = jnp.tile(layout.mask(jax.random.fold_in(key, 1)), reach)
        delays = jax.random.uniform(jax.random.fold_in(key, 3), mask.shape) * self.max_delay if self.max_delay else None
        return Synapse(strength, jnp.asarray(layout.excitatory), mask, delays=delays, max_delay=self.max_delay)


class RegionConfig(Config, frozen=True, kw_only=True):
    """A population of neurons, and the synapses between them.

    Args:
        neurons: How many there are.
        neuron: Which model they follow. `NeuronConfig.kinds()` lists the choices.
        synapse: The synapses' model.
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
    neuron: NeuronConfig = LIFConfig()
    synapse: SynapseConfig = SynapseConfig()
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
        if not self.lateral and (self.plasticity or self.synapse.max_delay or type(self.synapse) is not SynapseConfig):
            raise UrchinError("Plasticity, a delay or a rule of your own needs synapses: switch lateral on, or it off.")
        for name, default in (("init", "balanced"), ("surrogate", "fast_sigmoid")):
            if getattr(self, name) != default and name not in self.neuron.uses:
                raise UrchinError(f"{type(self.neuron).__name__} does not use {name}: leave it at {default!r}.")

    def build(self, key: PRNGKeyArray) -> Region:
        """A new region."""
        neuron = self.neuron.build(jax.random.fold_in(key, 2), self)
        synapse = self.synapse.build(key, self, neuron) if self.lateral else None
        if self.adaptation is not None:
            neuron = self.adaptation.apply(neuron)
        if self.plasticity is not None and synapse is not None:
            synapse = self.plasticity.apply(synapse)
        return Region(neuron, synapse, self.delay)
