"""Text to token ids and back. Each line is encoded alone, and one separator token stands for every line end."""

import abc
import hashlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, groupby
from pathlib import Path
from typing import ClassVar, SupportsInt

from urchin.data.atomic import write_atomically
from urchin.errors import UrchinError

# What normalisers and closed vocabularies lose: case, spacing, compatibility forms, marks and unseen characters.
_PROBES = (
    "The Cat, 12.",
    "  two  spaces\tand a tab ",
    "\ufb01 \uff21 \u00b2 \u2026\u00a0\u200b",
    "\u00e9 e\u0301",
    "\u4e2d\u6587 \U0001f994 \U000e0041",
    "<s> </s> <unk> <|endoftext|> \u2581a",
    "".join(map(chr, [*range(1, 10), *range(14, 0x800)])),
)
# Characters that no vocabulary joins to their neighbours. Many normalisers delete the first.
_ANCHORS = ("\x01", "\U00013000")


class Tokenizer(abc.ABC):
    """What the library knows about a tokenizer. Text that spells a special token, such as `<s>`, stays text."""

    file_name: ClassVar[str]
    serialized: bytes
    """The content of the tokenizer's file."""
    vocab_size: int
    separator: int
    """The id that ends every line, and that starts every scored text or prompt."""
    unknown: int | None
    """The id of text that the vocabulary cannot spell, if there is one."""
    learned_from: tuple[str, int] | None = None
    """The corpus's fingerprint and the size asked for, if `train_tokenizer` made it."""

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the tokenizer's file."""
        return hashlib.sha256(self.serialized).hexdigest()

    @cached_property
    def lossless(self) -> bool:
        """Whether awkward text survives a round trip. If not, bits per byte flatter the model."""
        return all(self.decode(self.encode(probe)) == probe for probe in _PROBES)

    @property
    def encodes_words_apart(self) -> bool:
        """Whether a line's ids are known to be those of its space-separated words, each encoded as a line."""
        return False

    def encode(self, text: str) -> list[int]:
        """The ids of `text`, with the separator for each line end. Nothing is prepended or appended."""
        if text and text.isprintable():  # One line of valid Unicode.
            return self._encode_lines([text])[0]
        return self.encode_batch([text])[0]

    def encode_batch(self, texts: Sequence[str]) -> list[list[int]]:
        """`encode` for many texts, on all cores."""
        split = [_lines(text) for text in texts]
        # Speech repeats itself, so each distinct line is encoded once.
        distinct = list(dict.fromkeys(line for lines in split for line in lines if line))
        known = dict(zip(distinct, self._encode_lines(distinct), strict=True)) if distinct else {}
        return [[token for line in lines for token in (*known.get(line, ()), self.separator)][:-1] for lines in split]

    def encode_continuation(self, text: str) -> list[int]:
        """`encode` for text that starts in the middle of a line, where no leading space may be added."""
        return self._encode_after(self._anchor, text)

    def encode_with_ends(self, texts: Sequence[str]) -> list[tuple[list[int], list[int]]]:
        """For each text, its ids and the offset in characters at which each token ends.

        A token that holds part of a character, or only the space added before a line, ends where that character ends.
        """
        results = []
        for text, ids in zip(texts, self.encode_batch(texts), strict=True):
            ends, start, closed = [], 0, [*ids, self.separator]
            for line in _lines(text):
                if line_ids := closed[len(ends) : closed.index(self.separator, len(ends))]:
                    ends += [start + max(end, 1) for end in self._ends(line, line_ids)]
                start = text.find("\n", start) + 1
                ends.append(start)
            results.append((ids, ends[:-1]))
        return results

    def decode(self, ids: Iterable[SupportsInt]) -> str:
        """The text of `ids`, read from the start of a line. Bytes that form no character become U+FFFD."""
        numbers = [int(token) for token in ids]
        if numbers and not 0 <= min(numbers) <= max(numbers) < self.vocab_size:
            raise UrchinError(f"Token ids must lie from 0 to {self.vocab_size - 1}. Use the model's own tokenizer.")
        runs = groupby(numbers, lambda token: token == self.separator)
        return "".join("\n" * len(list(run)) if ends else self._decode_line(list(run)) for ends, run in runs)

    def decode_stream(self, blocks: Iterable[Iterable[SupportsInt]], after: Sequence[int] = ()) -> Iterator[str]:
        """The text that each block of ids adds to what came before it, starting from the ids `after`.

        A character whose bytes span blocks comes with the later one. Special and unknown ids add nothing.
        """
        # How a token is spaced depends on those before it, so a few blocks are decoded again as its context.
        context, waiting = deque([list(after)], maxlen=4), []
        for block in chain(blocks, [None]):
            waiting += [] if block is None else filter(self._spelled.__contains__, map(int, block))
            before = [*chain(*context)]
            text = self.decode(before + waiting)[len(self.decode(before)) :]
            if waiting and (block is None or not text.endswith("\ufffd")):
                yield text
                if self.separator in waiting:  # lines are decoded apart, so earlier ones no longer matter
                    context.clear()
                    waiting = waiting[-1 - waiting[::-1].index(self.separator) :]
                context.append(waiting)
                waiting = []

    def pieces(self) -> list[bytes]:
        """Each id's bytes in the middle of a line. The separator is a line end, and other special ids are empty."""
        return [b"\n" if token == self.separator else self._piece(token) for token in range(self.vocab_size)]

    def save(self, folder: str | Path) -> Path:
        """Writes the tokenizer's file into `folder`, where `load_tokenizer` finds it."""
        path = Path(folder) / self.file_name
        write_atomically(path, self.serialized)
        return path

    @cached_property
    def _spelled(self) -> set[int]:
        return {token for token, piece in enumerate(self.pieces()) if piece}

    @cached_property
    def _anchor(self) -> str:
        """The first of the anchors after which this tokenizer goes on with a word."""
        start, whole = self.encode("walk"), self.decode(self.encode("walking on"))
        fitting = (anchor for anchor in _ANCHORS if self.decode(start + self._encode_after(anchor, "ing on")) == whole)
        return next(fitting, _ANCHORS[0])

    def _encode_after(self, anchor: str, text: str) -> list[int]:
        return self.encode(anchor + text)[len(self.encode(anchor)) :]

    @abc.abstractmethod
    def _encode_lines(self, lines: list[str]) -> list[list[int]]: ...

    @abc.abstractmethod
    def _ends(self, line: str, ids: list[int]) -> list[int]: ...

    @abc.abstractmethod
    def _decode_line(self, ids: list[int]) -> str: ...

    @abc.abstractmethod
    def _piece(self, token: int) -> bytes: ...


def load_tokenizer(path: str | Path) -> Tokenizer:
    """Opens a SentencePiece model, a `tokenizer.json`, or a folder that holds one of them."""
    from urchin.data.tokenizer_formats import JsonTokenizer, SentencePieceTokenizer

    path = Path(path).expanduser()
    if path.is_dir():
        files = [file for kind in (SentencePieceTokenizer, JsonTokenizer) for file in path.glob(kind.file_name)]
        if not files:
            raise UrchinError(f"{path} holds neither tokenizer.model nor tokenizer.json. Name the tokenizer's file.")
        path = files[0]
    try:
        return (JsonTokenizer if path.suffix.lower() == ".json" else SentencePieceTokenizer)(path.read_bytes())
    except OSError as error:
        raise UrchinError(f"Cannot read the tokenizer {path}: {error.strerror}. Check the path.") from error
    except ValueError as error:
        raise UrchinError(f"{path}: {error} Give a whole SentencePiece .model file or a tokenizer.json.") from error


def _lines(text: str) -> list[str]:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise UrchinError(f"Character {error.start + 1} of the text is not valid Unicode. Give UTF-8 text.") from error
    return text.replace("\r\n", "\n").split("\n")
