"""A corpus: named files, and a choice of their blocks. It holds counts, and streams the text when asked."""

import hashlib
import json
import math
import re
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress, groupby
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from urchin.data.blocks import Block, file_blocks, text_blocks, word_counter
from urchin.data.corpus_files import corpus_files
from urchin.data.repeats import repeated_lines, with_neighbours
from urchin.data.store import cached
from urchin.errors import UrchinError

DEV_SHARE = 0.05
MOST_DEV_WORDS = 250_000
_FEWEST_DOCUMENTS = 3  # With fewer, one document would be too much of a file to set aside,
_STRETCHES = 100  # so it is split in this many contiguous stretches, like a file that marks none.
_LINE = re.compile(r"[^\n]{0,1000}\n|[^\n]{1,1000}(?= )|[^\n]{1,1000}")  # A repeat costs only a part of a longer one.
_REPEATS_FORMAT = 1  # Raise it when the same two corpora would give other cuts.
_GAP = Block("", False)

_Cut = tuple[int, list[int], float, int]
"""A block, the lines to leave out of it, and the words and bytes that remain."""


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
    count_words: Callable[[str], int]
    cuts: Mapping[int, frozenset[int]] = field(default_factory=dict)
    """For some blocks, the numbers of the lines that are left out."""

    @property
    def words(self) -> float:
        """The words of the kept blocks. A byte premium can make this fractional."""
        return float(self.block_words[self.kept].sum())

    def blocks(self) -> Iterator[Block]:
        """The kept blocks. A gap ends the line before it, and a new document opens after it."""
        parts = (part for index, block in enumerate(self._verified()) for part in self._parts(index, block))
        for before, (text, opens_document, _), after in with_neighbours(parts, _GAP):
            if text:
                yield Block(text if after.text or text[-1] == "\n" else text + "\n", opens_document or not before.text)

    def units(self) -> Int[np.ndarray, " blocks"]:
        """For each block, the number of the document or stretch that a split must keep it with."""
        size, documents = self.block_bytes * self.kept, np.cumsum(self.opens_document) - 1
        if np.count_nonzero(np.bincount(documents, size)) >= _FEWEST_DOCUMENTS:
            return documents
        return (np.cumsum(size) - size) * _STRETCHES // size.sum()

    def lines(self) -> Iterator[tuple[int, list[str]]]:
        """The number and the lines of each kept block."""
        return ((index, self._lines(index, block)) for index, block in enumerate(self._verified()) if self.kept[index])

    def _verified(self) -> Iterator[Block]:
        digest = hashlib.sha256()
        for index, block in enumerate(self.read()):
            digest.update(_identity(block))
            if index < len(self.kept):
                yield block
        if digest.digest() != self.digest:
            raise UrchinError(f"{self.name} changed while it was in use. Run the command again.")

    def _lines(self, index: int, block: Block) -> list[str]:
        """A block's lines, with an empty string for each that is cut."""
        lines, cut = _LINE.findall(block.text), self.cuts.get(index)
        return ["" if number in cut else line for number, line in enumerate(lines)] if cut else lines

    def _parts(self, index: int, block: Block) -> list[Block]:
        if not self.kept[index] or index not in self.cuts:
            return [block if self.kept[index] else _GAP]
        runs = enumerate("".join(run) for _, run in groupby(self._lines(index, block), bool))
        return [Block(text, block.opens_document and number == 0) for number, text in runs]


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
            if cuts := [(index, sorted(cut)) for index, cut in sorted(file.cuts.items()) if file.kept[index]]:
                digest.update(repr(cuts).encode())
        return digest.hexdigest()

    def split_dev(self, *, keep_repeats: bool = False) -> tuple["Corpus", "Corpus"]:
        """Training text, and dev text of about 5% of the words or 250,000, whichever is less. See `split`."""
        return self.split(min(DEV_SHARE, MOST_DEV_WORDS / max(self.words, 1)), keep_repeats=keep_repeats)

    def halve(self, *, keep_repeats: bool = False) -> tuple["Corpus", "Corpus"]:
        """Two halves that share no text, say one to tune on and one to report. See `split`."""
        return self.split(0.5, keep_repeats=keep_repeats)

    def split(self, share: float, *, keep_repeats: bool = False) -> tuple["Corpus", "Corpus"]:
        """The rest, and about `share` of each file: whole documents, or contiguous stretches if it marks none.

        The rest is `without` the part set aside. With `keep_repeats` it is all the other text, repeats included.
        """
        if not 0 < share < 1:
            raise UrchinError(f"The share to set aside must lie between 0 and 1, not {share}.")
        if keep_repeats:
            return self._split_by_position(share)
        originals = {file.digest: file for file in reversed(self.files)}
        distinct = Corpus(tuple(file for file in self.files if originals[file.digest] is file))
        _, aside = distinct._split_by_position(share)
        rest = self.without(aside)
        # Where the text repeats itself many times, a part of the usual size would take most of it from the rest.
        while 2 * rest.words < self.without(aside, keep_repeats=True).words:
            if not (smaller := aside._trimmed(aside.words // 2)).files:
                break
            rest, aside = self.without(smaller), smaller
        if not rest.files:
            raise UrchinError(
                f"{self.files[0].name} only repeats itself, so any dev text would be training text too. "
                "Add other text, or give --dev."
            )
        return rest, aside

    def trim(self, words: int) -> "Corpus":
        """At most `words` words, with the same share cut from every file: documents or stretches from all over it."""
        if self.words <= words:
            return self
        if not (trimmed := self._trimmed(words)).files:
            raise UrchinError(f"No line of the corpus fits in {words} words. Allow more.")
        return trimmed

    def without(self, other: "Corpus", *, keep_repeats: bool = False) -> "Corpus":
        """This corpus less the text of `other`, wherever it stands. It may be empty.

        A line goes if it is long and `other` has it too, or if it lies in a long passage that `other` has. Short
        lines such as "yes." stay. With `keep_repeats`, only what `other` takes from identical files goes.
        """
        taken = {file.digest: file.kept for file in other.files}
        rest = self._keeping([~taken.get(file.digest, np.zeros_like(file.kept)) for file in self.files])
        if keep_repeats:
            return rest
        counts = hashlib.sha256(b"".join(file.block_words.tobytes() for file in rest.files)).hexdigest()
        name = f"repeats/{rest.fingerprint[:16]}{other.fingerprint[:16]}{counts[:8]}-{_REPEATS_FORMAT}"
        return rest._cutting(json.loads(bytes(cached(name, lambda: [json.dumps(rest._repeats(other)).encode()]))))

    def _split_by_position(self, share: float) -> tuple["Corpus", "Corpus"]:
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

    def _trimmed(self, words: int) -> "Corpus":
        share, allowed, masks = words / sum(file.words for file in self.files), 0.0, []
        shuffle = np.random.RandomState(1).permutation
        for file in self.files:
            allowed += share * file.words
            units = file.units()
            order = np.argsort(shuffle(units.max() + 1)[units], kind="stable")
            masks.append(np.zeros_like(file.kept))
            masks[-1][order] = np.cumsum((file.block_words * file.kept)[order]) <= allowed + 1e-6
            allowed -= file.block_words[file.kept & masks[-1]].sum()
        return self._keeping(masks)

    def _repeats(self, other: "Corpus") -> list[list[_Cut]]:
        """For each file, the cuts that leave nothing of `other` in it."""
        blocks = (((number, index), lines) for number, file in enumerate(self.files) for index, lines in file.lines())
        cuts: list[list[_Cut]] = [[] for _ in self.files]
        for (number, index), lines, repeated in repeated_lines(blocks, (b for f in other.files for b in f.lines())):
            left, count = "".join(compress(lines, ~repeated)), self.files[number].count_words
            # A share, because the block's count may be the file's own or carry a byte premium.
            words = self.files[number].block_words[index] * count(left) / max(count("".join(lines)), 1)
            cuts[number].append((index, np.flatnonzero(repeated).tolist(), float(words), len(left.encode())))
        return cuts

    def _cutting(self, cuts: Sequence[Sequence[Any]]) -> "Corpus":
        files = []
        for file, new in zip(self.files, cuts, strict=True):
            words, sizes, lines = file.block_words.copy(), file.block_bytes.copy(), dict(file.cuts)
            for index, cut, words_left, bytes_left in new:
                lines[index] = frozenset(cut).union(lines.get(index, ()))
                words[index], sizes[index] = words_left, bytes_left
            files.append(replace(file, block_words=words, block_bytes=sizes, cuts=lines))
        return Corpus(tuple(files))._keeping([file.block_bytes > 0 for file in files])

    def _keeping(self, masks: list[np.ndarray]) -> "Corpus":
        files = (replace(file, kept=file.kept & mask) for file, mask in zip(self.files, masks, strict=True))
        return Corpus(tuple(file for file in files if file.kept.any()))


def open_corpus(path: str | Path, language: str = "en", *, held_out: str | Path | None = None) -> Corpus:
    """Reads a corpus through once, to check and count it.

    Args:
        path: A text file, a table or Parquet file with a column `text`, or a folder of them.
        language: Only `zh` changes anything: its words are not counted by white space.
        held_out: A file or folder that you will not train on, such as one that `without` will take out. Any other
            held-out text beside training text is refused.

    Raises:
        UrchinError: There is no text, or a file is unreadable or not UTF-8.
    """
    files = corpus_files(Path(path).expanduser(), None if held_out is None else Path(held_out).expanduser())
    return Corpus.from_files(files, language, str(path))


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
            files.append(CorpusFile(name, read, digest.digest(), *records, count_words))
    if not files:
        raise UrchinError(f"{place} is empty. Give at least one line of text.")
    return tuple(files)


def _identity(block: Block) -> bytes:
    # UTF-8 never uses these two bytes, so no text can imitate a boundary.
    return (b"\xff" if block.opens_document else b"\xfe") + block.text.encode()
