"""The URCHIN language model: an embedding, one recurrent spiking region, and a head on its voltages."""

from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Integer, PRNGKeyArray

from urchin.dynamics import Mode, Ports, Region, RegionConfig, RegionState, Serial
from urchin.models.contract import Info, LanguageModel, ModelConfig
from urchin.models.factored_head import FactoredHead
from urchin.models.heads import DenseHead, Head


class Urchin(LanguageModel):
    """drive = gain * LayerNorm(embedding[token]); the features are the region's membrane voltages."""

    embedding: Float[Array, "vocab inputs"]
    region: Region
    head: Head
    gain: float = eqx.field(static=True, default=1.0)
    ports: Ports = eqx.field(static=True, default=Ports())

    @property
    def regions(self) -> tuple[Region, ...]:
        return (self.region,)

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
        drive = self.gain * jax.nn.standardize(self.embedding[tokens])
        state, activity = mode(self.region, state, self.ports.feed(drive), valid, reset)
        return state, self.ports.features(activity.voltage), Info((activity,))


class UrchinConfig(ModelConfig, frozen=True, kw_only=True, tag="urchin"):
    """URCHIN as published.

    Args:
        vocab_size: The number of tokens.
        region: The spiking core.
        gain: The fixed scale of the input current, a_drive in the paper.
        head: `"factored"` samples and trains far faster than the published dense head, at some cost in loss.
    """

    region: RegionConfig = RegionConfig()
    gain: float = 1.0
    head: Literal["dense", "factored"] = "dense"

    def build(self, key: PRNGKeyArray, log_unigram: Float[Array, " vocab"] | None = None) -> Urchin:
        """A new model. The balanced start predicts `log_unigram`; the paper's does not use it."""
        embedding_key, region_key, head_key = jax.random.split(key, 3)
        layout = self.region.layout
        inputs, shape = int(layout.driven.sum()), (self.vocab_size, int(layout.read.sum()))
        paper = self.region.init == "paper"
        bias = jnp.zeros(self.vocab_size) if paper or log_unigram is None else log_unigram
        weight = jax.random.uniform(head_key, shape, minval=-1) * (1 if paper else 0.1) / shape[1] ** 0.5
        embedding = jax.random.normal(embedding_key, (self.vocab_size, inputs)) * (1 if paper else 0.3)
        head = DenseHead(weight, bias) if self.head == "dense" else FactoredHead.from_start(weight, bias)
        region = self.region.build(region_key)
        return Urchin(embedding=embedding, region=region, head=head, gain=self.gain, ports=layout.ports)
