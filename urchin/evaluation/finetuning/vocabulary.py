"""Training only the embedding rows that a task reads, with the result of training them all.

A row that no example reads has no gradient, so AdamW only shrinks it by weight decay, and every such row by the same
factor. A spare row of ones stands in for them all, and ends up holding that factor.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Integer

from urchin.evaluation.finetuning.encoding import Encoded
from urchin.models.contract import LanguageModel, embedding_of
from urchin.models.task_heads import Classifier

_BLOCK = 4096
"""Tables grow by this many rows, so that tasks share compiled shapes."""
_PROBED = 128


@dataclasses.dataclass(frozen=True)
class UsedRows:
    """The sorted ids that a task reads, or None if the model needs its whole table."""

    ids: Integer[np.ndarray, " used"] | None

    @classmethod
    def of(cls, examples: Sequence[Encoded], classifier: Classifier) -> "UsedRows":
        """The rows that `examples` read."""
        ids = np.flatnonzero(np.bincount(np.concatenate([example.tokens for example in examples])))
        return cls(ids if _only_looks_up(classifier) else None)

    def renumber(self, examples: Sequence[Encoded]) -> Sequence[Encoded]:
        """`examples`, for a narrowed classifier."""
        if self.ids is None:
            return examples
        row = np.zeros(self.ids[-1] + 1, np.int32)
        row[self.ids] = np.arange(len(self.ids))
        return [example._replace(tokens=row[example.tokens]) for example in examples]

    def narrow(self, classifier: Classifier) -> Classifier:
        """A copy of `classifier` with only these rows, and at least one spare."""
        if self.ids is None:
            return copy_of(classifier)
        whole = np.asarray(embedding_of(classifier.backbone))
        size = min((len(self.ids) // _BLOCK + 1) * _BLOCK, len(whole) + 1)
        table = np.pad(whole[self.ids], [(0, size - len(self.ids)), (0, 0)], constant_values=1)
        return copy_of(classifier.with_embedding(jax.device_put(table)))

    def widen(self, trained: Classifier, start: Classifier) -> Classifier:
        """`trained` with the whole vocabulary of `start`, the classifier that it was narrowed from."""
        if self.ids is None:
            return trained
        rows = np.asarray(embedding_of(trained.backbone))
        table = np.asarray(embedding_of(start.backbone)) * rows[-1]
        table[self.ids] = rows[: len(self.ids)]
        return trained.with_embedding(jax.device_put(table))


def copy_of(classifier: Classifier) -> Classifier:
    """Training updates its arrays in place, so it shares none with its caller."""
    return jax.tree.map(lambda leaf: jax.device_put(np.array(leaf)) if eqx.is_array(leaf) else leaf, classifier)


def _only_looks_up(classifier: Classifier) -> bool:
    """Whether a token's id only picks its row. A model may also hash it, or index a second table with it.

    Some tokens are read, and then read under other ids from a table that holds nothing else.
    """
    whole = np.asarray(embedding_of(classifier.backbone))
    tokens = np.arange(min(len(whole) // 2, _PROBED), dtype=np.int32)
    moved, other = len(whole) - 1 - tokens, np.full_like(whole, np.nan)
    other[moved] = whole[tokens]
    renumbered = classifier.with_embedding(jax.device_put(other))
    return np.array_equal(_features(classifier.backbone, tokens), _features(renumbered.backbone, moved))


@eqx.filter_jit
def _features(model: LanguageModel, tokens: Any) -> Array:
    return model(model.rest(), tokens)[1]
