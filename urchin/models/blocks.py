"""A model described as a list of blocks, and the blocks that the flagship is made of."""

from typing import Annotated, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import msgspec
from jaxtyping import Array, Float, PRNGKeyArray

from urchin.config import Config, Count
from urchin.dynamics import Ports, Region, RegionConfig, RegionState
from urchin.errors import UrchinError
from urchin.kernels.standardise import standardise
from urchin.models.contract import HeadedConfig
from urchin.models.heads import Head
from urchin.models.hebbian import HebbianCells, HebbianState, senders_of
from urchin.models.stack import Block, BlockResult, Context, Stack
from urchin.models.sublayers import DropoutRate, Linear, Norm

Units = Annotated[int, msgspec.Meta(ge=0)]


class BlockConfig(Config, frozen=True, tag=None):
    """A block's description. Subclass it with a `tag`, and write `build`."""

    grows_with_width: ClassVar[tuple[str, ...]] = ()

    def build(self, key: PRNGKeyArray, model: "BlocksConfig", place: int) -> Block:
        """A new block for `model.blocks[place]`. It reads and writes `model.width` channels."""
        raise NotImplementedError(f"{type(self).__name__} needs build(key, model, place).")


class BlockStack(Stack):
    """Blocks on a real-valued stream that starts as the token's embedding and ends, normalised, as the features."""

    embedding: Float[Array, "vocab width"] | None
    head: Head
    stages: tuple[Block, ...]
    last_norm: Norm

    @property
    def chain(self) -> tuple[Block, ...]:
        return self.stages

    def leave(self, x: Float[Array, "time width"]) -> Float[Array, "time width"]:
        return self.last_norm(x)


class BlocksConfig(HeadedConfig, frozen=True, tag="blocks"):
    """Any blocks, in order, with one matrix as embedding and head.

    Args:
        blocks: Such as `RegionBlockConfig`, `HebbianConfig`, `FeedForwardConfig` and your own.
        width: Columns of the embedding, and channels between the blocks.
        dropout: The share of the embedding and of each block's output that training drops.
    """

    blocks: tuple[BlockConfig, ...] = ()
    width: Count = 128
    dropout: DropoutRate = 0.0

    @property
    def grows_with_width(self) -> tuple[str, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return tuple(f"blocks.{n}.{path}" for n, block in enumerate(self.blocks) for path in block.grows_with_width)

    def build(self, key: PRNGKeyArray, log_unigram: Float[Array, " vocab"] | None = None) -> BlockStack:
        """A new model that starts near `log_unigram`."""
        head_key, *keys = jax.random.split(key, 1 + len(self.blocks))
        weight = 0.3 * jax.random.normal(head_key, (self.vocab_size, self.width)) / self.width**0.5
        stages = tuple(block.build(keys[place], self, place) for place, block in enumerate(self.blocks))
        head = self.build_head(head_key, weight, log_unigram)
        return BlockStack(None, head, stages, Norm(self.width), dropout=self.dropout)


class FeedForward(Block):
    """down(value * silu(gate)), where value, gate = up(norm(x))."""

    norm: Norm
    up: Linear
    down: Linear

    def __call__(self, state: None, x: Float[Array, "time width"], context: Context) -> BlockResult:
        value, gate = jnp.split(self.up(self.norm(x)), 2, axis=-1)
        return None, self.down(value * jax.nn.silu(gate)), ()


class FeedForwardConfig(BlockConfig, frozen=True, tag="feed_forward"):
    """A gated layer of `units` units, without a memory."""

    units: Count
    grows_with_width = ("units",)

    def build(self, key: PRNGKeyArray, model: BlocksConfig, place: int) -> FeedForward:
        (up_key, down_key), width = jax.random.split(key), model.width
        down = Linear(self.units, width, down_key, 0.5 * self.units**-0.5)
        return FeedForward(Norm(width), Linear(width, 2 * self.units, up_key), down)


class Hebbian(Block):
    """`HebbianCells` that read norm(x) and hear the latest region before them."""

    norm: Norm
    cells: HebbianCells

    def rest(self) -> HebbianState:
        return self.cells.rest()

    def __call__(self, state: HebbianState, x: Float[Array, "time width"], context: Context) -> BlockResult:
        spikes = context.activity[-1].spikes
        if spikes.shape[-1] != len(self.cells.senders):
            raise UrchinError("Hebbian cells hear the latest region before them: give its block's config a `region`.")
        return *self.cells(state, self.norm(x), spikes, context.valid, context.reset), ()


class HebbianConfig(BlockConfig, frozen=True, tag="hebbian"):
    """`cells` graded cells that hear, through Hebbian synapses, the latest block before them that has a `region`."""

    cells: Count
    grows_with_width = ("cells",)

    def build(self, key: PRNGKeyArray, model: BlocksConfig, place: int) -> Hebbian:
        regions = [region for block in model.blocks[:place] if (region := getattr(block, "region", None))]
        if not regions:
            raise UrchinError(f"The Hebbian cells of block {place} hear a region's spikes: put a region before them.")
        return Hebbian(
            Norm(model.width), HebbianCells(model.width, senders_of(regions[-1]), self.cells, "float32", key)
        )


class RegionBlockState(NamedTuple):
    """All that a region's block remembers."""

    neurons: RegionState
    synapses: HebbianState | None


class RegionBlock(Block):
    """The region takes inward(norm(x)), and the output is outward(standardise(voltage)).

    Neurons that have a gate give outward(voltage * silu(gate)) instead. What the cells recall is added to that, and
    then what the feed-forward layer makes of the sum.
    """

    norm: Norm
    inward: Linear
    region: Region
    outward: Linear
    cells: HebbianCells | None
    feed_forward: FeedForward | None
    ports: Ports = eqx.field(static=True)

    def rest(self) -> RegionBlockState:
        return RegionBlockState(self.region.rest(), None if self.cells is None else self.cells.rest())

    def __call__(self, state: RegionBlockState, x: Float[Array, "time width"], context: Context) -> BlockResult:
        normed, synapses, masks = self.norm(x), state.synapses, (context.valid, context.reset)
        neurons, activity = context.mode(self.region, state.neurons, self.ports.feed(self.inward(normed)), *masks)
        voltage, gate = self.ports.features(activity.voltage), activity.outputs.get("gate")
        read = standardise(voltage) if gate is None else voltage * jax.nn.silu(self.ports.features(gate))
        output = self.outward(read)
        if self.cells is not None and synapses is not None:
            synapses, recalled = self.cells(synapses, normed, activity.spikes, *masks)
            output += recalled
        if self.feed_forward is not None:
            output += self.feed_forward(None, x + output, context)[1]
        return RegionBlockState(neurons, synapses), output, (activity,)


class RegionBlockConfig(BlockConfig, frozen=True, tag="region"):
    """A region of spiking neurons between two matrices.

    Args:
        region: Its neurons, synapses and wiring.
        cells: Hebbian cells beside it, which read its own input. A `HebbianConfig` after it reads its result.
        feed_forward: Units of a gated layer after it, under the same dropout.
    """

    region: RegionConfig = RegionConfig()
    cells: Units = 0
    feed_forward: Units = 0
    grows_with_width = ("region.neurons", "cells", "feed_forward")

    def build(self, key: PRNGKeyArray, model: BlocksConfig, place: int) -> RegionBlock:
        keys, width, layout = jax.random.split(key, 5), model.width, self.region.layout
        region = self.region.build(keys[0])
        return RegionBlock(
            Norm(width),
            Linear(width, region.neuron.inputs_per_neuron * int(layout.driven.sum()), keys[1]),
            region,
            Linear(int(layout.read.sum()), width, keys[2]),
            HebbianCells(width, senders_of(self.region), self.cells, "float32", keys[3]) if self.cells else None,
            FeedForwardConfig(units=self.feed_forward).build(keys[4], model, place) if self.feed_forward else None,
            layout.ports,
        )
