"""Labelled time series, from NumPy arrays or from the `.ts` files of the UEA and UCR archives."""

import dataclasses
import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from urchin.data.text_files import filled_lines, format_suffix
from urchin.errors import UrchinError

Series = Float[np.ndarray, "time channels"]
"""One case. NaN marks a missing value."""

LARGEST = 1e30


@dataclasses.dataclass(frozen=True, eq=False)
class Cases:
    """Series of any lengths, with the same channels and a label each."""

    series: tuple[np.ndarray, ...]
    labels: tuple[str, ...]

    @classmethod
    def from_arrays(cls, series: Iterable[ArrayLike], labels: Iterable[object]) -> "Cases":
        """From a [cases, time, channels] array, or a list of [time, channels] arrays. Labels become strings."""
        checked: list[np.ndarray] = []
        for number, values in enumerate(series):
            checked.append(as_series(values, checked[0].shape[1] if checked else None, f"Series {number}"))
        names = tuple(map(str, labels))
        if len(checked) != len(names) or not names:
            raise UrchinError(f"There are {len(checked)} series and {len(names)} labels. Give cases with a label each.")
        return cls(tuple(checked), names)

    def __len__(self) -> int:
        return len(self.labels)

    def __add__(self, other: "Cases") -> "Cases":
        return Cases.from_arrays(self.series + other.series, self.labels + other.labels)

    @property
    def fingerprint(self) -> str:
        """A hash of the values and the labels."""
        digest = hashlib.sha256()
        for series, label in zip(self.series, self.labels, strict=True):
            digest.update(repr((series.shape, label)).encode() + series.tobytes())
        return digest.hexdigest()

    def split(self, shares: Sequence[float], seed: int) -> list["Cases"]:
        """Shuffle, and cut into parts of these relative sizes."""
        cuts = (np.cumsum(shares)[:-1] / sum(shares) * len(self) + 1e-9).astype(int)
        parts = np.split(np.random.default_rng(seed).permutation(len(self)), cuts)
        if min(map(len, parts)) == 0:
            raise UrchinError(f"{len(self)} cases are too few to split {' / '.join(map(str, shares))}. Add more.")
        return [Cases(tuple(self.series[i] for i in part), tuple(self.labels[i] for i in part)) for part in parts]


def as_series(values: ArrayLike, channels: int | None, place: str) -> Series:
    """`values` as a checked [time, channels] array. A vector is one channel."""
    try:
        series = np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise UrchinError(f"{place} is not an array of numbers ({error}).") from None
    series = series[:, None] if series.ndim == 1 else series
    if series.ndim != 2 or series.size == 0 or channels not in (None, series.shape[1]):
        raise UrchinError(f"{place} has shape {series.shape}. It must be [time, {channels or 'channels'}], not empty.")
    if (np.abs(series) > LARGEST).any():
        raise UrchinError(f"{place} holds a value beyond {LARGEST:g}. Mark a missing value as NaN, or ? in a file.")
    return series


def read_problem(folder: str | Path) -> tuple[Cases, Cases]:
    """The training and test cases of a folder that holds NAME_TRAIN.ts and NAME_TEST.ts, plain or gzipped."""
    folder = Path(folder)
    if not folder.is_dir():
        raise UrchinError(f"{folder} is not a folder. Give the one that holds NAME_TRAIN.ts and NAME_TEST.ts.")
    files = sorted(path for path in folder.glob("[!.]*") if format_suffix(path) == ".ts")

    def find(part: str) -> Path:
        found = [path for path in files if path.name.upper().removesuffix(".GZ").endswith(f"{part}.TS")]
        if len(found) != 1:
            held = ", ".join(path.name for path in found) or "none"
            raise UrchinError(f"{folder} must hold one NAME_{part}.ts, and has {held}. Give one problem's folder.")
        return found[0]

    paths = find("TRAIN"), find("TEST")
    train, test = map(read_ts, paths)
    if len({cases.series[0].shape[1] for cases in (train, test)}) > 1:
        raise UrchinError(f"{paths[0]} and {paths[1]} differ in their number of channels. Use files of one problem.")
    return train, test


def read_ts(path: str | Path) -> Cases:
    """A `.ts` file's cases. `?` and NaN are missing values, and so is the end of a channel shorter than its case."""
    header: dict[str, list[str]] = {}
    series, labels = [], []
    for number, line in filled_lines(path):
        place = f"{path}, line {number}"
        if line[0] in "#%":
            continue
        if "@data" in header:
            *channels, label = map(str.strip, line.split(":"))
            values = _values(channels, place)
            labels.append(_declared_label(label, header["@classlabel"][1:], place))
            _check_sizes(values, header, series[0] if series else values, place)
            series.append(values)
        elif line[0] == "@":
            tag, *words = line.split()
            header[tag.lower()] = words
            if tag.lower() == "@data":
                _check_header(header, place)
        elif header:  # before the first tag, it is a title
            raise UrchinError(f"{place} stands in the header but is no @tag or #comment. Put @data before the cases.")
    if not series:
        raise UrchinError(f"{path} has no cases. A .ts file has a header, a line that says @data, and a case a line.")
    return Cases(tuple(series), tuple(labels))


def _is_set(header: dict[str, list[str]], tag: str) -> bool:
    return "".join(header.get(tag, [])[:1]).lower() == "true"


def _check_header(header: dict[str, list[str]], place: str) -> None:
    if header["@data"]:
        raise UrchinError(f"{place}: something follows @data. Start the cases on the next line.")
    if _is_set(header, "@timestamps"):
        raise UrchinError(f"{place}: the cases have time stamps. Resample them to even steps, with ? for the gaps.")
    if not _is_set(header, "@classlabel") or len(header["@classlabel"]) < 2:
        raise UrchinError(f"{place}: no classes were declared. Add a line such as `@classLabel true a b` before it.")


def _values(channels: list[str], place: str) -> Series:
    if not channels:
        raise UrchinError(f"{place} has no label. Write a case as 1,2,3:4,5,6:label, with : between channels.")
    cells = [channel.replace("?", "nan").split(",") for channel in channels]
    values = np.full((max(map(len, cells)), len(cells)), np.nan)
    for column, texts in enumerate(cells):
        try:
            values[: len(texts), column] = list(map(float, texts))
        except ValueError as error:
            raise UrchinError(
                f"{place}, channel {column + 1}: {error!s:.80}. Use decimal points, commas between values, and ? for "
                "a missing one."
            ) from None
    return as_series(values, None, place)


def _declared_label(label: str, declared: list[str], place: str) -> str:
    matches = [label] if label in declared else [name for name in declared if name.lower() == label.lower()]
    if len(matches) != 1:
        raise UrchinError(f"{place} ends in {label[:30]!r}, which is not a class in @classLabel. Mend one of the two.")
    return matches[0]


def _check_sizes(values: np.ndarray, header: dict[str, list[str]], first: np.ndarray, place: str) -> None:
    sizes = [("channels", "@dimensions", 1)] + [("values", "@serieslength", 0)] * _is_set(header, "@equallength")
    for what, tag, axis in sizes:
        source, expected = (tag, header[tag][0]) if header.get(tag) else ("the first case", str(first.shape[axis]))
        if str(values.shape[axis]) != expected:
            raise UrchinError(
                f"{place} has {values.shape[axis]} {what}, and {source} has {expected}. Mend the line or the header."
            )
