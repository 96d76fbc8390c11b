"""A corpus: named files, and a choice of their blocks. It holds counts, and streams the text when asked."""

import hashlib
import math
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float, Int

from urchin.data.blocks import Block, file_blocks, text_blocks, word_counter
from urchin.data.corpus_files import corpus_files
from urchin.errors import UrchinError

DEV_SHARE = 0.05
MOST_DEV_WORDS = 250_000
_FEWEST_DOCUMENTS = 3  # With fewer, one document would be too much of a file to set aside,
_STRETCHES = 100  # so it is split in this many contiguous stretches, like a file that marks none.


@dataclass(frozen=True, eq=False)
class CorpusFile:
    """One file of a corpus, with a record for each of its blocks."""

    name: str
    read: Callable[[], Iterator[Block]]
    digest: bytes
    block_words: Float[np.ndarray, " blocks"]
    block_bytes: Int[np.ndarray, " blocks"]
    opens_document: Bool[np.ndarray, " blocks"]
    kept: Bool[np.ndarray, " blocks"]

    @property
    def words(self) -> float:
        """The words of the kept blocks. A byte premium can make this fractional."""
        return float(self.block_words[self.kept].sum())

    def blocks(self) -> Iterator[Block]:
        """The kept blocks. A gap ends the line before it, and a new document opens after it."""
        digest, kept = hashlib.sha256(), [False, *self.kept.tolist(), False]
        for index, block in enumerate(self.read(), 1):
            digest.update(_identity(block))
            if index <= len(self.kept) and kept[index]:
                text = block.text if kept[index + 1] or block.text[-1] == "\n" else block.text + "\n"
                yield Block(text, block.opens_document or not kept[index - 1])
        if digest.digest() != self.digest:
            raise UrchinError(f"{self.name} changed while it was in use. Run the command again.")

    def units(self) -> Int[np.ndarray, " blocks"]:
        """For each block, the number of the document or stretch that a split must keep it with."""
        size, documents = self.block_bytes * self.kept, np.cumsum(self.opens_document) - 1
        if np.count_nonzero(np.bincount(documents, size)) >= _FEWEST_DOCUMENTS:
            return documents
        return (np.cumsum(size) - size) * _STRETCHES // size.sum()


@dataclass(frozen=True, eq=False)
class Corpus:
    """Text to train on or to score. Make one with `open_corpus` or `Corpus.from_texts`."""

    files: tuple[CorpusFile, ...]

    @classmethod
    def from_texts(cls, texts: Mapping[str, str] | Sequence[str], language: str = "en") -> "Corpus":
        """A corpus in which each string stands for a file, named by its key or its position."""
        if not isinstance(texts, Mapping):
            texts = {f"text {i}": text for i, text in enumerate([texts] if isinstance(texts, str) else texts, 1)}
        return cls(_scan({name: partial(text_blocks, text) for name, text in texts.items()}, language, "The corpus"))

    @classmethod
    def from_files(cls, files: Mapping[str, Path], language: str = "en", place: str = "The corpus") -> "Corpus":
        """A corpus of just these files, by their names in results. `place` names it in messages."""
        readers = {name: partial(file_blocks, file.absolute()) for name, file in files.items()}
        return cls(_scan(readers, language, place))

    @property
    def words(self) -> int:
        """The words that count against a track's budget."""
        return math.ceil(round(sum(file.words for file in self.files), 4))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the text and its documents. Paths, compression and line ends do not enter it."""
        digest = hashlib.sha256()
        for file in self.files:
            digest.update(file.digest + file.kept.tobytes())
        return digest.hexdigest()

    def split_dev(self) -> tuple["Corpus", "Corpus"]:
        """Training text, and dev text of about 5% of the words or 250,000, whichever is less."""
        return self.split(min(DEV_SHARE, MOST_DEV_WORDS / max(self.words, 1)))

    def halve(self) -> tuple["Corpus", "Corpus"]:
        """Two disjoint halves, say one to tune on and one to report."""
        return self.split(0.5)

    def split(self, share: float) -> tuple["Corpus", "Corpus"]:
        """The rest, and about `share` of each file: whole documents, or contiguous stretches if it marks none."""
        if not 0 < share < 1:
            raise UrchinError(f"The share to set aside must lie between 0 and 1, not {share}.")
        shuffle = np.random.RandomState(0).permutation  # NumPy promises never to change this generator's stream.
        units = [file.units() for file in self.files]
        sizes = [np.bincount(unit, file.block_bytes * file.kept) for unit, file in zip(units, self.files, strict=True)]
        if sum(np.count_nonzero(size) for size in sizes) < 2:
            raise UrchinError(f"{self.files[0].name} is too short to set dev text aside. Add text, or give --dev.")
        taken, owed = [np.zeros(len(size), bool) for size in sizes], 0.0
        for size, take in zip(sizes, taken, strict=True):
            owed += share * size.sum()
            for unit in shuffle(np.flatnonzero(size)):
                if size[unit] < 2 * owed:  # Taking it leaves the total nearer its target.
                    take[unit], owed = True, owed - size[unit]
        count = sum(take.sum() for take in taken)
        if count in (0, sum(np.count_nonzero(size) for size in sizes)):  # Neither side may be empty.
            _, file, unit = min((size[u], f, u) for f, size in enumerate(sizes) for u in np.flatnonzero(size))
            taken[file][unit] = count == 0
        aside = [take[unit] for take, unit in zip(taken, units, strict=True)]
        return self._keeping([~mask for mask in aside]), self._keeping(aside)

    def trim(self, words: int) -> "Corpus":
        """At most `words` words, with the same share cut from every file: documents or stretches from all over it."""
        if self.words <= words:
            return self
        share, allowed, masks = words / sum(file.words for file in self.files), 0.0, []
        shuffle = np.random.RandomState(1).permutation
        for file in self.files:
            allowed += share * file.words
            units = file.units()
            order = np.argsort(shuffle(units.max() + 1)[units], kind="stable")
            masks.append(np.zeros_like(file.kept))
            masks[-1][order] = np.cumsum((file.block_words * file.kept)[order]) <= allowed + 1e-6
            allowed -= file.block_words[file.kept & masks[-1]].sum()
        trimmed = self._keeping(masks)
        if not trimmed.files:
            raise UrchinError(f"No line of the corpus fits in {words} words. Allow more.")
        return trimmed

    def without(self, other: "Corpus") -> "Corpus":
        """This corpus less what `other` takes from the same files or from copies of them. It may be empty."""
        taken = {file.digest: file.kept for file in other.files}
        return self._keeping([~taken.get(file.digest, np.zeros_like(file.kept)) for file in self.files])

    def _keeping(self, masks: list[np.ndarray]) -> "Corpus":
        files = (replace(file, kept=file.kept & mask) for file, mask in zip(self.files, masks, strict=True))
        return Corpus(tuple(file for file in files if file.kept.any()))


def open_corpus(path: str | Path, language: str = "en") -> Corpus:
    """Reads a corpus through once, to check and count it.

    Args:
        path: A text, gzipped text or Parquet file, or a folder of them.
        language: Only `zh` changes anything: its words are not counted by white space.

    Raises:
        UrchinError: There is no text, or a file is unreadable or not UTF-8.
    """
    return Corpus.from_files(corpus_files(Path(path).expanduser()), language, str(path))


def _scan(readers: Mapping[str, Callable[[], Iterator[Block]]], language: str, place: str) -> tuple[CorpusFile, ...]:
    count_words, files = word_counter(language), []
    for name, read in readers.items():
        digest, words, sizes, opens = hashlib.sha256(), array("d"), array("q"), array("b")
        for block in read():
            identity = _identity(block)
            digest.update(identity)
            words.append(count_words(block.text) if block.words is None else block.words)
            sizes.append(len(identity) - 1)
            opens.append(block.opens_document)
        if sizes:
            records = np.array(words), np.array(sizes.tolist()), np.array(opens, bool), np.ones(len(sizes), bool)
            files.append(CorpusFile(name, read, digest.digest(), *records))
    if not files:
        raise UrchinError(f"{place} is empty. Give at least one line of text.")
    return tuple(files)


def _identity(block: Block) -> bytes:
    # UTF-8 never uses these two bytes, so no text can imitate a boundary.
    return (b"\xff" if block.opens_document else b"\xfe") + block.text.encode()
