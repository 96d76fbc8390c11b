"""The results as Markdown tables."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean, stdev

from benchmarks.ratios import HEADLINES
from benchmarks.results import Figure, Results
from urchin.data.atomic import write_atomically

TITLES = {
    "training": "Training, whole model",
    "core": "The core alone, forward and backward",
    "dev loss": "Dev loss at equal tokens",
    "time to loss": "Time to the same dev loss",
    "flagship": "Training the flagship",
    "scoring": "Scoring on one core",
    "sampling": "Sampling on one core",
    "start-up": "Start-up, to the first output",
    "python": "Jobs in Python",
    "commands": "Jobs on the command line, with start-up",
    "matmul": "The matrix-multiply limit",
}
AXES = {"neurons": "neurons, N", "length": "tokens in a window, T", "batch": "batch", "vocab": "vocabulary, V"}


def all_figures(results: Results) -> list[Figure]:
    """The figures of every section."""
    return [figure for section in results.values() for figure in section.figures]


def write_page(path: Path, results: Results) -> None:
    """All the tables, as one page."""
    write_atomically(path, "\n\n".join(["# Speed", *_blocks(results)]) + "\n")


def headline_table(figures: Sequence[Figure]) -> str:
    """The main comparisons."""
    return table(("", "Measured"), ((row.claim, row.measure(figures)) for row in HEADLINES))


def figure_table(figures: Iterable[Figure]) -> str:
    """One comparison."""
    rows = (
        (figure.name, f"{_value(figure)} {figure.unit}".strip(), _spread(figure), figure.note) for figure in figures
    )
    return table(("", "Median", "Spread", "Notes"), rows)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def mean_and_deviation(values: Sequence[float], digits: int) -> str:
    """The mean over seeds, with their standard deviation if there are several."""
    return f"{fmean(values):.{digits}f}" + (f" ± {stdev(values):.{digits}f}" if len(values) > 1 else "")


def _blocks(results: Results) -> Iterable[str]:
    figures = all_figures(results)
    yield from ("## Headlines", headline_table(figures), "## Measurements")
    setups: dict[str, list[str]] = {}
    for name, section in results.items():
        setups.setdefault(f"{section.machine}. {section.setup}", []).append(f"{name} ({section.seconds:.0f} s)")
    yield "\n".join(f"- {setup}. Sections: {', '.join(names)}." for setup, names in setups.items())
    yield "Contenders take turns after a warm-up that compiles them. The spread is half the range of the repeats."
    for name, title in TITLES.items():
        if chosen := [figure for figure in figures if figure.table == name]:
            yield from (f"### {title}", figure_table(chosen))
    if grid := [figure for figure in figures if figure.at]:
        yield "### Other sizes"
        yield "Tokens a second, one dimension at a time. A longer window takes rows from the batch, down to one."
        names = list(dict.fromkeys(figure.name for figure in grid))
        cells = {(figure.at, figure.name): f"{_value(figure)} {_spread(figure)}".strip() for figure in grid}
        points = dict.fromkeys(figure.at for figure in grid)
        rows = ((AXES[at[0]], f"{at[1]:,}", *(cells.get((at, name), "") for name in names)) for at in points)
        yield table(("Dimension", "Size", *names), rows)


def _value(figure: Figure) -> str:
    if figure.value is None:
        return "missing"
    if figure.unit == "nats":
        return f"{figure.value:.3f}"
    return f"{figure.value:.3g}" if figure.value < 100 else f"{float(f'{figure.value:.3g}'):,.0f}"


def _spread(figure: Figure) -> str:
    return "" if figure.spread is None else f"±{figure.spread:.0%}"
