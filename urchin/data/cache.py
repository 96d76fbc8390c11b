"""A corpus as token ids, memory-mapped from a cache that is keyed by content and tokenizer."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Integer

from urchin.data.corpus import Corpus
from urchin.data.store import cached
from urchin.data.tokenizer import Tokenizer

_FORMAT = 2  # Raise it when the same corpus and tokenizer would give another entry.
_CHUNK = 1 << 20
_MOST_REMEMBERED = 4 << 20  # Characters of distinct words.


class FileSpan(NamedTuple):
    """Where one file's tokens lie in a stream, and how many bytes of UTF-8 they spell."""

    name: str
    start: int
    stop: int
    bytes: int


@dataclass(frozen=True, eq=False)
class TokenStream:
    """Every token of a corpus in order. Each line ends in the separator, and each token is a target once."""

    tokens: Integer[np.ndarray, " tokens"]
    document_starts: Int[np.ndarray, " documents"]
    files: tuple[FileSpan, ...]
    words: int
    vocab_size: int
    separator: int

    def __len__(self) -> int:
        return len(self.tokens)

    def counts(self) -> Int[np.ndarray, " vocabulary"]:
        """How often each id occurs."""
        counts = np.zeros(self.vocab_size, np.int64)
        for start in range(0, len(self), _CHUNK):
            counts += np.bincount(self.tokens[start : start + _CHUNK], minlength=self.vocab_size)
        return counts

    def window(
        self, start: int, stop: int
    ) -> tuple[Int[np.ndarray, " time"], Int[np.ndarray, " time"], Bool[np.ndarray, " time"]]:
        """`gather` from `start` up to `stop` or the end of the stream."""
        return self.gather(np.arange(start, min(stop, len(self))))

    def gather(
        self, positions: Int[np.ndarray, "*shape"]
    ) -> tuple[Int[np.ndarray, "*shape"], Int[np.ndarray, "*shape"], Bool[np.ndarray, "*shape"]]:
        """The inputs, the targets, and whether a document starts, at each position."""
        document = np.searchsorted(self.document_starts, positions, side="right") - 1
        # Every document ends in the separator, the last one too, so every document's first input is the separator.
        inputs, targets = self.tokens[positions - 1], self.tokens[positions]
        return inputs.astype(np.int32), targets.astype(np.int32), self.document_starts[document] == positions


def tokenize(corpus: Corpus, tokenizer: Tokenizer) -> TokenStream:
    """The tokens of `corpus`. They are encoded only if the cache has no sound copy."""
    name = f"tokens/{corpus.fingerprint[:32]}-{tokenizer.fingerprint[:16]}-{_FORMAT}"
    dtype = np.dtype("<u2" if tokenizer.vocab_size <= 1 << 16 else "<i4")
    entry = cached(name, partial(_build, corpus, tokenizer, dtype))
    spans = np.frombuffer(entry[-24 * len(corpus.files) :], "<i8").reshape(-1, 3).tolist()
    files = tuple(FileSpan(file.name, *span) for file, span in zip(corpus.files, spans, strict=True))
    tokens = np.frombuffer(entry, dtype, files[-1].stop)
    starts = np.frombuffer(entry[tokens.nbytes : -24 * len(files)], "<i8").copy()
    return TokenStream(tokens, starts, files, corpus.words, tokenizer.vocab_size, tokenizer.separator)


def _build(corpus: Corpus, tokenizer: Tokenizer, dtype: np.dtype) -> Iterator[bytes]:
    """The tokens, then where each document starts, then each file's span."""
    known = _KnownWords(tokenizer, dtype) if tokenizer.encodes_words_apart else None
    starts, spans, position, in_line = [], [], 0, False
    for file in corpus.files:
        first, size = position, 0
        for text, opens_document, _ in file.blocks():
            if in_line or known is None:
                encode = tokenizer.encode_continuation if in_line else tokenizer.encode
                ids = np.array(encode(text), dtype).tobytes()
            else:
                words = text.replace("\n", " \n ").split(" ")
                ids = b"".join(map(known.__getitem__, words[:-1] if text[-1] == "\n" else words))
            if opens_document:
                starts.append(position)
            position += len(ids) // dtype.itemsize
            size += len(text.encode())
            in_line = text[-1] != "\n"
            yield ids
        spans += [first, position, size]
    yield np.array(starts + spans, "<i8").tobytes()


class _KnownWords(dict[str, bytes]):
    """The ids of a word after a space, worked out when first asked for. It serves where no token spans a space."""

    def __init__(self, tokenizer: Tokenizer, dtype: np.dtype) -> None:
        self._encode, self._dtype, self._remembered = tokenizer.encode, dtype, 0

    def __missing__(self, word: str) -> bytes:
        if self._remembered > _MOST_REMEMBERED:
            self.clear()
            self._remembered = 0
        self._remembered += len(word)
        self[word] = np.array(self._encode(word) if word else self._encode(" ")[:1], self._dtype).tobytes()
        return self[word]
