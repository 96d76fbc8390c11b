"""Encodes blocks of text straight to the bytes of a token file."""

from collections.abc import Iterable, Iterator

import numpy as np

from urchin.data.blocks import Block
from urchin.data.tokenizer import Tokenizer

_MOST_REMEMBERED = 4 << 20  # Characters of distinct words.


def token_dtype(tokenizer: Tokenizer) -> np.dtype:
    """The smallest type that holds every id."""
    return np.dtype("<u2" if tokenizer.vocab_size <= 1 << 16 else "<i4")


class Packer:
    """Gives the ids that `Tokenizer.encode` would. Where no token spans a space, each distinct word is encoded once."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._dtype = token_dtype(tokenizer)
        self._words = _Words(tokenizer) if tokenizer.encodes_words_apart else None

    def pack(self, blocks: Iterable[Block]) -> Iterator[tuple[Block, bytes]]:
        """Each of a file's blocks with its ids."""
        in_line = False
        for block in blocks:
            if in_line or self._words is None:
                encode = self._tokenizer.encode_continuation if in_line else self._tokenizer.encode
                yield block, np.array(encode(block.text), self._dtype).tobytes()
            else:
                words = block.text.replace("\n", " \n ").split(" ")
                yield block, b"".join(map(self._words.__getitem__, words[:-1] if block.text[-1] == "\n" else words))
            in_line = block.text[-1] != "\n"


class _Words(dict[str, bytes]):
    """The packed ids of a word after a space, worked out when first asked for."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self._dtype, self._remembered = tokenizer, token_dtype(tokenizer), 0

    def __missing__(self, word: str) -> bytes:
        if self._remembered > _MOST_REMEMBERED:
            self.clear()
            self._remembered = 0
        self._remembered += len(word)
        ids = self._tokenizer.encode(word) if word else self._tokenizer.encode(" ")[:1]
        self[word] = packed = np.array(ids, self._dtype).tobytes()
        return packed
