"""Token probabilities for many short sequences, each from a fresh state.

The head costs far more than the network under it, so it runs once for each distinct prefix. Sequences are taken in
dictionary order, which puts shared prefixes side by side, and in blocks, which bounds the memory.
"""

from collections.abc import Callable, Iterator, Sequence

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Integer

from urchin.dynamics import Mode, Serial
from urchin.errors import UrchinError
from urchin.inference.padding import pad_to, padded_size
from urchin.losses.exact import token_losses
from urchin.models import Head, LanguageModel

MAX_LENGTH = 65_536
BATCH_TOKENS = 4096
_HEAD_ROWS = 1024
_BLOCK_VALUES = 2**25  # features held at once: 128 MB

Readout = Callable[[Head, Array, Array], Array]
"""(head, features [tokens, width], targets [tokens]) to one result a token, as `token_losses` is."""


def token_log_probabilities(
    model: LanguageModel,
    sequences: Sequence[list[int]],
    starts: Sequence[int] | None = None,
    *,
    mode: Mode = Serial(),
    batch_tokens: int = BATCH_TOKENS,
) -> list[np.ndarray]:
    """For each sequence, ln p(ids[t] | ids[:t]) at every t from its start on, in float64.

    Args:
        model: Any language model.
        sequences: Token ids. Nothing is added, so begin each with the separator.
        starts: The index of each sequence's first scored token, 1 by default. Token 0 is never a target.
        mode: How to run the model.
        batch_tokens: Tokens in a batch, padding included.
    """
    losses = read_tokens(model, sequences, starts, token_losses, mode=mode, batch_tokens=batch_tokens)
    return [-loss for loss in losses]


def read_tokens(
    model: LanguageModel,
    sequences: Sequence[list[int]],
    starts: Sequence[int] | None,
    readout: Readout,
    *,
    mode: Mode = Serial(),
    batch_tokens: int = BATCH_TOKENS,
) -> list[np.ndarray]:
    """`token_log_probabilities`, with any `readout` of the features that predict each scored token."""
    if (longest := max(map(len, sequences), default=0)) > MAX_LENGTH:
        raise UrchinError(
            f"An item has {longest:,} tokens and the limit is {MAX_LENGTH:,}: split it, or use `urchin score`."
        )
    results = [np.zeros(0)] * len(sequences)
    first = [1] * len(sequences) if starts is None else [max(start, 1) for start in starts]
    scored = [i for i, (ids, start) in enumerate(zip(sequences, first, strict=True)) if start < len(ids)]
    for block in _blocks(sequences, sorted(scored, key=sequences.__getitem__), _BLOCK_VALUES // model.head.width):
        lengths, skipped = np.array([(len(sequences[i]), first[i]) for i in block]).T
        tokens, owners = _lay_out([sequences[i] for i in block])
        if tokens.min() < 0 or tokens.max() >= model.head.vocab_size:
            raise UrchinError(
                f"Token ids run from {tokens.min()} to {tokens.max()}, but the model has {model.head.vocab_size} "
                "tokens: use the tokenizer that it was trained with."
            )
        positions = np.arange(len(tokens)) - np.repeat(lengths.cumsum() - lengths, lengths)
        targets, copies = np.unique(owners[positions >= np.repeat(skipped, lengths)], return_inverse=True)
        features = _features_before(model, tokens, positions, targets, mode, batch_tokens)
        values = _read(readout, model.head, features, tokens[targets])[copies]
        for index, part in zip(block, np.split(values, (lengths - skipped).cumsum()[:-1]), strict=True):
            results[index] = part
    return results


def _blocks(sequences: Sequence[list[int]], order: list[int], most_tokens: int) -> Iterator[list[int]]:
    block, size = [], 0
    for index in order:
        if block and size + len(sequences[index]) > most_tokens:
            yield block
            block, size = [], 0
        block.append(index)
        size += len(sequences[index])
    if block:
        yield block


def _lay_out(ordered: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """All tokens in one row, and for each the first place in that row where the same prefix ends."""
    tokens, owners, previous = [], [], []
    for ids in ordered:
        differing = (t for t, (a, b) in enumerate(zip(ids, previous, strict=False)) if a != b)
        shared = next(differing, min(len(ids), len(previous)))
        here = len(tokens)
        owners += owners[here - len(previous) : here - len(previous) + shared]
        owners += range(here + shared, here + len(ids))
        tokens += ids
        previous = ids
    return np.array(tokens, np.int32), np.array(owners)


def _features_before(
    model: LanguageModel, tokens: np.ndarray, positions: np.ndarray, targets: np.ndarray, mode: Mode, batch_tokens: int
) -> np.ndarray:
    """The features that predict each of the sorted `targets`, from batches of length 16, 32, 48, 64, 96, 128, ..."""
    begins, sequence_of = np.unique(targets - positions[targets], return_inverse=True)
    lengths = np.zeros_like(begins)
    np.maximum.at(lengths, sequence_of, positions[targets])
    padded_lengths = padded_size(lengths, per_doubling=2, multiple=16)
    parts, places = [], []
    for length in np.unique(padded_lengths).tolist():
        members, rows = np.flatnonzero(padded_lengths == length), max(1, batch_tokens // length)
        wanted = np.flatnonzero(padded_lengths[sequence_of] == length)
        row_of = np.searchsorted(members, sequence_of[wanted])
        for low in range(0, len(members), rows):
            batch = members[low : low + rows]
            valid = np.arange(length) < pad_to(lengths[batch], rows)[:, None]
            inputs = tokens[np.where(valid, pad_to(begins[batch], rows)[:, None] + np.arange(length), 0)]
            inside = slice(*np.searchsorted(row_of, [low, low + rows]))
            features = np.asarray(_run(model, jax.device_put(inputs), jax.device_put(valid), mode))
            parts.append(features[row_of[inside] - low, positions[targets[wanted[inside]]] - 1])
            places.append(wanted[inside])
    return np.concatenate(parts)[np.argsort(np.concatenate(places))]


def _read(readout: Readout, head: Head, features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    parts = [
        _apply(
            readout, head, *jax.device_put([pad_to(x[low : low + _HEAD_ROWS], _HEAD_ROWS) for x in (features, targets)])
        )
        for low in range(0, len(targets), _HEAD_ROWS)
    ]
    return np.concatenate(parts, dtype=np.float64)[: len(targets)]


@eqx.filter_jit
def _run(
    model: LanguageModel, tokens: Integer[Array, "batch time"], valid: Bool[Array, "batch time"], mode: Mode
) -> Float[Array, "batch time width"]:
    return jax.vmap(lambda ids, mask: model(model.rest(), ids, mask, mode=mode)[1])(tokens, valid)


@eqx.filter_jit
def _apply(
    readout: Readout, head: Head, features: Float[Array, "rows width"], targets: Integer[Array, " rows"]
) -> Array:
    return readout(head, features, targets)
