"""The exact loss of each token of a stream, in constant memory."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Integer, PyTree

from urchin.dynamics import Mode, Parallel, Serial
from urchin.inference.events import EventDriven, at_rest, event_driven, kept_for, uses_events
from urchin.inference.padding import pad_to
from urchin.kernels.events import WIDE_VECTORS
from urchin.losses.exact import token_losses
from urchin.models import LanguageModel
from urchin.models.factored_head import FactoredHead

WINDOW = 2048
"""The most tokens that one compiled call takes."""
SIZES = (16, 128, WINDOW)
"""The lengths that are compiled. Text between two of them is taken in several of the shorter."""
MOST_WEIGHTS = 2**20
"""If one token uses more, a window that shares their reading among its tokens is quicker than events are."""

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


def streams_by_events(model: LanguageModel) -> bool:
    """Whether `score_by_events` is quicker than `score_stream` on lines of text. Weights may be in 8 bits."""
    small_head = uses_events(None) and isinstance(vars(model).get("head"), FactoredHead)
    return small_head and kept_for(model, _scorer)[1].plan.weights <= MOST_WEIGHTS


def score_by_events(model: LanguageModel, pieces: Iterable[Piece]) -> Iterator[PieceLosses]:
    """`score_stream` for the pieces of one document, a token at a time and event-driven. Weights may be in 8 bits."""
    (state, step), size = kept_for(model, _scorer), SIZES[1]
    for piece in pieces:
        nats, columns = [np.zeros(0, np.float32)], np.stack(piece[:2], 1).astype(np.int32)
        for start in range(0, len(columns), size):
            part = columns[start : start + size]
            state, losses = _score_each(step, state, pad_to(part, size), len(part))
            nats.append(np.asarray(losses)[: len(part)])
        yield PieceLosses(np.concatenate(nats), 0, 0)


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


def _scorer(model: LanguageModel) -> tuple[PyTree, EventDriven]:
    rest = at_rest(model)
    return rest, event_driven(_score_one, model, rest, np.int32(0), np.int32(0))


def _score_one(model: LanguageModel, state: PyTree, token: Array, target: Array) -> tuple[PyTree, Array]:
    state, features, _ = model(state, token[None])
    return state, -model.head.log_probability(features, target[None])[0]


@partial(jax.jit, compiler_options=WIDE_VECTORS)
def _score_each(step: EventDriven, state: PyTree, rows: Any, size: Any) -> tuple[PyTree, Array]:
    def one(index: Array, loop: tuple[PyTree, Array]) -> tuple[PyTree, Array]:
        state, nats = step(loop[0], *rows[index])
        return state, loop[1].at[index].set(nats)

    return lax.fori_loop(0, size, one, (state, jnp.zeros(len(rows))))
