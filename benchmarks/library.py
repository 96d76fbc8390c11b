"""The library at work, through the same functions that its commands call."""

from collections.abc import Sequence
from functools import partial

import jax
import numpy as np
from msgspec.structs import replace

from benchmarks.results import Work
from benchmarks.timing import seconds
from benchmarks.workloads import Size
from urchin.data.batches import Batch
from urchin.dynamics import Mode, Serial
from urchin.experiments.language import plan_training
from urchin.experiments.presets import PRESETS, TrainConfig
from urchin.inference.generation import generate
from urchin.inference.scoring import score_stream
from urchin.models import LanguageModel
from urchin.training.loop import SECONDS_PER_CALL, STEPS_PER_CALL, compile_steps, stack_batches

EXACT = {"objective.loss": "exact"}
FACTORED = EXACT | {"model.head": "factored"}


def tuned_size() -> Size:
    """The dimensions of the `tuned` preset."""
    tuned = PRESETS["tuned"]
    return Size(tuned.model.region.neurons, tuned.model.vocab_size, tuned.batch_size, tuned.length)


def preset(size: Size, name: str = "tuned") -> TrainConfig:
    """A preset at another size."""
    model = {"model.region.neurons": size.neurons, "model.vocab_size": size.vocab}
    return PRESETS[name].with_settings(model | {"batch_size": size.batch, "length": size.length})


def flagship(size: Size, quick: bool) -> tuple[TrainConfig, Size]:
    """That preset for the vocabulary of `size`, and its batch's size. A quick run takes the batch of `size` too."""
    config = PRESETS["flagship"]
    size = size if quick else size._replace(batch=config.batch_size, length=config.length)
    return config.with_settings({"model.vocab_size": size.vocab, "batch_size": size.batch, "length": size.length}), size


def new_model(config: TrainConfig) -> LanguageModel:
    """A preset's model before training."""
    return jax.jit(config.model.build)(jax.random.key(0))


class Trainer:
    """What `urchin train` computes, without its logs and checkpoints."""

    def __init__(self, config: TrainConfig, counts: np.ndarray, text: np.ndarray) -> None:
        start, step, self.steps = plan_training(config, config.model, counts, text=text)
        self._start, self._advance = jax.jit(start), compile_steps(step)
        self.restart()

    def restart(self) -> None:
        """Go back to the first step, keeping what is compiled."""
        self.state = jax.block_until_ready(self._start())

    def train(self, batches: Sequence[Batch]) -> object:
        """Take a step on each of up to `STEPS_PER_CALL` batches."""
        self.state, metrics, _ = self._advance(self.state, stack_batches(batches), len(batches))
        return metrics


def training(config: TrainConfig, size: Size, seconds_per_call: float = SECONDS_PER_CALL) -> Work:
    """Training steps, in groups as long as the training loop makes them."""
    trainer = Trainer(replace(config, tokens=10**9), size.counts(), size.text()[0].ravel())
    shape = size.batch, size.length
    masks = np.zeros(shape, bool), np.ones(shape, np.float32)
    batches = [Batch(*size.text(seed), *masks) for seed in range(STEPS_PER_CALL)]
    one_step = partial(trainer.train, batches[:1])
    first, step = seconds(one_step), seconds(one_step)
    count = int(np.clip(seconds_per_call / step, 1, STEPS_PER_CALL))
    objective = config.objective.chosen_for(trainer.state.model)
    note = f"{objective.mode}, {objective.loss} loss, {objective.products}; ready in {first:.1f} s"
    return Work(partial(trainer.train, batches[:count]), count * size.tokens, note)


def scoring(model: LanguageModel, size: Size, mode: Mode = Serial()) -> Work:
    """The exact loss of one text of `size.length` tokens."""
    tokens, targets = size._replace(batch=1).text()
    piece = tokens[0], targets[0], np.zeros(size.length, bool)
    return Work(lambda: list(score_stream(model, [piece], mode)), size.length)


def generation(model: LanguageModel, length: int) -> Work:
    """Sampling `length` tokens at batch 1."""
    return Work(lambda: list(generate(model, [0], length, jax.random.key(0))), length)
