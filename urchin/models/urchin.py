"""The URCHIN language model: an embedding, one recurrent spiking region, and a head on its voltages."""

import math
from typing import Any

import equinox as eqx
import jax
from jaxtyping import Array, Bool, Float, Integer, PRNGKeyArray

from urchin.dynamics import Mode, Ports, Region, RegionConfig, RegionState, Serial
from urchin.kernels.standardise import standardise
from urchin.models.contract import HeadedConfig, Info, LanguageModel
from urchin.models.heads import Head


class Urchin(LanguageModel):
    """drive = gain * LayerNorm(embedding[token]); the features are the region's membrane voltages."""

    embedding: Float[Array, "vocab inputs"]
    region: Region
    head: Head
    gain: float = eqx.field(static=True, default=1.0)
    ports: Ports = eqx.field(static=True, default=Ports())

    def rest(self) -> RegionState:
        return self.region.rest()

    def __call__(
        self,
        state: RegionState,
        tokens: Integer[Array, " time"],
        valid: Bool[Array, " time"] | None = None,
        reset: Bool[Array, " time"] | None = None,
        *,
        mode: Mode = Serial(),
        key: PRNGKeyArray | None = None,
    ) -> tuple[RegionState, Float[Array, "time width"], Info]:
        drive = self.gain * standardise(self.embedding[tokens])
        state, activity = mode(self.region, state, self.ports.feed(drive), valid, reset)
        return state, self.ports.features(activity.voltage), Info((activity,))


class UrchinConfig(HeadedConfig, frozen=True, tag="urchin"):
    """URCHIN as published.

    Args:
        region: The spiking core.
        gain: The fixed scale of the input current, a_drive in the paper.
    """

    region: RegionConfig = RegionConfig()
    gain: float = 1.0

    def build(self, key: PRNGKeyArray, log_unigram: Float[Array, " vocab"] | None = None) -> Urchin:
        """A new model. The balanced initialisation predicts `log_unigram`; the published one does not use it."""
        embedding_key, region_key, head_key = jax.random.split(key, 3)
        region, layout, paper = self.region.build(region_key), self.region.layout, self.region.init == "paper"
        inputs, outputs = region.neuron.inputs_per_neuron * int(layout.driven.sum()), int(layout.read.sum())
        weight = jax.random.uniform(head_key, (self.vocab_size, outputs), minval=-1)
        weight = weight * (1 if paper else 0.1) / outputs**0.5
        embedding = jax.random.normal(embedding_key, (self.vocab_size, inputs)) * (1 if paper else 0.03)
        head = self.build_head(head_key, weight, None if paper else log_unigram)
        return Urchin(embedding=embedding, region=region, head=head, gain=self.gain, ports=layout.ports)

    def size_settings(self, width: int, depth: int) -> dict[str, Any]:
        """As many neurons as match the FLOPs of RWKV at that size."""
        vocab = self.vocab_size
        multiplying = 13 * depth * width**2 + vocab * width  # = neurons^2 + vocab * neurons
        return {"region.neurons": max(1, round((math.sqrt(vocab**2 + 4 * multiplying) - vocab) / 2))}
