"""The layers that are SpikeGPT with spikes, RWKV-4 without them, and a Transformer with attention."""

from operator import itemgetter
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PyTree

from urchin.dynamics import Activity, Neuron, Past, Region, RegionState, Serial, Variables, arctan, spike
from urchin.models.heads import Head
from urchin.models.stack import Block, BlockResult, Context, Stack
from urchin.models.sublayers import Norm, dropout


def reaches_zero(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """1 where x >= 0, with the arctan surrogate. Unlike URCHIN's neuron, SpikeGPT's fires at the threshold itself."""
    return 1 - spike(-x, arctan)


class HardResetLIF(Neuron):
    """SpikeGPT's neuron. It has no parameters, and gradients pass through its reset.

    membrane_t = 0.5 (1 - spikes_{t-1}) membrane_{t-1} + gain current_t
    spikes_t = H(membrane_t - 1)
    """

    size: int = eqx.field(static=True)
    gain: float = eqx.field(static=True, default=1.0)

    def rest(self) -> Variables:
        return {"membrane": jnp.zeros(self.size)}

    def __call__(
        self, past: Past, current: Float[Array, "*time n"]
    ) -> tuple[Float[Array, "*time n"], Float[Array, "*time n"]]:
        membrane = past.membrane(0.5 * (1 - past.spikes), self.gain * current)
        return reaches_zero(membrane - 1), membrane


class LayerState(NamedTuple):
    """One layer's state. A continuous layer has no neurons."""

    mixer: PyTree
    channels: Array
    neurons: tuple[RegionState, ...]


class Layers(Block):
    """Each layer does x += fire(mixer(norm(x))), then x += fire(channels(norm(x))). `fire` is the region, if any.

    The arrays, and those of the state, have a leading axis of layers. One layer is compiled, whatever the depth.
    """

    mixer_norm: Norm
    mixer: Block
    channel_norm: Norm
    channels: Block
    region: Region | None
    dropout: float = eqx.field(static=True)
    rematerialise: bool = eqx.field(static=True)
    residual = False

    @property
    def depth(self) -> int:
        """The number of layers."""
        return self.mixer_norm.scale.shape[0]

    @property
    def regions(self) -> tuple[Region, ...]:
        return super().regions * 2 * self.depth

    def rest(self) -> LayerState:
        neurons = tuple(region.rest() for region in self.regions[:2])
        return jax.vmap(lambda layer: LayerState(layer.mixer.rest(), layer.channels.rest(), neurons))(self)

    def __call__(self, state: LayerState, x: Float[Array, "time width"], context: Context) -> BlockResult:
        def one(x: Array, own: tuple[Layers, LayerState, Array | None]) -> tuple[Array, tuple[LayerState, PyTree]]:
            layer, state, key = own
            state, x, activity = layer._run_one(state, x, context)
            return dropout(x, self.dropout, key), (state, activity)

        keys = None if context.key is None or self.dropout == 0 else jax.random.split(context.key, self.depth)
        body = jax.checkpoint(one, prevent_cse=False) if self.rematerialise else one
        x, (state, stacked) = lax.scan(body, x, (self, state, keys))
        return state, x, tuple(jax.tree.map(itemgetter(n), record) for n in range(self.depth) for record in stacked)

    def _run_one(self, state: LayerState, x: Array, context: Context) -> BlockResult:
        fired: list[tuple[RegionState, Activity]] = []

        def fire(current: Array) -> Array:
            if self.region is None:
                return current
            # Serial in every mode: under a steady current each spike moves the next, so sweeps would crawl.
            fired.append(Serial()(self.region, state.neurons[len(fired)], current, context.valid, context.reset))
            return fired[-1][1].spikes

        mixer, mixed, _ = self.mixer(state.mixer, self.mixer_norm(x), context)
        x = x + fire(mixed)
        channels, mixed, _ = self.channels(state.channels, self.channel_norm(x), context)
        x = x + fire(mixed)
        return LayerState(mixer, channels, tuple(after for after, _ in fired)), x, tuple(did for _, did in fired)


class LayerStack(Stack):
    """An embedding (binary, if the layers spike), the layers, and a head."""

    embedding: Float[Array, "vocab width"] | None
    first_norm: Norm
    blocks: Layers
    last_norm: Norm
    head: Head
    roles: ClassVar = {"blocks": "stacked"}

    @property
    def chain(self) -> tuple[Block, ...]:
        return (self.blocks,)

    def enter(self, rows: Float[Array, "time width"]) -> Float[Array, "time width"]:
        return self.first_norm(reaches_zero(rows) if self.regions else rows)

    def leave(self, x: Float[Array, "time width"]) -> Float[Array, "time width"]:
        return self.last_norm(x)
