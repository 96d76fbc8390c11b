"""Batches with little padding and few shapes.

A batch's texts lie end to end in a few rows, with a reset before each. That gives what one padded row a text would.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Integer

from urchin.evaluation.finetuning.encoding import Encoded
from urchin.inference.padding import padded_size

ROWS = 8
COMPILATION_COST = 400_000
"""About as many tokens as can be trained on while one more shape compiles."""


class Packed(NamedTuple):
    """What a `Classifier` takes. Spans are numbered in the order of the batch's examples."""

    tokens: Integer[Any, "rows time"]
    reset: Bool[Any, "rows time"]
    span: Integer[Any, "rows time"]


def pack(batches: Sequence[Sequence[Encoded]]) -> Iterator[Packed]:
    """Each batch as arrays."""
    needed = np.array([_place(batch)[1] for batch in batches])
    for batch, length in zip(batches, shared_lengths(needed), strict=True):
        shape = (ROWS, length)
        # Padding resets at every token, so that the parallel mode has nothing to settle there.
        packed = Packed(np.zeros(shape, np.int32), np.ones(shape, bool), np.full(shape, -1, np.int32))
        first_span = 0
        for example, (row, start) in zip(batch, _place(batch)[0], strict=True):
            stop = start + len(example.tokens)
            packed.tokens[row, start:stop] = example.tokens
            packed.reset[row, start + 1 : stop] = False
            packed.span[row, start:stop] = np.where(example.span < 0, -1, example.span + first_span)
            first_span += example.spans
        yield packed


def shared_lengths(needed: Integer[np.ndarray, " batches"]) -> Integer[np.ndarray, " batches"]:
    """A row length for each batch. A shorter one is brought in only where it saves more than it costs to compile."""
    rungs = padded_size(needed, per_doubling=4, multiple=16)
    lengths = np.full_like(rungs, rungs.max(initial=0))
    for rung in np.unique(rungs)[::-1]:
        fits = rungs <= rung
        if ROWS * (lengths[fits] - rung).sum() > COMPILATION_COST and (rungs == rung).sum() > fits.sum() / 10:
            lengths[fits] = rung
    return lengths


def _place(batch: Sequence[Encoded]) -> tuple[list[tuple[int, int]], int]:
    """Each example's row and start, and the longest row's length. Longest first, each goes to the emptiest row."""
    filled, places = [0] * ROWS, [(0, 0)] * len(batch)
    for index in sorted(range(len(batch)), key=lambda index: -len(batch[index].tokens)):
        row = filled.index(min(filled))
        places[index] = row, filled[row]
        filled[row] += len(batch[index].tokens)
    return places, max(filled)
