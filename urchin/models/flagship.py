"""The flagship: stacked regions of shunting neurons, with one matrix as embedding and head."""

from typing import Annotated, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import msgspec
from jaxtyping import Array, Float, Integer, PRNGKeyArray

from urchin.config import Count, Share
from urchin.dynamics import Activity, Mode, Region, RegionState, Serial, Synapse
from urchin.dynamics.config import balancing_gains, evenly_spread
from urchin.dynamics.neurons import tau_for
from urchin.dynamics.shunting import ShuntingNeuron
from urchin.dynamics.wiring import Layout, Wiring
from urchin.errors import UrchinError
from urchin.kernels.matmul import Precision
from urchin.models.contract import Info, LanguageModel, ModelConfig
from urchin.models.heads import DenseHead, Head
from urchin.models.hebbian import HebbianCells, HebbianState
from urchin.models.sublayers import DropoutRate, Linear, Mask, Norm, dropout


class StageState(NamedTuple):
    """All that a stage remembers."""

    neurons: RegionState
    synapses: HebbianState | None


class FeedForward(eqx.Module):
    """A gated layer without a memory."""

    norm: Norm
    up: Linear
    down: Linear

    def __init__(self, width: int, units: int, precision: Precision, key: PRNGKeyArray) -> None:
        keys = jax.random.split(key)
        self.norm, self.up = Norm(width), Linear(width, 2 * units, precision, keys[0], width**-0.5)
        self.down = Linear(units, width, precision, keys[1], 0.5 * units**-0.5)

    def __call__(self, x: Float[Array, "time width"]) -> Float[Array, "time width"]:
        value, gate = jnp.split(self.up(self.norm(x)), 2, axis=-1)
        return self.down(value * jax.nn.silu(gate))


class Stage(eqx.Module):
    """The region takes inward(norm(x)). The change of x is outward(membrane * silu(gate)), plus what the cells that
    hear its spikes recall, and then what the feed-forward layer adds."""

    norm: Norm
    inward: Linear
    region: Region
    outward: Linear
    cells: HebbianCells | None
    feed_forward: FeedForward | None

    def rest(self) -> StageState:
        """The state at a document's start."""
        return StageState(self.region.rest(), None if self.cells is None else self.cells.rest())

    def __call__(
        self, state: StageState, x: Float[Array, "time width"], valid: Mask, reset: Mask, mode: Mode
    ) -> tuple[StageState, Float[Array, "time width"], Activity]:
        normed, synapses = self.norm(x), state.synapses
        neurons, activity = mode(self.region, state.neurons, self.inward(normed), valid, reset)
        change = self.outward(activity.voltage * jax.nn.silu(activity.variables["gate"]))
        if self.cells is not None and synapses is not None:
            synapses, recalled = self.cells(synapses, normed, activity.spikes, valid, reset)
            change += recalled
        if self.feed_forward is not None:
            change += self.feed_forward(x + change)
        return StageState(neurons, synapses), change, activity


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

    def rest(self) -> tuple[StageState, ...]:
        return tuple(stage.rest() for stage in self.stages)

    def __call__(
        self,
        state: tuple[StageState, ...],
        tokens: Integer[Array, " time"],
        valid: Mask = None,
        reset: Mask = None,
        *,
        mode: Mode = Serial(),
        key: PRNGKeyArray | None = None,
    ) -> tuple[tuple[StageState, ...], Float[Array, "time width"], Info]:
        def drop(x: Array, place: int) -> Array:
            return dropout(x, self.dropout, None if key is None else jax.random.fold_in(key, place))

        x, states, activities = drop(jax.nn.standardize(self.head.weight[tokens]), 0), [], []
        for place, (stage, before) in enumerate(zip(self.stages, state, strict=True), 1):
            after, change, activity = stage(before, x, valid, reset, mode)
            x = x + drop(change, place)
            states.append(after)
            activities.append(activity)
        return tuple(states), self.last_norm(x), Info(tuple(activities))


class FlagshipConfig(ModelConfig, frozen=True, kw_only=True, tag="flagship"):
    """URCHIN's size, spent on neurons instead of a second vocabulary matrix.

    Args:
        vocab_size: The number of tokens.
        width: Columns of the embedding, and channels between the regions.
        depth: The number of regions.
        neurons: In each region.
        last_neurons: In the last region instead. Hebbian synapses recall better from more of them.
        inhibitory: The share of them, at the end, that only inhibit.
        lateral: False leaves out the synapses within each region.
        reach: How many of a neuron's currents those synapses reach: the charge, then the shunt, then the gate.
        cells: Graded cells that hear the last region through Hebbian synapses.
        feed_forward: Units of the gated layer after each region.
        dropout: The share of the embedding and of each stage's change that training drops.
        precision: Of the products between regions. Lateral currents and states stay in float32.
    """

    width: Count = 208
    depth: Count = 2
    neurons: Count = 256
    last_neurons: Count | None = None
    inhibitory: Share = 0.2
    lateral: bool = True
    reach: Annotated[int, msgspec.Meta(ge=1, le=3)] = 3
    cells: Annotated[int, msgspec.Meta(ge=0)] = 0
    feed_forward: Annotated[int, msgspec.Meta(ge=0)] = 0
    dropout: DropoutRate = 0.0
    precision: Precision = "float32"

    def __post_init__(self) -> None:
        if self.cells and not Layout(Wiring(), self.last_neurons or self.neurons, self.inhibitory).excitatory.any():
            raise UrchinError("Hebbian cells hear excitatory neurons, and there are none: lower inhibitory")

    def build(self, key: PRNGKeyArray, log_unigram: Float[Array, " vocab"] | None = None) -> Flagship:
        """A new model that starts near `log_unigram`."""
        head_key, *keys = jax.random.split(key, 1 + self.depth)
        weight = 0.3 * jax.random.normal(head_key, (self.vocab_size, self.width)) / self.width**0.5
        head = DenseHead(weight, jnp.zeros(self.vocab_size) if log_unigram is None else log_unigram)
        stages = tuple(self._stage(key, last=place == self.depth) for place, key in enumerate(keys, 1))
        return Flagship(None, head, stages, Norm(self.width), self.dropout)

    def _stage(self, key: PRNGKeyArray, last: bool) -> Stage:
        n = self.last_neurons if last and self.last_neurons else self.neurons
        width, precision, keys = self.width, self.precision, jax.random.split(key, 5)
        leaks = 0.05 + 0.9 * evenly_spread(n)
        spread = jnp.sqrt((1 - leaks) / (1 + leaks))  # of the membrane, at the start
        layout = Layout(Wiring(), n, self.inhibitory)
        strength = 0.25 * jnp.abs(jax.random.normal(keys[0], (n, self.reach * n))) / n**0.5
        strength *= balancing_gains(layout)[:, None]
        synapse = Synapse(strength, jnp.asarray(layout.excitatory), jnp.ones(strength.shape, bool))
        senders = int(layout.excitatory.sum())
        return Stage(
            Norm(width),
            Linear(width, 3 * n, precision, keys[1], width**-0.5),
            Region(ShuntingNeuron(tau_for(leaks), 1.5 * spread), synapse if self.lateral else None),
            Linear(n, width, precision, keys[2], n**-0.5),
            HebbianCells(width, senders, self.cells, precision, keys[3]) if last and self.cells else None,
            FeedForward(width, self.feed_forward, precision, keys[4]) if self.feed_forward else None,
        )
