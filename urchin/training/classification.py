"""What the time-series classifier minimises, and its batches."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray

from urchin.config import Config, Count, Share
from urchin.dynamics import Activity, Parallel, Serial
from urchin.errors import UrchinError
from urchin.losses.regularisers import rate_penalty
from urchin.models import Info
from urchin.training.objectives import Weight
from urchin.training.stdp import STDPConfig
from urchin.training.step import Metrics, Outcome


class Labelled(NamedTuple):
    """Padded tokens [cases, time, features], which of them are real, and each case's class."""

    tokens: np.ndarray | Array
    valid: np.ndarray | Array
    labels: np.ndarray | Array


@dataclasses.dataclass(frozen=True)
class Draws:
    """Endless batches, each drawn afresh, so that batch i depends only on the seed and i."""

    cases: Labelled
    size: int
    seed: int

    def __getitem__(self, step: int) -> Labelled:
        count = len(self.cases.labels)
        rows = np.random.default_rng([self.seed, step]).choice(count, self.size, replace=count < self.size)
        return Labelled(*(values[rows] for values in self.cases))


class ClassifierObjective(Config, frozen=True, kw_only=True):
    """Cross-entropy and PHCSSM's extra losses, as an objective for any model that is called as the classifier is.

    Args:
        sweeps: Train in the parallel mode with this many sweeps. None trains serially.
        rate_penalty: The weight of each neuron's squared distance from `rate`.
        rate: The firing rate to aim for.
        voltage_penalty: The weight of the mean squared voltage.
        flip_penalty: The weight of spikes that change between sweeps, where later sweeps count more. It needs `sweeps`.
        stdp: Switches on STDP, rewarded by a lower loss.
    """

    sweeps: Count | None = None
    rate_penalty: Weight = 1.0
    rate: Share = 0.2
    voltage_penalty: Weight = 0.0
    flip_penalty: Weight = 0.0
    stdp: STDPConfig | None = None

    def __post_init__(self) -> None:
        if self.flip_penalty and (self.sweeps or 0) < 2:
            raise UrchinError("flip_penalty compares sweeps with each other: set sweeps to 2 or more.")

    def __call__(self, model: Any, batch: Labelled, key: PRNGKeyArray) -> Outcome:
        mode = Serial() if self.sweeps is None else Parallel(self.sweeps)

        def row(tokens: Array, valid: Array, key: PRNGKeyArray) -> tuple[Array, Info]:
            return model(model.rest(), tokens, valid, mode=mode, key=key)[1:]

        valid = jnp.asarray(batch.valid)
        logits, info = jax.vmap(row)(jnp.asarray(batch.tokens), valid, jax.random.split(key, len(valid)))
        loss = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels).mean()
        metrics: Metrics = {"loss": loss, "accuracy": 100 * (logits.argmax(1) == batch.labels).mean()}
        for activity in info.activity:
            metrics["firing_rate"] = activity.spikes.mean(where=valid[..., None])
        signals = self.stdp and self.stdp.signals(model, info, -loss, valid)
        return Outcome(loss + sum(self._penalty(activity, valid) for activity in info.activity), metrics, signals)

    def _penalty(self, activity: Activity, valid: Array) -> Array:
        rates = activity.spikes.mean((0, 1), where=valid[..., None])
        penalty = self.rate_penalty * rate_penalty(rates[None], self.rate, self.rate)
        if self.voltage_penalty:
            penalty += self.voltage_penalty * jnp.square(activity.voltage).mean(where=valid[..., None])
        if self.flip_penalty and (flips := activity.settling.flips) is not None:
            # The first sweep's flips are its spikes, so they weigh nothing. Padding never flips.
            penalty += self.flip_penalty * jnp.average(flips.mean(0), weights=jnp.arange(flips.shape[1])) / valid.mean()
        return penalty
