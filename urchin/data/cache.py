"""A corpus as token ids, memory-mapped from a cache that is keyed by content and tokenizer."""

import zipfile
import zlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Integer

from urchin.data.atomic import replacing
from urchin.data.corpus import Corpus
from urchin.data.packing import Packer, token_dtype
from urchin.data.store import cached
from urchin.data.tokenizer import Tokenizer

_FORMAT = 1  # Raise it when the same corpus and tokenizer would give another entry.
_CHUNK = 1 << 20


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
    return cached(name, partial(_load, corpus, tokenizer), partial(_build, corpus, tokenizer))


def _load(corpus: Corpus, tokenizer: Tokenizer, path: Path) -> TokenStream | None:
    try:
        with path.with_suffix(".npz").open("rb") as file, np.load(file) as index:
            starts, spans, expected = index["document_starts"], index["spans"].tolist(), index["checksum"]
        checksum = 0
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK):
                checksum = zlib.crc32(chunk, checksum)
            if checksum != expected:
                return None
            tokens = np.asarray(np.memmap(file, token_dtype(tokenizer), "r"))
    except (OSError, ValueError, KeyError, EOFError, NotImplementedError, RuntimeError, zipfile.BadZipFile):
        return None
    files = tuple(FileSpan(file.name, *span) for file, span in zip(corpus.files, spans, strict=True))
    return TokenStream(tokens, starts, files, corpus.words, tokenizer.vocab_size, tokenizer.separator)


def _build(corpus: Corpus, tokenizer: Tokenizer, path: Path) -> None:
    packer, width = Packer(tokenizer), token_dtype(tokenizer).itemsize
    starts, spans, position, checksum = [], [], 0, 0
    with replacing(path) as output:
        for file in corpus.files:
            first, size = position, 0
            for block, content in packer.pack(file.blocks()):
                if block.opens_document:
                    starts.append(position)
                position += len(content) // width
                size += len(block.text.encode())
                checksum = zlib.crc32(content, checksum)
                output.write(content)
            spans.append((first, position, size))
    with replacing(path.with_suffix(".npz")) as output:
        np.savez(output, document_starts=np.array(starts), spans=np.array(spans), checksum=checksum)
