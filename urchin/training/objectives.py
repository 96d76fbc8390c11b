"""What a language model minimises, and the exact loss that is reported in its place."""

from typing import Annotated, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import msgspec
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, Real

from urchin.config import Config, Count
from urchin.data.batches import Batch
from urchin.dynamics import Mode, Parallel, Serial
from urchin.errors import UrchinError
from urchin.losses.cross_entropy import cross_entropy
from urchin.losses.exact import token_losses
from urchin.losses.regularisers import branching_ratio, rate_penalty
from urchin.losses.sampling import RivalSampler
from urchin.models import Info, LanguageModel
from urchin.training.stdp import STDPConfig
from urchin.training.step import Metrics, Objective, Outcome

Weight = Annotated[float, msgspec.Meta(ge=0)]

BRANCHING_ALLOWED = 0.25


class ObjectiveConfig(Config, frozen=True, kw_only=True):
    """Next-token cross-entropy and its regularisers. The defaults are the plain exact loss.

    Args:
        mode: How regions run in training. `"fused"` is the serial mode as a GPU kernel.
        sweeps: The parallel mode's fixed count, or None to settle.
        loss: `"sampled"` estimates the normaliser from `rivals` tokens.
        rivals: See `RivalSampler`.
        draws: How many sets of rivals share a step's tokens. With more, a rare token is a rival more often.
        products: The type in which the head's products are taken.
        rate_penalty: The weight of firing rates outside `rate_band`.
        rate_band: The lowest and highest firing rate that a neuron has for free.
        branching_penalty: The weight of a branching ratio above 0.25. It teaches a region to settle in few sweeps.
        stdp: Spike-timing plasticity beside the gradient step, rewarded by a loss below its recent mean.
    """

    mode: Literal["serial", "parallel", "fused"] = "serial"
    sweeps: Count | None = None
    loss: Literal["exact", "sampled"] = "exact"
    rivals: Count = 1024
    draws: Annotated[int, msgspec.Meta(ge=1, le=1024)] = 1
    products: Literal["float32", "bfloat16"] = "float32"
    rate_penalty: Weight = 0.0
    rate_band: tuple[float, float] = (0.05, 0.3)
    branching_penalty: Weight = 0.0
    stdp: STDPConfig | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.rate_band[0] <= self.rate_band[1] <= 1:
            raise UrchinError(f"rate_band is {list(self.rate_band)}: give the lower rate first, both from 0 to 1")

    def build(self, counts: Real[np.ndarray, " vocab"]) -> Objective:
        """The objective for a corpus with these token counts."""
        if self.mode == "fused" and jax.default_backend() != "gpu":
            raise UrchinError("The fused mode is a GPU kernel, and JAX sees no GPU. Use the serial mode.")
        sampler = RivalSampler(counts, self.rivals) if self.loss == "sampled" else None

        def objective(model: LanguageModel, batch: Batch, key: PRNGKeyArray) -> Outcome:
            dropout_key, rivals_key = jax.random.split(key)
            features, info = run_batch(model, batch, self._mode(), dropout_key)
            rivals = None if sampler is None else sampler(rivals_key, self.draws)
            weight = batch.weight.ravel() / batch.weight.size
            loss = cross_entropy(model.head, features, batch.targets.ravel(), weight, rivals, self.products)
            penalty, metrics = self._regularise(model, info)
            signals = self.stdp and self.stdp.signals(model, info, -loss, reset=batch.reset)
            return Outcome(loss + penalty, metrics, signals)

        return objective

    @eqx.filter_jit
    def measure(self, model: LanguageModel, batch: Batch) -> Metrics:
        """The exact loss in nats a token, whatever loss trains the model, on about 2,000 tokens across a batch."""
        features, _ = run_batch(model, batch, self._mode())
        stride = (len(features) // 2048) | 1  # odd, so that it meets every place in a window
        losses = token_losses(model.head, features[::stride], batch.targets.ravel()[::stride])
        return {"loss": jnp.average(losses, weights=batch.weight.ravel()[::stride] + 1e-12)}

    def _mode(self) -> Mode:
        if self.mode == "fused":
            from urchin.dynamics.fused import Fused  # Pallas is slow to import

            return Fused()
        return Serial() if self.mode == "serial" else Parallel(self.sweeps)

    def _regularise(self, model: LanguageModel, info: Info) -> tuple[Array, Metrics]:
        penalty = jnp.zeros(())
        for region, activity in zip(model.regions, info.activity, strict=True):
            if self.rate_penalty:
                penalty += self.rate_penalty * rate_penalty(activity.spikes, *self.rate_band)
            if self.branching_penalty:
                # Every eighth token is enough for a density.
                ratio = branching_ratio(region, activity.voltage[:, ::-8])
                penalty += self.branching_penalty * jax.nn.relu(ratio - BRANCHING_ALLOWED)
        rates = [activity.spikes.mean() for activity in info.activity]
        return penalty, {"firing_rate": jnp.stack(rates).mean()} if rates else {}


def run_batch(
    model: LanguageModel, batch: Batch, mode: Mode, key: PRNGKeyArray | None = None
) -> tuple[Float[Array, "tokens width"], Info]:
    """Run each row from rest. The features come back flat, row after row."""

    def row(tokens: Array, reset: Array, key: PRNGKeyArray | None) -> tuple[Array, Info]:
        return model(model.rest(), tokens, None, reset, mode=mode, key=key)[1:]

    keys = None if key is None else jax.random.split(key, len(batch.tokens))
    features, info = jax.vmap(row)(batch.tokens, batch.reset, keys)
    return features.reshape(-1, features.shape[-1]), info
