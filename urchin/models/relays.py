"""Blocks whose neurons are the stream itself: each adds to one channel, and its spikes drive the next block."""

import abc
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from msgspec.structs import replace

from urchin.config import Count
from urchin.dynamics import Region, RegionConfig, RegionState, TwoCompartmentConfig
from urchin.errors import UrchinError
from urchin.kernels.matmul import Precision, project
from urchin.kernels.routed import routed
from urchin.kernels.standardise import standardise
from urchin.models.blocks import BlockConfig, BlocksConfig
from urchin.models.stack import Block, BlockResult, Context
from urchin.models.word_classes import Usage, class_count

RELAYING = RegionConfig(neuron=TwoCompartmentConfig(), lateral=False)


def heard(context: Context, width: int, graded: bool) -> Float[Array, "time width"]:
    """The latest region's spikes, or with `graded` its standardised voltages."""
    if not context.activity or context.activity[-1].spikes.shape[-1] != width:
        raise UrchinError(f"This block hears a region of {width} neurons: put a token_table or a relay before it.")
    return standardise(context.activity[-1].voltage) if graded else context.activity[-1].spikes


class Relay(Block):
    """A region with one neuron a channel. Its last current is the stream, and its voltage the new stream."""

    region: Region
    residual = False

    def rest(self) -> RegionState:
        return self.region.rest()

    @abc.abstractmethod
    def currents(self, context: Context) -> Float[Array, "time inputs"]:
        """The neurons' other currents."""

    def __call__(self, state: RegionState, x: Float[Array, "time width"], context: Context) -> BlockResult:
        drive = jnp.concatenate([self.currents(context), x], axis=1)
        state, activity = context.mode(self.region, state, drive, context.valid, context.reset)
        return state, activity.voltage, (activity,)


class TableRelay(Relay):
    """The currents are a row of a table: a frequent token's own, and its class's for any other."""

    table: Float[Array, "rows inputs"]
    row_of: Int[Array, " vocab"]
    roles: ClassVar = {"table": "embedding"}

    def currents(self, context: Context) -> Float[Array, "time inputs"]:
        return self.table[self.row_of[context.tokens]]

    def fitted_to(self, usage: Usage) -> "TableRelay":
        """With the training text's frequent tokens and classes."""
        frequent = len(self.table) - class_count(len(self.row_of))
        rank, classes = np.argsort(np.argsort(-usage.counts, kind="stable")), usage.places // usage.class_size
        rows = jnp.asarray(np.where(rank < frequent, rank, frequent + classes), jnp.int32)
        return eqx.tree_at(lambda relay: relay.row_of, self, rows)


class SpikeRelay(Relay):
    """The currents are the latest region's spikes, through the one of several matrices that the token picks."""

    weights: Float[Array, "routes width inputs"]
    salt: int = eqx.field(static=True)
    graded: bool = eqx.field(static=True)
    precision: Precision = eqx.field(static=True, default="float32")
    roles: ClassVar = {"weights": "routed"}

    def currents(self, context: Context) -> Float[Array, "time inputs"]:
        routes, width, _ = self.weights.shape
        spikes, tokens = heard(context, width, self.graded), context.tokens.astype(jnp.int32)
        if routes == 1:
            return project(spikes, self.weights[0], self.precision)
        # Tokens that share a matrix here are parted in the next block.
        return routed(spikes, self.weights, (tokens + self.salt * (tokens // routes)) % routes, self.precision)


def _region_for(region: RegionConfig, width: int, key: PRNGKeyArray) -> tuple[Region, int]:
    """The region, and the number of its currents beside the stream."""
    built = replace(region, neurons=width).build(key)
    if built.neuron.inputs_per_neuron < 2:
        raise UrchinError(
            f"A relay's neuron takes the stream as its last current, and {type(built.neuron).__name__} has no other: "
            "give it an inputs_per_neuron of 2 or more."
        )
    return built, (built.neuron.inputs_per_neuron - 1) * width


class TokenTableConfig(BlockConfig, frozen=True, tag="token_table"):
    """A region as wide as the stream, driven by the token alone.

    Args:
        frequent: How many tokens have a row of their own.
        region: Its neurons. The stream sets their number.
    """

    frequent: Count = 1024
    region: RegionConfig = RELAYING

    def build(self, key: PRNGKeyArray, model: BlocksConfig, place: int) -> TableRelay:
        (region, inputs), vocab = _region_for(self.region, model.width, key), model.vocab_size
        rows = min(self.frequent, vocab) + class_count(vocab)
        table = 0.7 * jax.random.normal(jax.random.fold_in(key, 1), (rows, inputs))
        return TableRelay(region, table, jnp.arange(vocab, dtype=jnp.int32) % rows)


class RelayConfig(BlockConfig, frozen=True, tag="relay"):
    """A region as wide as the stream, driven by the spikes of the one before it.

    Args:
        routes: How many matrices there are, of which each token uses one. They start alike.
        region: Its neurons. The stream sets their number.
        graded: It reads that region's voltages, and not its spikes.
    """

    routes: Count = 1
    region: RegionConfig = RELAYING
    graded: bool = False

    def build(self, key: PRNGKeyArray, model: BlocksConfig, place: int) -> SpikeRelay:
        region, inputs = _region_for(self.region, model.width, key)
        weight = jax.random.normal(jax.random.fold_in(key, 1), (model.width, inputs)) / model.width**0.5
        return SpikeRelay(region, jnp.tile(weight, (self.routes, 1, 1)), place, self.graded)
