"""The exact loss of each token of a stream, in constant memory."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import equinox as eqx
import numpy as np
from jaxtyping import Array, Bool, Float, Integer, PyTree

from urchin.dynamics import Mode, Serial
from urchin.inference.padding import pad_to
from urchin.losses.exact import token_losses
from urchin.models import LanguageModel

WINDOW = 2048
"""The most tokens that one compiled call takes."""

Piece = tuple[Integer[np.ndarray, " time"], Integer[np.ndarray, " time"], Bool[np.ndarray, " time"]]
"""Inputs, their next tokens, and where documents start."""


class PieceLosses(NamedTuple):
    """One piece's loss for each token in nats, the most sweeps it took, and the spikes that it left unsettled."""

    nats: Float[np.ndarray, " time"]
    sweeps: int
    changed: int


def score_stream(model: LanguageModel, pieces: Iterable[Piece], mode: Mode = Serial()) -> Iterator[PieceLosses]:
    """Score pieces of any length as they come, carrying the state from each to the next."""
    state = model.rest()
    for piece in pieces:
        nats, sweeps, changed = [np.zeros(0, np.float32)], 0, 0
        for valid, inputs, targets, reset in windows(*piece):
            state, losses, took, left = _score(model, state, inputs, targets, valid, reset, mode)
            nats.append(np.asarray(losses)[valid])
            sweeps, changed = max(sweeps, int(took)), changed + int(left)
        yield PieceLosses(np.concatenate(nats), sweeps, changed)


def windows(*arrays: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Cut arrays of one length into windows, each led by its validity mask. Padding keeps to three compiled shapes."""
    total = len(arrays[0])
    for start in range(0, total, WINDOW):
        length = min(WINDOW, total - start)
        size = next(size for size in (32, 256, WINDOW) if size >= length)
        parts = (pad_to(array[start : start + length], size) for array in arrays)
        yield np.arange(size) < length, *(part if part.dtype == bool else part.astype(np.int32) for part in parts)


@eqx.filter_jit
def _score(
    model: LanguageModel, state: PyTree, inputs: Any, targets: Any, valid: Any, reset: Any, mode: Mode
) -> tuple[PyTree, Array, Array, Array]:
    state, features, info = model(state, inputs, valid, reset, mode=mode)
    return state, token_losses(model.head, features, targets), info.sweeps, info.changed
