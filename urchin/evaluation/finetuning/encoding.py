"""From an example's texts to tokens, and to the spans of them that get a label."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Integer

from urchin.data.tokenizer import Tokenizer
from urchin.evaluation.finetuning.tasks import Protocol

_TEXTS_AT_ONCE = 2048


class Encoded(NamedTuple):
    """One example. `span` is the number of the label that each token counts toward, or -1."""

    tokens: Integer[np.ndarray, " time"]
    span: Integer[np.ndarray, " time"]
    spans: int


def encode(tokenizer: Tokenizer, examples: Sequence[Sequence[str]], protocol: Protocol) -> list[Encoded]:
    """Each example's parts as `protocol` reads them."""
    some = _encode_words if protocol.head == "tagger" else _encode_texts
    return [
        encoded
        for low in range(0, len(examples), _TEXTS_AT_ONCE)
        for encoded in some(tokenizer, examples[low : low + _TEXTS_AT_ONCE], protocol.length)
    ]


def cut(sizes: Sequence[int], room: int) -> list[int]:
    """How many tokens one or two texts keep. The longer is trimmed first, as `tokenizers` does it."""
    if len(sizes) == 1:
        return [min(sizes[0], room)]
    shorter = min(*sizes, room // 2)
    longer = min(max(sizes), room - shorter)
    return [longer, shorter] if sizes[0] > sizes[1] else [shorter, longer]


def _encode_texts(tokenizer: Tokenizer, examples: Sequence[Sequence[str]], length: int) -> list[Encoded]:
    """A separator stands before each text. The last token carries the label."""
    found = iter(tokenizer.encode_batch([text for texts in examples for text in texts]))
    results = []
    for texts in examples:
        parts = [next(found) for _ in texts]
        kept = cut([len(ids) for ids in parts], length - len(parts))
        tokens = np.concatenate([[tokenizer.separator, *ids[:size]] for ids, size in zip(parts, kept, strict=True)])
        span = np.full(len(tokens), -1, np.int32)
        span[-1] = 0
        results.append(Encoded(tokens.astype(np.int32), span, 1))
    return results


def _encode_words(tokenizer: Tokenizer, sentences: Sequence[Sequence[str]], length: int) -> list[Encoded]:
    """Each word's tokens, with the space before it, carry its label. Words past the cut get none."""
    results = []
    for words, (ids, ends) in zip(sentences, tokenizer.encode_with_ends([*map(" ".join, sentences)]), strict=True):
        word_ends = np.cumsum([len(word) + 1 for word in words]) - 1
        span = np.append(-1, np.searchsorted(word_ends, ends))[:length].astype(np.int32)
        tokens = np.array([tokenizer.separator, *ids][:length], np.int32)
        results.append(Encoded(tokens, span, len(words) if len(ids) < length else int(span[-1]) + 1))
    return results
