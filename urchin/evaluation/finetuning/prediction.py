"""A fine-tuned model at work on new text."""

import dataclasses
import sys
from collections.abc import Sequence

import equinox as eqx
import msgspec
import numpy as np
from jaxtyping import Array, Float

from urchin.data.plain_text import plain_text
from urchin.data.tokenizer import Tokenizer
from urchin.dynamics import Mode, Serial
from urchin.errors import UrchinError
from urchin.evaluation.finetuning.batching import Packed, pack
from urchin.evaluation.finetuning.encoding import Encoded, encode
from urchin.evaluation.finetuning.tasks import Protocol
from urchin.models.task_heads import Classifier

_EXAMPLES_AT_ONCE = 64


@dataclasses.dataclass(frozen=True)
class FineTuned:
    """A classifier with all it needs to label text, in either mode, whichever it was trained in."""

    classifier: Classifier
    tokenizer: Tokenizer
    classes: Sequence[str]
    protocol: Protocol
    texts: int
    """How many texts make one example: 1 or 2, or 0 for a tagger."""
    plain: bool = False
    """Whether it was trained on `plain_text`. If not, only the white space around a new text is removed."""

    def logits(self, examples: Sequence[Sequence[str]], mode: Mode = Serial()) -> Float[np.ndarray, "labels classes"]:
        """A row for each example or, from a tagger, for each word. Each is prepared and cut as in training."""
        if any(isinstance(parts, str) or (self.texts and len(parts) != self.texts) for parts in examples):
            wanted = ("a list of words", "one text", "a pair of texts")[self.texts]
            raise UrchinError(f"This model was fine-tuned on {wanted} at a time. Give that for each example.")
        if not examples:
            return np.zeros((0, len(self.classes)))
        prepared = [[*map(plain_text if self.plain else str.strip, parts)] for parts in examples]
        return span_logits(self.classifier, encode(self.tokenizer, prepared, self.protocol), mode)

    def classify(self, examples: Sequence[str | Sequence[str]], mode: Mode = Serial()) -> list[str]:
        """The label of each text, or of each pair of texts."""
        if isinstance(examples, str) or not self.texts:
            raise UrchinError("classify takes a list of texts or pairs, and a model of texts. For words, use tag.")
        logits = self.logits([[parts] if isinstance(parts, str) else parts for parts in examples], mode)
        return [self.classes[index] for index in map(int, logits.argmax(1))]

    def tag(self, sentences: Sequence[Sequence[str]], mode: Mode = Serial()) -> list[list[str]]:
        """The label of every word of each sentence, however long."""
        if self.texts:
            raise UrchinError("This model labels whole texts, not words. Use classify.")
        uncut = dataclasses.replace(self, protocol=msgspec.structs.replace(self.protocol, length=sys.maxsize))
        found = map(int, uncut.logits(sentences, mode).argmax(1))
        return [[self.classes[next(found)] for _ in words] for words in sentences]


def span_logits(classifier: Classifier, examples: Sequence[Encoded], mode: Mode) -> Float[np.ndarray, "spans classes"]:
    """The logits of every span, in order."""
    batches = [examples[low : low + _EXAMPLES_AT_ONCE] for low in range(0, len(examples), _EXAMPLES_AT_ONCE)]
    counts = [sum(example.spans for example in batch) for batch in batches]
    room = max(_EXAMPLES_AT_ONCE, *counts)
    found = zip(pack(batches), counts, strict=True)
    return np.concatenate([np.asarray(_logits(classifier, packed, room, mode))[:count] for packed, count in found])


@eqx.filter_jit
def _logits(classifier: Classifier, packed: Packed, spans: int, mode: Mode) -> Array:
    return classifier(*packed, spans, mode=mode)[0]
