"""What a language model minimises, and the exact loss that is reported in its place."""

from collections.abc import Callable
from functools import cache, partial
from typing import Annotated, Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import msgspec
import numpy as np
from jaxtyping import Array, Bool, Float, Integer, PRNGKeyArray, PyTree, Real
from msgspec.structs import replace

from urchin.config import Config, Count
from urchin.data.batches import Batch
from urchin.dynamics import Fused, Mode, Parallel, Serial
from urchin.errors import UrchinError
from urchin.losses.cross_entropy import cross_entropy, deal
from urchin.losses.exact import token_losses
from urchin.losses.regularisers import branching_ratio, fired, rate_penalty
from urchin.losses.repeats import draw_runs, repeat_penalty
from urchin.losses.sampling import RivalSampler
from urchin.models import DenseHead, Info, LanguageModel, with_precision
from urchin.training.machine import FastestSerial, can_fuse, fastest_precision
from urchin.training.stdp import STDPConfig
from urchin.training.step import Metrics, Objective, Outcome

Weight = Annotated[float, msgspec.Meta(ge=0)]

BRANCHING_ALLOWED = 0.25


class ObjectiveConfig(Config, frozen=True, kw_only=True):
    """Next-token cross-entropy and its regularisers. The defaults are the plain exact loss.

    Args:
        mode: How regions run in training. `"fused"` is the serial mode, as a GPU kernel for each region that fits one.
            `"auto"` takes that if any region does, and else the serial mode.
        sweeps: The parallel mode's fixed count, or None to sweep until it converges.
        loss: `"sampled"` is a sampled softmax, for the dense head. `"auto"` takes it there, and else the exact loss.
        rivals: The number of negative samples that each target is set against.
        draws: How many sets of negative samples share a step's tokens. With more, a rare token is in one more often.
        products: The precision of matrix multiplications in training. `"auto"` takes the faster on this device.
            Weights, states and every reported score stay in float32.
        rate_penalty: The weight of firing rates outside `rate_band`.
        rate_band: The lowest and highest firing rate that a neuron has for free.
        branching_penalty: The weight of a branching ratio above 0.25. It teaches a region to settle in few sweeps.
        repeat_penalty: The weight of staying in a run of one repeated token. It keeps samples from looping.
        stdp: Spike-timing plasticity beside the gradient step, rewarded by a loss below its recent mean.
    """

    mode: Literal["serial", "parallel", "fused", "auto"] = "serial"
    sweeps: Count | None = None
    loss: Literal["exact", "sampled", "auto"] = "exact"
    rivals: Count = 1024
    draws: Annotated[int, msgspec.Meta(ge=1, le=1024)] = 1
    products: Literal["float32", "bfloat16", "auto"] = "float32"
    rate_penalty: Weight = 0.0
    rate_band: tuple[float, float] = (0.05, 0.3)
    branching_penalty: Weight = 0.0
    repeat_penalty: Weight = 0.0
    stdp: STDPConfig | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.rate_band[0] <= self.rate_band[1] <= 1:
            raise UrchinError(f"rate_band is {list(self.rate_band)}: give the lower rate first, both from 0 to 1")

    def chosen_for(self, model: LanguageModel) -> "ObjectiveConfig":
        """These settings, with each `"auto"` decided for this device and `model`, which may be only shapes."""
        choices = {
            "mode": lambda: "fused" if can_fuse(model.regions) else "serial",
            "loss": lambda: "sampled" if type(model.head) is DenseHead else "exact",
            "products": fastest_precision,
        }
        return replace(self, **{name: choose() for name, choose in choices.items() if getattr(self, name) == "auto"})

    def build(self, counts: Real[np.ndarray, " vocab"], text: Integer[np.ndarray, " time"] | None = None) -> Objective:
        """The objective for a corpus with these token counts. With its tokens, the negative samples are better."""
        if self.mode == "fused" and jax.default_backend() != "gpu":
            raise UrchinError("The fused mode is a GPU kernel, and JAX sees no GPU. Use the serial mode.")
        sampler = cache(lambda: RivalSampler(counts, self.rivals, text))

        def objective(model: LanguageModel, batch: Batch, key: PRNGKeyArray, carry: PyTree = None) -> Outcome:
            chosen, (dropout_key, rivals_key) = self.chosen_for(model), jax.random.split(key)
            given, model = model, with_precision(model, "bfloat16") if chosen.products == "bfloat16" else model
            in_vain = chosen.mode == "fused" and not can_fuse(model.regions)  # the kernel then says what is in its way
            read = partial(run_batch, model, mode=Fused() if in_vain else chosen._mode(), key=dropout_key)
            if self.repeat_penalty:
                frequencies = jnp.asarray(counts, jnp.float32)
                runs = draw_runs(batch.tokens, batch.targets, frequencies, jax.random.fold_in(key, 2))
                (carry, features, info), of_runs = _read_beside(read, batch, carry, runs.tokens)
                penalty = self.repeat_penalty * repeat_penalty(model.head, of_runs, runs)
            else:
                (carry, features, info), penalty = read(batch.tokens, batch.reset, carry), 0
            rivals = sampler()(rivals_key, deal(batch.tokens.ravel(), self.draws)) if chosen.loss == "sampled" else None
            features, weight = features.reshape(-1, model.head.width), batch.weight.ravel() / batch.weight.size
            loss = cross_entropy(model.head, features, batch.targets.ravel(), weight, rivals, chosen.products)
            on_firing, metrics = self._regularise(model, info)
            signals = self.stdp and self.stdp.signals(given, info, -loss, reset=batch.reset)
            return Outcome(loss + penalty + on_firing, metrics, signals, carry)

        return objective

    def measure(self, model: LanguageModel, batch: Batch, carry: PyTree = None, tokens: int = 2048) -> Metrics:
        """The exact loss in nats a token, whatever loss trains the model, on about `tokens` from across a batch."""
        stride = (batch.tokens.size // tokens) | 1  # odd, so that it meets every place in a window
        return {"loss": exact_loss(model, batch, carry, self._mode(), stride)}

    def _mode(self) -> Mode:
        if self.mode == "fused":
            return FastestSerial()
        return Parallel(self.sweeps) if self.mode == "parallel" else Serial()

    def _regularise(self, model: LanguageModel, info: Info) -> tuple[Array, Metrics]:
        penalty = jnp.zeros(())
        for region, activity in zip(model.regions, info.activity, strict=True):
            if self.rate_penalty:
                penalty += self.rate_penalty * rate_penalty(activity.spikes, *self.rate_band)
            if self.branching_penalty:
                # Every eighth token is enough for a density.
                ratio = branching_ratio(region, activity.voltage[:, ::-8])
                penalty += self.branching_penalty * jax.nn.relu(ratio - BRANCHING_ALLOWED)
        rates = [fired(activity.spikes).mean() for activity in info.activity]
        return penalty, {"firing_rate": jnp.stack(rates).mean()} if rates else {}


@eqx.filter_jit
def exact_loss(
    model: LanguageModel, batch: Batch, carry: PyTree = None, mode: Mode = Serial(), stride: int = 1
) -> Array:
    """The mean loss of every `stride`th token of a batch, in nats."""
    features = run_batch(model, batch.tokens, batch.reset, carry, mode)[1].reshape(-1, model.head.width)
    losses = token_losses(model.head, features[::stride], batch.targets.ravel()[::stride])
    return jnp.average(losses, weights=batch.weight.ravel()[::stride] + 1e-12)


def run_batch(
    model: LanguageModel,
    tokens: Integer[Any, "rows time"],
    reset: Bool[Any, "rows time"],
    states: PyTree = None,
    mode: Mode = Serial(),
    key: PRNGKeyArray | None = None,
) -> tuple[PyTree, Float[Array, "rows time width"], Info]:
    """Run each row on from its state, or else from rest."""

    def row(tokens: Array, reset: Array, state: PyTree, key: PRNGKeyArray | None) -> tuple[PyTree, Array, Info]:
        return model(model.rest() if state is None else state, tokens, None, reset, mode=mode, key=key)

    return jax.vmap(row)(tokens, reset, states, None if key is None else jax.random.split(key, len(tokens)))


def _read_beside(read: Callable[..., Any], batch: Batch, states: PyTree, extra: Array) -> tuple[Any, Array]:
    """What `read` makes of the batch, and the features of `extra` rows. One pass serves both, and is compiled once."""
    rows, more = len(batch.tokens), len(extra)
    states = jax.tree.map(lambda x: jnp.concatenate([x, x[:more]]), states)
    result = read(jnp.concatenate([batch.tokens, extra]), jnp.pad(batch.reset, ((0, more), (0, 0))), states)
    return jax.tree.map(lambda x: x[:rows], result), result[1][rows:]
