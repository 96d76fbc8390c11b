"""The results as two small pictures."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import EngFormatter

from benchmarks.report import AXES, TITLES
from benchmarks.results import Figure
from urchin.data.atomic import replacing

_OURS, _OTHERS = "#5b3a9b", "#a9a9b3"


def write_plots(folder: Path, figures: Sequence[Figure]) -> None:
    """Draw what has been measured."""
    measured = [figure for figure in figures if figure.value is not None]
    for name, canvas in (("speed.png", _peers(measured)), ("speed-sizes.png", _sizes(measured))):
        if canvas.axes:
            folder.mkdir(parents=True, exist_ok=True)
            with replacing(folder / name) as file:
                canvas.savefig(file, format="png", dpi=90)


def _peers(figures: Sequence[Figure]) -> Canvas:
    tables = [name for name in ("training", "core") if any(figure.table == name for figure in figures)]
    canvas = Canvas((5.5 * max(len(tables), 1), 3.4), layout="constrained")
    for place, name in enumerate(tables, 1):
        bars = sorted((figure for figure in figures if figure.table == name), key=lambda figure: figure.value)
        axes = canvas.add_subplot(1, len(tables), place, title=TITLES[name], xlabel="tokens a second", xmargin=0.22)
        colours = [_OURS if bar.name.startswith("urchin") else _OTHERS for bar in bars]
        drawn = axes.barh([bar.name for bar in bars], [bar.value for bar in bars], color=colours)
        axes.bar_label(drawn, fmt=lambda value: EngFormatter(sep="")(float(f"{value:.3g}")), padding=3)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
    return canvas


def _sizes(figures: Sequence[Figure]) -> Canvas:
    grid = [figure for figure in figures if figure.at]
    dimensions, names = (list(dict.fromkeys(part)) for part in ([f.at[0] for f in grid], [f.name for f in grid]))
    canvas, lines = Canvas((11, 3.2), layout="constrained"), {}
    for place, dimension in enumerate(dimensions, 1):
        axes = canvas.add_subplot(1, len(dimensions), place, xlabel=AXES[dimension], xscale="log", yscale="log")
        axes.sharey(canvas.axes[0])
        for colour, name in enumerate(names):
            if points := [(f.at[1], f.value) for f in grid if (f.at[0], f.name) == (dimension, name)]:
                (lines[name],) = axes.plot(*zip(*points, strict=True), "o-", color=f"C{colour}")
    if lines:
        canvas.axes[0].set_ylabel("tokens a second")
        canvas.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=len(lines), frameon=False)
    return canvas
