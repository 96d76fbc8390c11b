"""Labelled time series, from NumPy arrays or from the `.ts` files of the UEA and UCR archives."""

import dataclasses
import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from urchin.data.text_files import filled_lines, format_suffix, uncompressed_name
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
    """`values` as a checked [time, channels] array. A vector is one channel. NaN padding at the end is dropped."""
    try:
        series = np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise UrchinError(f"{place} is not an array of numbers ({error}).") from None
    series = series[:, None] if series.ndim == 1 else series
    if series.ndim != 2 or series.size == 0 or channels not in (None, series.shape[1]):
        raise UrchinError(f"{place} has shape {series.shape}. It must be [time, {channels or 'channels'}], not empty.")
    if (np.abs(series) > LARGEST).any():
        raise UrchinError(f"{place} holds a value beyond {LARGEST:g}. Mark a missing value as NaN, or ? in a file.")
    return series[: np.flatnonzero(~np.isnan(series).all(1)).max(initial=0) + 1]


def read_problem(folder: str | Path) -> tuple[Cases, Cases]:
    """The training and test cases of a folder that holds NAME_TRAIN.ts and NAME_TEST.ts, plain or compressed."""
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise UrchinError(f"{folder} is not a folder. Give the one that holds NAME_TRAIN.ts and NAME_TEST.ts.")
    files = sorted(path for path in folder.glob("[!.]*") if format_suffix(path) == ".ts")

    def find(part: str) -> Path:
        names = {path: uncompressed_name(path.name).upper() for path in files}
        stems = {path: name.removesuffix(f"{part}.TS") for path, name in names.items() if name.endswith(f"{part}.TS")}
        # Beside a problem, aeon keeps versions of equal length, without missing values, or with discrete labels.
        found = [path for path, stem in stems.items() if not _is_version(stem, stems.values())]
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
    series, labels, first = [], [], []
    for number, line in filled_lines(path):
        place = f"{path}, line {number}"
        if line[0] in "#%":
            continue
        if "@data" in header:
            *channels, label = map(str.strip, line.split(":"))
            cells = [channel.replace("?", "nan").split(",") for channel in channels]
            series.append(_values(cells, place))
            labels.append(_declared_label(label, header["@classlabel"][1:], place))
            first = first or cells
            _check_case(cells, series[-1], header, first, place)
        elif line[0] == "@":
            tag, *words = line.split()
            if header.setdefault(tag.lower(), words) != words:
                raise UrchinError(f"{place}: {tag} contradicts an earlier line. Delete one of the two.")
            if tag.lower() == "@data":
                _check_header(header, place)
        elif header:  # before the first tag, it is a title
            raise UrchinError(f"{place} stands in the header but is no @tag or #comment. Put @data before the cases.")
    if not series:
        raise UrchinError(f"{path} has no cases. A .ts file has a header, a line that says @data, and a case a line.")
    return Cases(tuple(series), tuple(labels))


def _is_version(stem: str, stems: Iterable[str]) -> bool:
    return any(re.fullmatch(rf"{re.escape(other)}((EQ|NMV|DISC)_)+", stem) for other in stems)


def _flag(header: dict[str, list[str]], tag: str) -> bool | None:
    return {"true": True, "false": False}.get("".join(header.get(tag, [])[:1]).lower())


def _check_header(header: dict[str, list[str]], place: str) -> None:
    if header["@data"]:
        raise UrchinError(f"{place}: something follows @data. Start the cases on the next line.")
    if _flag(header, "@timestamps"):
        raise UrchinError(f"{place}: the cases have time stamps. Resample them to even steps, with ? for the gaps.")
    if _flag(header, "@targetlabel"):
        raise UrchinError(
            f"{place}: this is a regression problem (@targetLabel true). Only classification is supported."
        )
    if not _flag(header, "@classlabel") or len(header["@classlabel"]) < 2:
        raise UrchinError(f"{place}: no classes were declared. Add a line such as `@classLabel true a b` before it.")


def _values(cells: list[list[str]], place: str) -> Series:
    if not cells:
        raise UrchinError(f"{place} has no label. Write a case as 1,2,3:4,5,6:label, with : between channels.")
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


def _check_case(
    cells: list[list[str]], values: np.ndarray, header: dict[str, list[str]], first: list[list[str]], place: str
) -> None:
    """Refuses a case that is not what the header, or else the first case, says that all are."""

    def require(size: int, what: str, tags: Sequence[str], otherwise: int) -> None:
        stated = {tag: header[tag][0] for tag in tags if header.get(tag)} or {"the first case": str(otherwise)}
        for source, expected in stated.items():
            if str(size) != expected:
                raise UrchinError(f"{place} has {size} {what}, and {source} has {expected}. {remedy}")

    remedy = "Mend the line or the header."
    require(len(cells), "channels", ["@dimensions", "@dimension"], len(first))
    equal = _flag(header, "@equallength")
    if equal or (equal is None and "@serieslength" in header):
        for number, channel in enumerate(cells, 1):
            require(len(channel), f"values in channel {number}", ["@serieslength"], len(first[0]))
    if _flag(header, "@univariate") and len(cells) > 1:
        raise UrchinError(f"{place} has {len(cells)} channels, and @univariate is true. {remedy}")
    if _flag(header, "@missing") is False and np.isnan(values).any():
        raise UrchinError(f"{place} has missing values, and @missing is false. {remedy}")
