"""Where the parallel mode's predictions differ from the serial mode's, and why."""

from collections.abc import Iterator, Sequence
from itertools import islice

import msgspec
import numpy as np
from jaxtyping import Array, Float

from urchin.data.tokenizer import Tokenizer
from urchin.dynamics import Mode, Parallel, Serial
from urchin.evaluation.ranking import Item, Ranking, encode_candidates, top_scorers
from urchin.inference.sequences import read_tokens
from urchin.models import Head, LanguageModel

ROUNDING = 1e-3
"""Float32 rounding alone moves a feature or a score by less than this."""
_ITEMS_AT_ONCE = 64


class Difference(msgspec.Struct, frozen=True):
    """An item on which the modes choose differently.

    Args:
        item: Its index in the task.
        serial: The serial mode's score for each candidate.
        parallel: The parallel mode's.
        cause: What parted them.
    """

    item: int
    serial: list[float]
    parallel: list[float]
    cause: str


class Agreement(msgspec.Struct, frozen=True):
    """One task's predictions in two modes.

    Args:
        predictions: How many were compared.
        moved: How many have a score that moved by more than rounding, whether or not the choice changed.
        differences: Those whose choice changed.
    """

    predictions: int
    moved: int
    differences: list[Difference]


def compare_scores(
    serial: Float[np.ndarray, "items choices"],
    parallel: Float[np.ndarray, "items choices"],
    settled: Float[np.ndarray, "items choices"] | None = None,
) -> Agreement:
    """Compare two modes' scores. A tie that only one of them has counts as a difference.

    With the `settled` scores, a difference that further sweeps remove is put down to the count of sweeps.
    """
    gaps = np.where(np.isnan(serial) != np.isnan(parallel), np.inf, np.nan_to_num(np.abs(serial - parallel))).max(1)
    differences = []
    for item in np.flatnonzero((top_scorers(serial) != top_scorers(parallel)).any(1)).tolist():
        cause = "a near tie: rounding" if gaps[item] < ROUNDING else "more than rounding: something"
        if gaps[item] >= ROUNDING and settled is not None and np.abs(settled[item] - serial[item]).max() < ROUNDING:
            cause = "the sweeps had not settled: stopping early"
        cause += f" moved a score by {gaps[item]:.1e}"
        differences.append(Difference(item, serial[item].tolist(), parallel[item].tolist(), cause))
    return Agreement(len(serial), int(np.count_nonzero(gaps >= ROUNDING)), differences)


def compare_rankings(
    model: LanguageModel, tokenizer: Tokenizer, serial: Ranking, parallel: Ranking, mode: Parallel
) -> Agreement:
    """`compare_scores`, with each difference traced to the token at which the modes' features part."""
    agreement, differences = compare_scores(serial.scores, parallel.scores), []
    for low in range(0, len(agreement.differences), _ITEMS_AT_ONCE):
        part = agreement.differences[low : low + _ITEMS_AT_ONCE]
        causes = _causes(model, tokenizer, [serial.task.items[found.item] for found in part], mode)
        differences += [
            msgspec.structs.replace(found, cause=cause or found.cause)
            for found, cause in zip(part, causes, strict=True)
        ]
    return msgspec.structs.replace(agreement, differences=differences)


def _causes(model: LanguageModel, tokenizer: Tokenizer, items: Sequence[Item], mode: Parallel) -> Iterator[str | None]:
    sequences, _ = encode_candidates(tokenizer, [candidate for item in items for candidate in item.candidates])
    modes: list[Mode] = [Serial(), Parallel(chunk=mode.chunk), mode]
    features = zip(*(read_tokens(model, sequences, None, _features, mode=each) for each in modes), strict=True)
    for item in items:
        partings = [_parting(index, *three) for index, three in enumerate(islice(features, len(item.candidates)))]
        yield next(filter(None, partings), None)


def _parting(candidate: int, serial: np.ndarray, settled: np.ndarray, parallel: np.ndarray) -> str | None:
    for cause, reference in (("the sweeps had not settled", settled), ("rounding flipped a spike", serial)):
        gaps = np.abs(parallel - reference).max(1)
        if gaps.max() >= ROUNDING:
            token = int(np.argmax(gaps >= ROUNDING))
            return (
                f"{cause}: in candidate {candidate}, features agree to {gaps[:token].max(initial=0):.0e} "
                f"until token {token}, where they part by {gaps[token]:.2g}"
            )
    return None


def _features(head: Head, features: Array, targets: Array) -> Array:
    return features
