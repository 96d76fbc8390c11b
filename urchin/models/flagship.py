"""The flagship: stacked regions of shunting neurons, with one matrix as embedding and head."""

from operator import attrgetter
from typing import Annotated

import msgspec
from jaxtyping import Array, Float, PRNGKeyArray
from msgspec.structs import replace

from urchin.config import Count, Share
from urchin.dynamics import RegionConfig, ShuntingConfig, SynapseConfig
from urchin.errors import UrchinError
from urchin.kernels.matmul import Precision
from urchin.models.blocks import BlocksConfig, BlockStack, RegionBlockConfig, Units
from urchin.models.contract import HeadedConfig
from urchin.models.hebbian import senders_of
from urchin.models.sublayers import DropoutRate, with_precision


class FlagshipConfig(HeadedConfig, frozen=True, tag="flagship"):
    """URCHIN's size, spent on neurons instead of a second vocabulary matrix.

    Args:
        width: Columns of the embedding, and channels between the regions.
        depth: The number of regions.
        neurons: In each region.
        last_neurons: In the last region instead. Hebbian synapses recall better from more of them.
        inhibitory: The share of them, at the end, that only inhibit.
        lateral: False leaves out the synapses within each region.
        reach: How many of a neuron's currents those synapses reach: the charge, then the shunt, then all.
        region: All else about each region: its neuron, delay, wiring, adaptation and plasticity.
        cells: Graded cells that hear the last region through Hebbian synapses.
        feed_forward: Units of the gated layer after each region.
        dropout: The share of the embedding and of each stage's change that training drops.
        precision: Of the matrix multiplications between regions. Lateral currents and states stay in float32.
    """

    width: Count = 208
    depth: Count = 2
    neurons: Count = 256
    last_neurons: Count | None = None
    inhibitory: Share | tuple[Share, ...] = 0.2
    lateral: bool = True
    reach: Annotated[int, msgspec.Meta(ge=1, le=3)] = 3
    region: RegionConfig = RegionConfig(neuron=ShuntingConfig(), synapse=SynapseConfig(scale=0.5))
    cells: Units = 0
    feed_forward: Units = 0
    dropout: DropoutRate = 0.0
    precision: Precision = "float32"
    grows_with_width = ("neurons", "last_neurons", "cells", "feed_forward")

    def __post_init__(self) -> None:
        super().__post_init__()
        for path in ("neurons", "inhibitory", "lateral", "synapse.reach"):
            if attrgetter(path)(self.region) != attrgetter(path)(RegionConfig()):
                raise UrchinError(f"The flagship sets region.{path} itself: set its {path.split('.')[-1]} instead.")
        if (last := self._stage(last=True)).cells:
            senders_of(last.region)

    def build(self, key: PRNGKeyArray, log_unigram: Float[Array, " vocab"] | None = None) -> BlockStack:
        """A new model that starts near `log_unigram`."""
        stages = (self._stage(last=False),) * (self.depth - 1) + (self._stage(last=True),)
        shared = {name: getattr(self, name) for name in ("vocab_size", "head", "width", "dropout")}
        return with_precision(BlocksConfig(blocks=stages, **shared).build(key, log_unigram), self.precision)

    def _stage(self, last: bool) -> RegionBlockConfig:
        neurons = self.last_neurons if last and self.last_neurons else self.neurons
        synapse = replace(self.region.synapse, reach=None if self.reach == 3 else self.reach)
        region = replace(
            self.region, neurons=neurons, inhibitory=self.inhibitory, lateral=self.lateral, synapse=synapse
        )
        return RegionBlockConfig(region=region, cells=self.cells if last else 0, feed_forward=self.feed_forward)
