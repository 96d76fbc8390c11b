"""The residual stack that is SpikeGPT with spikes, RWKV-4 without them, and a Transformer with attention."""

from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Integer, PRNGKeyArray, PyTree

from urchin.dynamics import Activity, Mode, Neuron, Past, Region, RegionState, Serial, Variables, arctan, spike
from urchin.models.attention import Attention
from urchin.models.contract import Info, LanguageModel
from urchin.models.heads import Head
from urchin.models.sublayers import ChannelMix, Mask, Norm, dropout
from urchin.models.time_mix import TimeMix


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


class BlockState(NamedTuple):
    """One layer's state. A continuous layer has no neurons."""

    mixer: PyTree
    channels: Array
    neurons: tuple[RegionState, ...]


class Block(eqx.Module):
    """x += fire(mixer(norm(x))), then x += fire(channels(norm(x))). Without a region, `fire` is the identity."""

    mixer_norm: Norm
    mixer: TimeMix | Attention
    channel_norm: Norm
    channels: ChannelMix
    region: Region | None

    def rest(self) -> BlockState:
        """The state at a document's start."""
        neurons = () if self.region is None else (self.region.rest(), self.region.rest())
        return BlockState(self.mixer.rest(), self.channels.rest(), neurons)

    def __call__(
        self, state: BlockState, x: Float[Array, "time width"], valid: Mask, reset: Mask, mode: Mode
    ) -> tuple[BlockState, Float[Array, "time width"], tuple[Activity, ...]]:
        fired: list[tuple[RegionState, Activity]] = []

        def fire(current: Array) -> Array:
            if self.region is None:
                return current
            # Serial in every mode: under a steady current each spike moves the next, so sweeps would crawl.
            fired.append(Serial()(self.region, state.neurons[len(fired)], current, valid, reset))
            return fired[-1][1].spikes

        mixer, mixed = self.mixer(state.mixer, self.mixer_norm(x), valid, reset, mode)
        x = x + fire(mixed)
        channels, mixed = self.channels(state.channels, self.channel_norm(x), valid, reset)
        x = x + fire(mixed)
        return BlockState(mixer, channels, tuple(after for after, _ in fired)), x, tuple(did for _, did in fired)


class Stack(LanguageModel):
    """An embedding (binary, if the blocks spike), the blocks, and a head.

    The arrays of `blocks` and of the state have a leading axis of layers. One block is compiled, whatever the depth.
    """

    embedding: Float[Array, "vocab width"] | None
    first_norm: Norm
    blocks: Block
    last_norm: Norm
    head: Head
    dropout: float = eqx.field(static=True, default=0.0)
    rematerialise: bool = eqx.field(static=True, default=False)
    roles: ClassVar = {"blocks": "stacked"}

    @property
    def depth(self) -> int:
        """The number of layers."""
        return self.blocks.mixer_norm.scale.shape[0]

    @property
    def regions(self) -> tuple[Region, ...]:
        return () if self.blocks.region is None else (self.blocks.region,) * (2 * self.depth)

    def rest(self) -> BlockState:
        return jax.vmap(Block.rest)(self.blocks)

    def __call__(
        self,
        state: BlockState,
        tokens: Integer[Array, " time"],
        valid: Mask = None,
        reset: Mask = None,
        *,
        mode: Mode = Serial(),
        key: PRNGKeyArray | None = None,
    ) -> tuple[BlockState, Float[Array, "time width"], Info]:
        def layer(x: Array, own: tuple[Block, BlockState, Array | None]) -> tuple[Array, tuple[BlockState, PyTree]]:
            block, state, key = own
            state, x, activity = block(state, x, valid, reset, mode)
            return dropout(x, self.dropout, key), (state, activity)

        x = (self.head.weight if self.embedding is None else self.embedding)[tokens]
        x = self.first_norm(reaches_zero(x) if self.regions else x)
        keys = None if key is None or self.dropout == 0 else jax.random.split(key, self.depth)
        body = jax.checkpoint(layer, prevent_cse=False) if self.rematerialise else layer
        x, (state, stacked) = lax.scan(body, x, (self.blocks, state, keys))
        activity = tuple(jax.tree.map(lambda x, n=n: x[n], record) for n in range(self.depth) for record in stacked)
        return state, self.last_norm(x), Info(activity)
