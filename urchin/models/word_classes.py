"""Classes of tokens that occur in the same places, for the class-based softmax.

This is the exchange algorithm (Kneser and Ney, 1993) with classes of one size: it raises the likelihood of a bigram
model of classes, by moving many tokens at once.
"""

import dataclasses
import math
from functools import cached_property
from typing import Any, TypeVar

import jax
import numpy as np
from jaxtyping import Float, Int, Integer

Tree = TypeVar("Tree")

ROUNDS = 24
MOST_TOKENS = 2**25
"""A longer text is sampled."""


def class_count(vocab_size: int) -> int:
    """About as many classes as each has tokens."""
    return -(-vocab_size // (math.isqrt(vocab_size - 1) + 1))


@dataclasses.dataclass(frozen=True)
class Usage:
    """How the training text uses its tokens."""

    tokens: Integer[np.ndarray, " time"]
    counts: Integer[np.ndarray, " vocab"]

    @property
    def class_size(self) -> int:
        """The number of tokens in each class but the last."""
        return -(-len(self.counts) // class_count(len(self.counts)))

    @cached_property
    def order(self) -> Int[np.ndarray, " vocab"]:
        """Every id once, class by class."""
        return cluster(self.tokens, len(self.counts), self.class_size)

    @property
    def places(self) -> Int[np.ndarray, " vocab"]:
        """Each id's place in `order`."""
        return np.argsort(self.order)


def fit_to_text(model: Tree, usage: Usage) -> Tree:
    """A new model in which each part that has a method `fitted_to(usage)` is replaced by what that returns."""

    def fits(part: object) -> bool:
        return hasattr(part, "fitted_to")

    return jax.tree.map(lambda part: part.fitted_to(usage) if fits(part) else part, model, is_leaf=fits)


def bigrams(tokens: Integer[np.ndarray, " time"], vocab_size: int) -> Any:
    """How often each token (rows) is followed by each other, as SciPy's `csr_array`."""
    from scipy import sparse  # slow to import

    stride = len(tokens) // MOST_TOKENS + 1
    pairs = tokens[:-1:stride], tokens[1::stride]
    return sparse.csr_array((np.ones(len(pairs[0]), np.float32), pairs), shape=(vocab_size, vocab_size))


def cluster(tokens: Integer[np.ndarray, " time"], vocab_size: int, size: int) -> Int[np.ndarray, " vocab"]:
    """Every id once, so that each run of `size` is a class."""
    follows = bigrams(tokens, vocab_size)
    counts, room = follows.sum(1), np.bincount(np.arange(vocab_size) // size)
    by_count, random = np.argsort(-counts, kind="stable"), np.random.default_rng(0)
    classes = _seat(random.random((vocab_size, len(room))), by_count, room)
    for turn in range(ROUNDS):
        gains = _gains(follows, classes, len(room))
        # Tokens that all moved at once would chase each other.
        held = np.flatnonzero(random.random(vocab_size) < 0.3 + 0.4 * turn / ROUNDS)
        gains[held, classes[held]] = np.inf
        classes = _seat(gains, by_count, room)
    return np.argsort(classes, kind="stable")


def _gains(follows: Any, classes: Int[np.ndarray, " vocab"], count: int) -> Float[np.ndarray, "vocab count"]:
    """The log likelihood of each token's neighbours' classes, were it in each class. Its own pairs are left out."""
    member, gains = np.eye(count, dtype=np.float32)[classes], np.zeros((len(classes), count))
    for pairs in (follows, follows.T):
        own = pairs @ member
        joint = member.T.astype(float) @ own
        others = joint[classes] - own
        side = own @ _log_shares(joint).T
        side[np.arange(len(classes)), classes] = (own * _log_shares(others)).sum(1)
        gains += side
    return gains


def _log_shares(counts: Float[np.ndarray, "rows count"]) -> Float[np.ndarray, "rows count"]:
    return np.log((counts + 0.1) / (counts + 0.1).sum(1, keepdims=True))


def _seat(gains: np.ndarray, order: np.ndarray, room: np.ndarray) -> Int[np.ndarray, " vocab"]:
    """Each token in `order` takes the best class that still has room."""
    classes, left, open_classes = np.empty(len(gains), int), room.copy(), np.arange(len(room))
    for token in order:
        chosen = classes[token] = open_classes[gains[token, open_classes].argmax()]
        left[chosen] -= 1
        if not left[chosen]:
            open_classes = np.flatnonzero(left)
    return classes
