"""The exact loss of each token of a stream, in constant memory."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import equinox as eqx
import numpy as np
from jaxtyping import Array, Bool, Float, Integer, PyTree

from urchin.dynamics import Mode, Parallel, Serial
from urchin.inference.padding import pad_to
from urchin.losses.exact import token_losses
from urchin.models import LanguageModel

WINDOW = 2048
"""The most tokens that one compiled call takes."""
SIZES = (16, 128, WINDOW)
"""The lengths that are compiled. Text between two of them is taken in several of the shorter."""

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
        for valid, inputs, targets, reset in windows(*piece, split=not isinstance(mode, Parallel)):
            state, losses, took, left = _score(model, state, inputs, targets, valid, reset, mode)
            nats.append(np.asarray(losses)[valid])
            sweeps, changed = max(sweeps, int(took)), changed + int(left)
        yield PieceLosses(np.concatenate(nats), sweeps, changed)


def windows(*arrays: np.ndarray, split: bool = True) -> Iterator[tuple[np.ndarray, ...]]:
    """Cut arrays of one length into padded windows of the `SIZES`, each led by its validity mask.

    Without `split`, only every `WINDOW` tokens are cut. The parallel mode's count of sweeps depends on the cuts.
    """
    start = 0
    while (left := len(arrays[0]) - start) > 0:
        if split:
            size = max(size for size in SIZES if size == SIZES[0] or left >= 0.7 * size)
        else:
            size = min(size for size in (32, 256, WINDOW) if size >= min(left, WINDOW))
        parts = (pad_to(array[start : start + size], size) for array in arrays)
        yield np.arange(size) < left, *(part if part.dtype == bool else part.astype(np.int32) for part in parts)
        start += size


@eqx.filter_jit
def _score(
    model: LanguageModel, state: PyTree, inputs: Any, targets: Any, valid: Any, reset: Any, mode: Mode
) -> tuple[PyTree, Array, Array, Array]:
    state, features, info = model(state, inputs, valid, reset, mode=mode)
    return state, token_losses(model.head, features, targets), info.sweeps, info.changed
