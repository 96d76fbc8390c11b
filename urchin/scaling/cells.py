"""How a cell of a study is trained and scored."""

import msgspec
import numpy as np

from urchin.data.cache import TokenStream
from urchin.experiments.presets import TrainConfig
from urchin.inference.scoring import score_stream
from urchin.models import LanguageModel
from urchin.scaling.plan import Cell
from urchin.scaling.study import Study
from urchin.training import ObjectiveConfig


def training_of(study: Study, cell: Cell) -> TrainConfig:
    """Serially, with the exact loss. Lateral synapses keep URCHIN's penalties on firing rate and branching."""
    penalties = {"rate_penalty": 10.0, "branching_penalty": 0.1} if cell.neurons else {}
    return TrainConfig(
        model=cell.model,
        objective=msgspec.structs.replace(ObjectiveConfig(products=study.precision), **penalties),
        optimiser=msgspec.structs.replace(study.optimiser, rate=cell.rate, warmup_steps=cell.warmup_steps),
        batch_size=study.batch_size,
        length=study.length,
        accumulate=study.accumulate,
        tokens=cell.tokens,
        seed=cell.seed,
    )


def loss_in_windows(model: LanguageModel, text: TokenStream, length: int, stride: int) -> float:
    """Nats a token. A window starts from rest every `stride` tokens and scores those that no earlier window did."""
    starts = np.arange(0, max(len(text) - length, 0) + stride, stride)[:, None]
    positions = starts + np.arange(length)
    scored = (positions < len(text)) & ((starts == 0) | (positions >= starts + length - stride))
    inputs, targets, reset = text.gather(positions.ravel() % len(text))
    (losses,) = score_stream(model, [(inputs, targets, reset | (positions == starts).ravel())])
    return float(losses.nats[scored.ravel()].mean(dtype=np.float64))
