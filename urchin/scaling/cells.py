"""How a cell of a study is trained and scored."""

import msgspec
import numpy as np

from urchin.data.batches import Batch
from urchin.data.cache import TokenStream
from urchin.experiments.presets import TrainConfig
from urchin.models import LanguageModel
from urchin.scaling.plan import Cell
from urchin.scaling.study import Study
from urchin.training import ObjectiveConfig
from urchin.training.objectives import exact_loss


def training_of(study: Study, cell: Cell) -> TrainConfig:
    """Serially, with the exact loss. Lateral synapses keep URCHIN's penalties on firing rate and branching."""
    penalties = {"rate_penalty": 10.0, "branching_penalty": 0.1} if cell.neurons else {}
    return TrainConfig(
        model=cell.model,
        objective=msgspec.structs.replace(ObjectiveConfig(products=study.precision), **penalties),
        optimiser=msgspec.structs.replace(study.optimiser, rate=cell.rate, warmup_steps=cell.warmup_steps),
        batch_size=study.batch_size,
        length=study.length,
        carry=study.carry,
        accumulate=study.accumulate,
        tokens=cell.tokens,
        seed=cell.seed,
    )


def loss_in_windows(model: LanguageModel, text: TokenStream, length: int, stride: int, rows: int) -> float:
    """Nats a token. A window starts from rest every `stride` tokens and scores those that no earlier window did.

    `rows` windows run at once.
    """
    starts = np.arange(0, max(len(text) - length, 0) + stride, stride)
    starts = np.pad(starts, (0, -len(starts) % rows), constant_values=len(text))
    total = 0.0
    for group in starts.reshape(-1, rows, 1):
        positions = group + np.arange(length)
        scored = (positions < len(text)) & ((group == 0) | (positions >= group + length - stride))
        batch = Batch(*text.gather(positions % len(text)), scored.astype(np.float32))
        total += float(exact_loss(model, batch)) * int(scored.sum())
    return total / len(text)
