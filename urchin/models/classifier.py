"""PHCSSM's time-series classifier: an encoder, a spiking region, and a linear head on its mean voltage."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from urchin.config import Config
from urchin.dynamics import Mode, Ports, Region, RegionConfig, RegionState, Serial
from urchin.kernels.standardise import standardise
from urchin.models.contract import Info
from urchin.models.sublayers import DropoutRate, dropout


class Progress(eqx.Module):
    """The region's state, and the sum and the number of the voltages read so far."""

    region: RegionState
    total: Float[Array, "*batch outputs"]
    count: Float[Array, "*batch"]


class SeriesClassifier(eqx.Module):
    """drive = dropout(gain * LayerNorm(encoder(token))); logits = head(the mean voltage so far)."""

    encoder: eqx.nn.Linear
    region: Region
    head: eqx.nn.Linear
    ports: Ports = eqx.field(static=True, default=Ports())
    gain: float = eqx.field(static=True, default=1.0)
    dropout: float = eqx.field(static=True, default=0.0)
    roles: ClassVar = {"head": "head"}

    @property
    def regions(self) -> tuple[Region, ...]:
        """The spiking regions, in the order of `Info.activity`."""
        return (self.region,)

    def rest(self) -> Progress:
        """The state at a series' start."""
        return Progress(self.region.rest(), jnp.zeros(self.head.weight.shape[1]), jnp.zeros(()))

    def __call__(
        self,
        state: Progress,
        tokens: Float[Array, "time features"],
        valid: Bool[Array, " time"],
        *,
        mode: Mode = Serial(),
        key: PRNGKeyArray | None = None,
    ) -> tuple[Progress, Float[Array, " classes"], Info]:
        """The state after `tokens`, the logits of the series so far, and what happened. A `key` switches on dropout."""
        with jax.default_matmul_precision("highest"):  # a GPU's TF32 rounding would flip spikes
            encoded = jax.vmap(self.encoder)(jnp.where(valid[:, None], tokens, 0))
        drive = dropout(self.gain * standardise(encoded), self.dropout, key)
        region, activity = mode(self.region, state.region, self.ports.feed(drive), valid)
        total, count = state.total + self.ports.features(activity.voltage).sum(0), state.count + valid.sum()
        return Progress(region, total, count), self.head(total / jnp.maximum(count, 1)), Info((activity,))


class SeriesClassifierConfig(Config, frozen=True, kw_only=True):
    """The classifier, apart from the sizes that the data decide.

    Args:
        region: The spiking core.
        gain: The fixed scale of the input current.
        dropout: The share of the currents that training drops.
    """

    region: RegionConfig = RegionConfig(neurons=48)
    gain: float = 1.0
    dropout: DropoutRate = 0.02

    def build(self, key: PRNGKeyArray, features: int, classes: int) -> SeriesClassifier:
        """A new model, which holds every class equally likely."""
        encoder_key, region_key = jax.random.split(key)
        region, layout = self.region.build(region_key), self.region.layout
        encoder = eqx.nn.Linear(features, region.neuron.inputs_per_neuron * int(layout.driven.sum()), key=encoder_key)
        # A bias as large as the input lets the input's size survive the LayerNorm.
        encoder = eqx.tree_at(lambda linear: linear.bias, encoder, replace_fn=lambda bias: bias * features**0.5)
        head = jax.tree.map(jnp.zeros_like, eqx.nn.Linear(int(layout.read.sum()), classes, key=key))
        return SeriesClassifier(encoder, region, head, layout.ports, self.gain, self.dropout)
