"""Finds the lines of one text that repeat another: a long line, or a part of a long passage.

Texts are compared without white space or the case of ASCII letters, so a copy that was wrapped anew is found too.
A passage is hashed where a line starts or ends, and at about one byte in 16, which the text there chooses. Both texts
therefore choose the same places, time is linear, and the hashes take about as much memory as their own text.
"""

import string
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np
from jaxtyping import Bool, Int, UInt64

LONG_LINE = 40
"""Bytes, or about nine English words. Shorter lines, such as "yes.", recur in any two texts."""
PASSAGE = 128
"""Bytes, or about thirty words, over any number of lines."""

_LOWER = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_SPACE = string.whitespace.encode()
_MIX = np.uint64(0x9E3779B97F4A7C15)
_RUN_BYTES = 1 << 18

Label = TypeVar("Label")


def repeated_lines(
    blocks: Iterable[tuple[Label, list[str]]], other: Iterable[tuple[object, list[str]]]
) -> Iterator[tuple[Label, list[str], Bool[np.ndarray, " lines"]]]:
    """Each block that repeats something of the `other` text, and which of its lines do. Blocks come labelled."""
    passages = _Passages(lines for lines, _ in _runs(other))
    for lines, spans in _runs(blocks):
        repeated = passages.repeated(lines)
        yield from ((label, lines[span], repeated[span]) for label, span in spans if repeated[span].any())


def with_neighbours(parts: Iterable[Label], edge: Label) -> Iterator[tuple[Label, Label, Label]]:
    """Each part between the one before it and the one after it. `edge` stands beyond both ends."""
    return ((before, part, after) for (before, part), (_, after) in pairwise(pairwise(chain([edge], parts, [edge]))))


def _runs(blocks: Iterable[tuple[Label, list[str]]]) -> Iterator[tuple[list[str], list[tuple[Label, slice]]]]:
    """The lines in runs that overlap by a passage, and where among them each run's own blocks lie."""

    def apart() -> Iterator[tuple[list[str], list[tuple[Label, int, int]]]]:
        run, spans, size = [], [], 0
        for label, lines in blocks:
            spans.append((label, len(run), len(run) + len(lines)))
            run += lines
            if (size := size + sum(map(len, lines))) > _RUN_BYTES:
                yield run, spans
                run, spans, size = [], [], 0
        yield run, spans

    for (before, _), (run, spans), (after, _) in with_neighbours(apart(), ([], [])):
        lead = before[-PASSAGE:]
        slices = [(label, slice(len(lead) + start, len(lead) + stop)) for label, start, stop in spans]
        yield lead + run + after[:PASSAGE], slices


class _Passages:
    """The long lines and passages of a text, which is given as overlapping runs of its lines."""

    def __init__(self, runs: Iterable[Sequence[str]]) -> None:
        parts = [np.zeros(0, np.uint64)]
        for keys in map(_keys, runs):
            text = b"".join(keys)
            starts, hashes = _passages(text, _edges(keys))
            parts.append(hashes[[not _is_monotonous(text, start) for start in starts.tolist()]])
            parts.append(_hashes(key for key in keys if len(key) >= LONG_LINE and not _is_monotonous(key, 0)))
        self._sorted = np.concatenate(parts)
        self._sorted.sort()
        self._prefixes = np.zeros(1 << 24, bool)  # Most look-ups end here, which is much quicker than a search.
        for part in parts:
            self._prefixes[part >> 40] = True

    def repeated(self, lines: Sequence[str]) -> Bool[np.ndarray, " lines"]:
        """Which of these consecutive lines repeat the text."""
        keys = _keys(lines)
        edges, found = _edges(keys), self._has(_hashes(keys))
        starts, hashes = _passages(b"".join(keys), edges)
        if (starts := starts[self._has(hashes)]).size:
            covered = np.zeros(edges[-1] + 1, bool)
            for offset in range(PASSAGE):
                covered[starts + offset] = True
            # A passage may run a few bytes into the next line by chance.
            found |= np.add.reduceat(covered, edges[:-1], dtype=int) > np.minimum(np.diff(edges) // 2, LONG_LINE)
        return found

    def _has(self, hashes: UInt64[np.ndarray, " hashes"]) -> Bool[np.ndarray, " hashes"]:
        found = self._prefixes[hashes >> 40]
        found[found] = self._sorted.take(np.searchsorted(self._sorted, hashes[found]), mode="clip") == hashes[found]
        return found


def _keys(lines: Sequence[str]) -> list[bytes]:
    return [line.encode().translate(_LOWER, _SPACE) for line in lines]


def _is_monotonous(text: bytes, start: int) -> bool:
    """Whether a passage has its opening or its ending twice. A few words over and over are not a leak."""
    passage = text[start : start + PASSAGE]
    return passage[:32] in passage[1:] or passage[-32:] in passage[:-1]


def _edges(keys: list[bytes]) -> Int[np.ndarray, " edges"]:
    return np.cumsum([0, *map(len, keys)])


def _hashes(keys: Iterable[bytes]) -> UInt64[np.ndarray, " lines"]:
    return np.fromiter(map(hash, keys), np.int64).view(np.uint64)


def _passages(
    text: bytes, edges: Int[np.ndarray, " edges"]
) -> tuple[Int[np.ndarray, " passages"], UInt64[np.ndarray, " passages"]]:
    """Where each chosen passage starts, and its hash."""
    eights = np.ndarray(len(text) + 1, "<u8", text + bytes(8), strides=1)  # The eight bytes from each place on.
    chosen = eights * _MIX < 1 << 60
    chosen[edges] = chosen[edges[edges >= PASSAGE] - PASSAGE] = True
    starts = np.flatnonzero(chosen[: max(len(text) - PASSAGE + 1, 0)])
    hashes = np.zeros(len(starts), np.uint64)
    for offset in range(0, PASSAGE, 8):
        hashes = (hashes ^ hashes >> 29 ^ eights[starts + offset]) * _MIX
    return starts, hashes
