"""A cell's loss in windows as long as those it trained on. How a model bears longer text is another question."""

import equinox as eqx
import numpy as np
from jaxtyping import Array

from urchin.data.batches import Batch
from urchin.data.cache import TokenStream
from urchin.dynamics import Serial
from urchin.losses.exact import token_losses
from urchin.models import LanguageModel
from urchin.training.objectives import run_batch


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
        total += float(_nats(model, Batch(*text.gather(positions % len(text)), scored.astype(np.float32))))
    return total / len(text)


@eqx.filter_jit
def _nats(model: LanguageModel, batch: Batch) -> Array:
    return (
        token_losses(model.head, run_batch(model, batch, Serial())[0], batch.targets.ravel()) * batch.weight.ravel()
    ).sum()
