"""What the benchmark measured, as its one JSON file holds it."""

import importlib.metadata
import platform
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks.timing import Call, Timing, measure
from urchin.data.atomic import write_atomically
from urchin.errors import UrchinError
from urchin.training.machine import cores

_PACKAGES = ("urchin-lm", "jax", "torch", "snntorch", "spikingjelly", "spyx")


class Figure(msgspec.Struct, frozen=True, omit_defaults=True):
    """One measurement.

    Args:
        table: The comparison that it belongs to.
        name: Who or what was measured.
        value: The median, or None if it could not be measured. `note` then says why.
        unit: That of the value.
        spread: Half the range of the repeats over their median, or None for a single run.
        note: The settings.
        at: On the grid, the dimension that was varied and its value.
    """

    table: str
    name: str
    value: float | None
    unit: str = ""
    spread: float | None = None
    note: str = ""
    at: tuple[str, int] | None = None


class Section(msgspec.Struct, frozen=True):
    """The figures of one part of the benchmark, with the machine, the sizes and the seconds that it took."""

    machine: str
    setup: str
    seconds: float
    figures: list[Figure]


Results = dict[str, Section]


class Work(NamedTuple):
    """A call, how many tokens or other units it gets through, and its settings."""

    call: Call
    amount: float
    note: str = ""
    unit: str = "tokens/s"


class Missing(NamedTuple):
    """Work that cannot be done here, and why."""

    note: str


def rates(table: str, contenders: Mapping[str, Work | Missing], repeats: int) -> list[Figure]:
    """Time the contenders side by side."""
    timings = measure({name: work.call for name, work in contenders.items() if isinstance(work, Work)}, repeats)

    def figure(name: str, work: Work | Missing) -> Figure:
        if isinstance(work, Missing):
            return Figure(table, name, None, note=work.note)
        timing = timings[name]
        return Figure(table, name, work.amount / timing.median, work.unit, _spread(timing), work.note)

    return [figure(name, work) for name, work in contenders.items()]


def duration(table: str, name: str, timing: Timing, note: str = "") -> Figure:
    """A figure in seconds. Its note says how long the first call took, before the caches were warm."""
    return Figure(table, name, timing.median, "s", _spread(timing), f"{note} ({timing.first:.1f} s at first)".strip())


def _spread(timing: Timing) -> float | None:
    return timing.spread if len(timing.repeats) > 1 else None


def read_results(path: Path) -> Results:
    """The sections measured so far."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=Results) if path.exists() else {}
    except msgspec.DecodeError as error:
        raise UrchinError(f"{path} does not hold benchmark results ({error}). Move it, or change --out.") from error


def store_section(path: Path, name: str, section: Section) -> None:
    """Add or replace one section, and keep the others."""
    write_atomically(path, msgspec.json.format(msgspec.json.encode(read_results(path) | {name: section})) + b"\n")


def describe_machine() -> str:
    """The processor and the version of everything that is compared."""
    processor, versions = platform.processor() or platform.machine(), []
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())[0]
    for package in _PACKAGES:
        with suppress(importlib.metadata.PackageNotFoundError):
            versions.append(f"{package} {importlib.metadata.version(package)}")
    return f"{cores()} cores of {processor}; {', '.join(versions)}"
