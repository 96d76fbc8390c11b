"""The flagship: stacked regions of shunting neurons, with one matrix as embedding and head."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Integer, PRNGKeyArray

from urchin.dynamics import Activity, Mode, Region, RegionState, Serial, Synapse
from urchin.dynamics.config import Count, Share, balancing_gains, evenly_spread
from urchin.dynamics.neurons import tau_for
from urchin.dynamics.shunting import ShuntingNeuron
from urchin.dynamics.wiring import Layout, Wiring
from urchin.models.contract import Config, Info, LanguageModel
from urchin.models.heads import DenseHead, Head
from urchin.models.spikegpt import DropoutRate
from urchin.models.sublayers import Linear, Mask, Norm, Precision, dropout


class Stage(eqx.Module):
    """currents = inward(norm(x)); the result is outward(membrane * silu(gate)). Only the region has a memory."""

    norm: Norm
    inward: Linear
    region: Region
    outward: Linear

    def __call__(
        self, state: RegionState, x: Float[Array, "time width"], valid: Mask, reset: Mask, mode: Mode
    ) -> tuple[RegionState, Float[Array, "time width"], Activity]:
        state, activity = mode(self.region, state, self.inward(self.norm(x)), valid, reset)
        return state, self.outward(activity.voltage * jax.nn.silu(activity.variables["gate"])), activity


class Flagship(LanguageModel):
    """Each stage adds to a real-valued stream that starts as the token's row of the head and ends as the features."""

    embedding: None
    head: Head
    stages: tuple[Stage, ...]
    last_norm: Norm
    dropout: float = eqx.field(static=True, default=0.0)

    @property
    def regions(self) -> tuple[Region, ...]:
        return tuple(stage.region for stage in self.stages)

    def rest(self) -> tuple[RegionState, ...]:
        return tuple(region.rest() for region in self.regions)

    def __call__(
        self,
        state: tuple[RegionState, ...],
        tokens: Integer[Array, " time"],
        valid: Mask = None,
        reset: Mask = None,
        *,
        mode: Mode = Serial(),
        key: PRNGKeyArray | None = None,
    ) -> tuple[tuple[RegionState, ...], Float[Array, "time width"], Info]:
        def drop(x: Array, place: int) -> Array:
            return dropout(x, self.dropout, None if key is None else jax.random.fold_in(key, place))

        x, states, activities = drop(jax.nn.standardize(self.head.weight[tokens]), 0), [], []
        for place, (stage, before) in enumerate(zip(self.stages, state, strict=True), 1):
            after, change, activity = stage(before, x, valid, reset, mode)
            x = x + drop(change, place)
            states.append(after)
            activities.append(activity)
        return tuple(states), self.last_norm(x), Info(tuple(activities))


class FlagshipConfig(Config, frozen=True, kw_only=True, tag="flagship"):
    """URCHIN's size, spent on neurons instead of a second vocabulary matrix.

    Args:
        vocab_size: The number of tokens.
        width: Columns of the embedding, and channels between the regions.
        depth: The number of regions.
        neurons: In each region.
        inhibitory: The share of them, at the end, that only inhibit.
        lateral: False leaves the synapses out, to measure what spikes add.
        dropout: The share of the embedding and of each region's readout that training drops.
        precision: Of the products between regions. Lateral currents and states stay in float32.
    """

    vocab_size: Count = 16384
    width: Count = 208
    depth: Count = 2
    neurons: Count = 256
    inhibitory: Share = 0.2
    lateral: bool = True
    dropout: DropoutRate = 0.0
    precision: Precision = "float32"

    def build(self, key: PRNGKeyArray, log_unigram: Float[Array, " vocab"] | None = None) -> Flagship:
        """A new model that starts near `log_unigram`."""
        head_key, *keys = jax.random.split(key, 1 + self.depth)
        weight = 0.3 * jax.random.normal(head_key, (self.vocab_size, self.width)) / self.width**0.5
        head = DenseHead(weight, jnp.zeros(self.vocab_size) if log_unigram is None else log_unigram)
        return Flagship(None, head, tuple(map(self._stage, keys)), Norm(self.width), self.dropout)

    def _stage(self, key: PRNGKeyArray) -> Stage:
        n, (inward_key, lateral_key, outward_key) = self.neurons, jax.random.split(key, 3)
        inward = Linear(self.width, 3 * n, self.precision, inward_key, self.width**-0.5)
        outward = Linear(n, self.width, self.precision, outward_key, n**-0.5)
        leaks = 0.05 + 0.9 * evenly_spread(n)
        neuron = ShuntingNeuron(tau_for(leaks), jnp.sqrt((1 - leaks) / (1 + leaks)))  # one deviation of the membrane
        layout = Layout(Wiring(), n, self.inhibitory)
        strength = (
            0.25 * jnp.abs(jax.random.normal(lateral_key, (n, 3 * n))) / n**0.5 * balancing_gains(layout)[:, None]
        )
        synapse = Synapse(strength, jnp.asarray(layout.excitatory), jnp.ones(strength.shape, bool))
        return Stage(Norm(self.width), inward, Region(neuron, synapse if self.lateral else None), outward)
