"""Everything that decides a language model's training, and the named settings."""

import msgspec

from urchin.config import Config, Count, Positive, Seed
from urchin.dynamics import RegionConfig
from urchin.models import (
    EventsConfig,
    FlagshipConfig,
    GRUConfig,
    ModelConfig,
    RWKVConfig,
    SpikeGPTConfig,
    TransformerConfig,
    UrchinConfig,
)
from urchin.training.objectives import ObjectiveConfig
from urchin.training.optimisers import OptimiserConfig


class TrainConfig(Config, frozen=True, kw_only=True):
    """How to train a language model. With the text and the tokenizer, it decides the weights.

    Args:
        model: The architecture. Its `vocab_size` is that of the tokenizer to train; a given tokenizer overrides it.
        objective: The mode, the loss and the regularisers.
        optimiser: AdamW and its schedule.
        batch_size: Windows in a step, over all devices.
        length: Tokens in a window. Gradients reach back no further.
        carry: Start each window from the state in which the one before it ended, as scoring and sampling do
            (truncated backpropagation through time). Otherwise each starts from rest.
        accumulate: Take a step's gradient in this many parts, to save memory.
        epochs: Passes over the text.
        tokens: Train on this many tokens instead, rounded up to whole steps.
        seed: Decides the starting weights, the order of the windows and every other draw.
    """

    model: ModelConfig = UrchinConfig()
    objective: ObjectiveConfig = ObjectiveConfig()
    optimiser: OptimiserConfig = OptimiserConfig()
    batch_size: Count = 32
    length: Count = 128
    carry: bool = True
    accumulate: Count = 1
    epochs: Positive = 10.0
    tokens: Count | None = None
    seed: Seed = 0


# SpikeGPT's published optimiser, at a rate that suits this size.
_STACK = OptimiserConfig(rate=3e-3, weight_decay=0.1, decay_vectors=True, final=0.1)
_MUON = OptimiserConfig(rate=4e-2, weight_decay=0.075, muon=2.0, lateral=0.2)
_QUICK = msgspec.structs.replace(_MUON, rate=0.028, beta1=0.7, muon=1.0)
_EXACT = ObjectiveConfig(mode="auto", products="auto")
_SAMPLED = ObjectiveConfig(mode="auto", loss="auto", draws=8, products="auto", repeat_penalty=0.03)
_EVENTS = TrainConfig(
    model=EventsConfig(), objective=_EXACT, optimiser=OptimiserConfig(weight_decay=0.075, muon=2.0), batch_size=64
)

PRESETS: dict[str, TrainConfig] = {
    "paper": TrainConfig(
        model=UrchinConfig(region=RegionConfig(init="paper"), gain=0.4),
        objective=ObjectiveConfig(mode="parallel", sweeps=13),
        optimiser=OptimiserConfig(rate=1e-2),
        carry=False,
    ),
    "tuned": TrainConfig(
        objective=msgspec.structs.replace(
            _SAMPLED, rivals=512, draws=16, rate_penalty=10.0, rate_band=(0.08, 0.3), branching_penalty=0.1
        ),
        optimiser=OptimiserConfig(beta1=0.7, weight_decay=0.1),
        batch_size=128,
        length=64,
    ),
    "flagship": TrainConfig(
        model=FlagshipConfig(width=192, neurons=128, last_neurons=352, reach=1, cells=160, feed_forward=448),
        objective=msgspec.structs.replace(_SAMPLED, rate_penalty=100.0, rate_band=(0.03, 0.1), branching_penalty=0.3),
        optimiser=_QUICK,
        batch_size=64,
        accumulate=2,  # half of the batch stays in a processor's cache
    ),
    "events": _EVENTS,
    "dense": _EVENTS.with_settings({"model.graded": True, "model.width": 160, "model.depth": 2, "model.routes": 20}),
    "spikegpt": TrainConfig(model=SpikeGPTConfig(), objective=_EXACT, optimiser=_STACK),
    "rwkv": TrainConfig(model=RWKVConfig(), objective=_EXACT, optimiser=_STACK),
    "transformer": TrainConfig(model=TransformerConfig(heads=7), objective=_EXACT, optimiser=_STACK),
    "gru": TrainConfig(
        model=GRUConfig(width=400, embedding_width=208, tied=True), objective=_SAMPLED, optimiser=_MUON, batch_size=128
    ),
    "tied_transformer": TrainConfig(
        model=TransformerConfig(width=198, depth=2, heads=3, tied=True),
        objective=_SAMPLED,
        optimiser=msgspec.structs.replace(_QUICK, beta1=0.8, weight_decay=0.1),
        batch_size=64,
    ),
}
"""`paper` is the published method. `tuned` has the same equations and size, and trains faster and better.
`flagship` is a better spiking model of that size, and `gru` and `tied_transformer` are its controls. `events` is driven
by spikes, and `dense` is its control without them, at as many operations. `spikegpt`, `rwkv` and `transformer` have
URCHIN's number of parameters, and learning rates that are not tuned."""

DEMO_SETTINGS = {"model.vocab_size": 4096, "batch_size": 32, "epochs": 3}
"""What suits the small text of `--demo`."""
