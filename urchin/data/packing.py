"""Encodes blocks of text straight to the bytes of a token file."""

from collections.abc import Iterable, Iterator

import numpy as np

from urchin.data.blocks import Block
from urchin.data.tokenizer import Tokenizer

_CHUNK = 1 << 19  # Characters encoded at a time.
_MOST_REMEMBERED = 4 << 20  # Characters of distinct words.


def token_dtype(tokenizer: Tokenizer) -> np.dtype:
    """The smallest type that holds every id."""
    return np.dtype("<u2" if tokenizer.vocab_size <= 1 << 16 else "<i4")


class Packer:
    """Gives the ids that `Tokenizer.encode` would. Where no token spans a space, each distinct word is encoded once."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.dtype = token_dtype(tokenizer)
        self._tokenizer = tokenizer
        self._space = tokenizer.space_token
        self._words: dict[str, bytes] = {}
        self._remembered = 0

    def pack(self, blocks: Iterable[Block]) -> Iterator[tuple[Block, bytes]]:
        """Each of a file's blocks with its ids."""
        in_line = False
        for chunk in _chunks(blocks):
            continues = [in_line, *(block.text[-1] != "\n" for block in chunk)]
            in_line = continues.pop()
            fresh = iter(self._encode([block.text for block, c in zip(chunk, continues, strict=True) if not c]))
            for block, continued in zip(chunk, continues, strict=True):
                yield block, self._bytes(self._tokenizer.encode_continuation(block.text)) if continued else next(fresh)

    def _encode(self, texts: list[str]) -> list[bytes]:
        if self._space is None:
            return [self._bytes(ids) for ids in self._tokenizer.encode_batch(texts)]
        if not self._words or self._remembered > _MOST_REMEMBERED:
            self._words, self._remembered = {"": self._bytes([self._space])}, 0
        split = [_words_and_line_ends(text) for text in texts]
        new = list(set().union(*split).difference(self._words))
        self._words.update(zip(new, map(self._bytes, self._tokenizer.encode_batch(new)), strict=True))
        self._remembered += sum(map(len, new))
        return [b"".join(map(self._words.__getitem__, words)) for words in split]

    def _bytes(self, ids: list[int]) -> bytes:
        return np.array(ids, self.dtype).tobytes()


def _words_and_line_ends(text: str) -> list[str]:
    words = text.replace("\n", " \n ").split(" ")
    return words[:-1] if text[-1] == "\n" else words


def _chunks(blocks: Iterable[Block]) -> Iterator[list[Block]]:
    chunk, size = [], 0
    for block in blocks:
        chunk.append(block)
        size += len(block.text)
        if size >= _CHUNK:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
