"""Training only the embedding rows that a task reads, with the result of training them all.

A row that no example reads has no gradient, so AdamW only shrinks it by weight decay, and every such row by the same
factor. A spare row of ones stands in for them all, and ends up holding that factor.
"""

import dataclasses
from collections.abc import Sequence

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Integer

from urchin.evaluation.finetuning.encoding import Encoded
from urchin.models.task_heads import Classifier, embedding_of

_BLOCK = 4096
"""Tables grow by this many rows, so that tasks share compiled shapes."""


@dataclasses.dataclass(frozen=True)
class UsedRows:
    """The sorted ids that a task reads."""

    ids: Integer[np.ndarray, " used"]

    @classmethod
    def of(cls, examples: Sequence[Encoded]) -> "UsedRows":
        """The rows that `examples` read."""
        return cls(np.flatnonzero(np.bincount(np.concatenate([example.tokens for example in examples]))))

    def renumber(self, examples: Sequence[Encoded]) -> list[Encoded]:
        """`examples`, for a narrowed classifier."""
        row = np.zeros(self.ids[-1] + 1, np.int32)
        row[self.ids] = np.arange(len(self.ids))
        return [example._replace(tokens=row[example.tokens]) for example in examples]

    def narrow(self, classifier: Classifier) -> Classifier:
        """A copy of `classifier` with only these rows, and at least one spare."""
        whole = np.asarray(embedding_of(classifier.backbone))
        size = min((len(self.ids) // _BLOCK + 1) * _BLOCK, len(whole) + 1)
        table = np.pad(whole[self.ids], [(0, size - len(self.ids)), (0, 0)], constant_values=1)
        return _copy(classifier.with_embedding(jax.device_put(table)))

    def widen(self, trained: Classifier, start: Classifier) -> Classifier:
        """A copy of `trained` with the whole vocabulary of `start`, the classifier that it was narrowed from."""
        rows = np.asarray(embedding_of(trained.backbone))
        table = np.asarray(embedding_of(start.backbone)) * rows[-1]
        table[self.ids] = rows[: len(self.ids)]
        return _copy(trained.with_embedding(jax.device_put(table)))


def _copy(classifier: Classifier) -> Classifier:
    """Training updates its arrays in place, so it shares none with its caller."""
    return jax.tree.map(lambda leaf: jax.device_put(np.array(leaf)) if eqx.is_array(leaf) else leaf, classifier)
