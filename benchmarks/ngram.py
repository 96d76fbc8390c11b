"""An interpolated, modified Kneser-Ney n-gram model over token ids."""

import numpy as np
from jaxtyping import Float, Integer


def kneser_ney_losses(
    train: Integer[np.ndarray, " known"], dev: Integer[np.ndarray, " time"], vocab_size: int, order: int = 4
) -> Float[np.ndarray, " time"]:
    """-ln p of each token of `dev`. Both texts are read as one stream each, after `order - 1` start marks."""
    base = vocab_size + 1
    if base**order >= 2**63:
        raise ValueError(f"{order}-grams of {vocab_size} tokens do not fit in 64 bits.")
    grams, counts = np.unique(_codes(train, base, order), return_counts=True)
    levels = [(grams, counts)]
    for length in range(order - 1, 0, -1):  # a shorter n-gram counts the distinct tokens that it follows
        levels.append(np.unique(levels[-1][0] % base**length, return_counts=True))

    asked, probability = _codes(dev, base, order), np.full(len(dev), 1 / vocab_size)
    for length, (grams, counts) in enumerate(reversed(levels), 1):
        discount = _discounts(counts)[np.minimum(counts, 3) - 1]
        contexts, first = np.unique(grams // base, return_index=True)
        wanted = asked % base**length
        total, spare = (_look_up(contexts, np.add.reduceat(x, first), wanted // base) for x in (counts, discount))
        kept = _look_up(grams, counts - discount, wanted)
        probability = np.where(total > 0, (kept + spare * probability) / np.maximum(total, 1), probability)
    return -np.log(probability)


def _codes(tokens: np.ndarray, base: int, order: int) -> np.ndarray:
    """Each token and those before it as one number."""
    padded = np.pad(tokens.astype(np.int64), (order - 1, 0), constant_values=base - 1)
    return sum(padded[place : place + len(tokens)] * base ** (order - 1 - place) for place in range(order))


def _discounts(counts: np.ndarray) -> np.ndarray:
    """Chen and Goodman's estimates for counts of one, two, and three or more."""
    n, k = np.maximum(np.bincount(np.minimum(counts, 5), minlength=5)[1:5], 1), np.arange(1, 4)
    return np.clip(k - (k + 1) * n[0] / (n[0] + 2 * n[1]) * n[1:] / n[:3], 0.1, k)


def _look_up(keys: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[places] == wanted, values[places], 0)
