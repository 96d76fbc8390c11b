"""The plots of a run's page. Each `plot_` function draws on the Matplotlib axes that it is given."""

import io
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.colors import LinearSegmentedColormap, to_rgb
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.lib.stride_tricks import sliding_window_view

from urchin.analysis.pages import styled_figure
from urchin.analysis.recording import Recording, RegionRecording, record
from urchin.data.outputs import check_output, write_output
from urchin.errors import UrchinError
from urchin.runs.text_model import TextModel

EXCITATORY, INHIBITORY, PLAIN, NEGATIVE = "#d1495b", "#1f6fb2", "#3d4654", "#e8a020"
TOKENS = slice(0, 64)
"""About as many as can be labelled across a page."""
LEARNING = "Training loss is smoothed, dev loss is on a fixed part of the dev text, and the scale leaves out the start."
"""What a caption says of `plot_learning`."""


def draw_raster(lm: TextModel, text: str, path: str | Path, region: int = 0) -> None:
    """Draw a region's spikes on the first 64 tokens of `text` into an image file, such as raster.png or raster.pdf."""
    drawing, kind = io.BytesIO(), Path(path).suffix[1:].lower() or "png"
    if kind not in FigureCanvasBase.get_supported_filetypes():
        raise UrchinError(f"{path} is no name for an image. End it in .png, .pdf or .svg.")
    check_output(path)
    with styled_figure(10, 4) as figure:
        plot_raster(figure.subplots(), record(lm, text), region)
        figure.savefig(drawing, format=kind)
    write_output(path, drawing.getvalue())


def plot_learning(axes: Axes, runs: Mapping[str, Sequence[Sequence[Mapping[str, Any]]]]) -> None:
    """Training and dev loss against tokens. Each name has a colour, and the `Run.metrics()` of each of its runs.

    A row's training loss is of one small batch, so a long curve is drawn as the median of each five rows.
    """
    lines, labels, settled = [], [], []
    for index, (name, seeds) in enumerate(runs.items()):
        with_dev = any("dev_loss" in row for metrics in seeds for row in metrics)
        for column, title in (("loss", "training"), ("dev_loss", "dev")):
            colour = f"C{index}" if name else PLAIN if column == "loss" else EXCITATORY
            style: dict[str, Any] = (
                {"linewidth": 1, "alpha": 0.45} if with_dev and column == "loss" else {"linewidth": 2}
            )
            curves = [points for metrics in seeds if len(points := _points(metrics, "tokens", column))]
            for points in curves:
                if column == "loss" and len(points) > 20:
                    points[:, 1] = np.median(sliding_window_view(np.pad(points[:, 1], 2, "symmetric"), 5), 1)
                (line,) = axes.plot(*points.T, color=colour, marker="o" if len(points) < 30 else "", ms=3, **style)
                settled += points[points[:, 0] >= points[-1, 0] / 12, 1].tolist()
            if curves:
                lines.append(line)  # pyright: ignore[reportPossiblyUnboundVariable]
                labels.append(f"{name}, {title}" if name else f"{title} text")
    if (spread := np.ptp(settled or [0])) > 0:  # The first steps' losses would flatten all the rest.
        axes.set_ylim(min(settled) - 0.05 * spread, max(settled) + 0.05 * spread)
    axes.set(xlabel="tokens trained on", ylabel="loss (nats per token)", xlim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(axis="y", alpha=0.25)
    for text in axes.legend(lines, labels).get_texts():
        text.set_parse_math(False)


def plot_curves(axes: Axes, metrics: Sequence[Mapping[str, Any]], names: Sequence[str] = ("loss",)) -> None:
    """The named columns of `Run.metrics()` against the step."""
    for name in names:
        points = _points(metrics, "step", name)
        axes.plot(*points.T, label=name.replace("_", " "), marker="." if len(points) < 20 else "")
    axes.set_xlabel("step")
    axes.xaxis.set(major_locator=MaxNLocator(5, integer=True), major_formatter=EngFormatter(sep=""))
    if len(names) > 1:
        axes.legend()
    else:
        axes.set_ylabel(names[0].replace("_", " "))


def plot_raster(axes: Axes, recording: Recording, region: int = 0, tokens: slice = TOKENS) -> None:
    """A mark for each spike, with a row for each neuron and a column for each token. A spike of -1 is amber."""
    recorded = recording.region(region)
    fired = recorded.spikes[tokens].T
    kinds = [(name, colour, (fired > 0) & members[:, None]) for name, colour, members in _populations(recorded)]
    if recorded.signed:
        kinds = [("+1" if colour == PLAIN else f"+1, {name}", colour, marks) for name, colour, marks in kinds]
        kinds.append(("\N{MINUS SIGN}1", NEGATIVE, fired < 0))
    image = np.ones((*fired.shape, 3))
    for _, colour, marks in kinds:
        image[marks] = to_rgb(colour)
    axes.imshow(image, aspect="auto", interpolation="none")
    if fired.shape[1] <= TOKENS.stop:  # Without gaps, spikes at consecutive tokens would look like one.
        axes.vlines(np.arange(1, fired.shape[1]) - 0.5, -0.5, len(fired) - 0.5, "white", linewidth=2)
    axes.set_ylabel("neuron")
    handles = [Patch(color=colour, label=name) for name, colour, _ in kinds]
    axes.legend(handles=handles, ncols=3, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    _label_tokens(axes, recording.labels[tokens])


def plot_voltages(
    axes: Axes, recording: Recording, region: int = 0, neurons: Sequence[int] | None = None, tokens: slice = TOKENS
) -> None:
    """Voltage traces, each with its own scale, its threshold and a dot at each spike.

    By default, it shows the six neurons whose firing varies most, half of them inhibitory if there are such.
    """
    recorded = recording.region(region)
    voltage, spikes = recorded.voltage[tokens], recorded.spikes[tokens]
    if neurons is None:
        liveliest, kinds = np.argsort(-spikes.var(0), kind="stable"), _populations(recorded)
        neurons = [int(n) for _, _, members in kinds for n in liveliest[members[liveliest]][: 6 // len(kinds)]]
    for row, neuron in enumerate(neurons):
        colour = next(colour for _, colour, members in _populations(recorded) if members[neuron])
        own = axes.inset_axes((0, 1 - (row + 0.92) / len(neurons), 1, 0.84 / len(neurons)))
        up, down = (np.flatnonzero(sign * spikes[:, neuron] > 0) for sign in (1, -1))
        own.plot(voltage[:, neuron], color=colour, linewidth=1, marker="o", markersize=3, markevery=up.tolist())
        if down.size:
            own.plot(down, voltage[down, neuron], "o", color=NEGATIVE, markersize=3)
        _mark_threshold(own, recorded, neuron, tokens)
        own.set(xlim=(-0.5, len(voltage) - 0.5), xticks=[], ymargin=0.12)
        own.yaxis.set_major_locator(MaxNLocator(3, min_n_ticks=2))
        own.tick_params(labelsize=7)
        own.spines[["top", "right", "bottom"]].set_visible(False)
        own.text(1.005, 0.5, f"neuron {neuron}", transform=own.transAxes, color=colour, size=8, va="center")
    axes.set_yticks([])
    axes.set_ylabel("voltage", labelpad=26)
    axes.spines["left"].set_visible(False)
    _label_tokens(axes, recording.labels[tokens])


def plot_surprisal(axes: Axes, recording: Recording, tokens: slice = TOKENS) -> None:
    """A bar for each token's surprisal."""
    bits = recording.bits[tokens]
    axes.stairs(bits, np.arange(len(bits) + 1) - 0.5, fill=True, color=PLAIN)
    axes.set_ylabel("bits")
    _label_tokens(axes, recording.labels[tokens])


def plot_connectome(axes: Axes, recording: Recording, region: int = 0) -> None:
    """The signed lateral weights. The colours saturate at the largest hundredth."""
    weights = recording.region(region).weights
    if weights is None:
        raise UrchinError(f"Region {region} has no lateral synapses to draw.")
    limit = np.quantile(np.abs(weights[weights != 0]), 0.99) if weights.any() else 1
    colours = LinearSegmentedColormap.from_list("signed", [INHIBITORY, "white", EXCITATORY])
    image = axes.imshow(weights, colours, vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest")
    axes.figure.colorbar(image, ax=axes, label="weight")
    axes.set(xlabel="to neuron" if len(weights) == weights.shape[1] else "to input", ylabel="from neuron")


def plot_rates(axes: Axes, recording: Recording, region: int = 0, rates: Sequence[float] | None = None) -> None:
    """A histogram of firing rates: those of the recording, or `rates` that were measured on more text."""
    recorded = recording.region(region)
    values = (recorded.spikes != 0).mean(0) if rates is None else np.array(rates)
    edges, below = np.linspace(0, max(values.max(), 0.1), 21), np.zeros(20)
    for name, colour, members in _populations(recorded):
        above = below + np.histogram(values[members], edges)[0]
        axes.stairs(above, edges, baseline=below, fill=True, color=colour, label=name)
        below = above
    axes.set(xlabel="spikes per token", ylabel="neurons")
    axes.legend()


def plot_time_constants(axes: Axes, recording: Recording, region: int = 0) -> None:
    """How long each state variable remembers, with the neurons in order of that."""
    for name, constants in recording.region(region).time_constants.items():
        axes.plot(np.sort(constants, None), label=name)
    axes.set(xlabel="neurons, sorted", ylabel="time constant (tokens)", ylim=(0, None))
    axes.legend()


def plot_settling(axes: Axes, flips: Mapping[int, np.ndarray]) -> None:
    """The result of `record_settling`. Zero certifies the serial spikes, unless the neuron reads `past.previous`."""
    for region, counts in flips.items():
        axes.plot(np.arange(1, len(counts) + 1), counts, marker=".", label=f"region {region}", clip_on=False)
    axes.set_yscale("symlog", linthresh=1)
    axes.set(xlabel="sweep", ylabel="spikes changed", ylim=(0, None))
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    if len(flips) > 1:
        axes.legend()


def _points(metrics: Sequence[Mapping[str, Any]], x: str, y: str) -> np.ndarray:
    points = np.array([(row[x], row[y]) for row in metrics if x in row and y in row], float).reshape(-1, 2)
    return points[np.isfinite(points).all(1)]


def _mark_threshold(axes: Axes, recorded: RegionRecording, neuron: int, tokens: slice) -> None:
    """A dashed line if the threshold is known. Else, if one level parts spikes from silence, the band it lies in."""
    for sign in (1, -1) if recorded.signed else (1,):
        voltage, fired = sign * recorded.voltage[:, neuron], sign * recorded.spikes[:, neuron] > 0
        if np.isfinite(recorded.threshold[neuron]):
            axes.axhline(sign * recorded.threshold[neuron], color="grey", linewidth=0.8, linestyle="--")
        elif (moving := recorded.moving_threshold) is not None:
            axes.plot(sign * moving[tokens], color="grey", linewidth=0.8, linestyle="--")
        elif fired.any() and not fired.all() and (below := voltage[~fired].max()) < (above := voltage[fired].min()):
            axes.axhspan(sign * below, sign * above, color="grey", alpha=0.25, linewidth=0.8)


def _populations(region: RegionRecording) -> list[tuple[str, str, np.ndarray]]:
    if region.excitatory is None:
        return [("neurons", PLAIN, np.ones(region.spikes.shape[1], bool))]
    both = [("excitatory", EXCITATORY, region.excitatory), ("inhibitory", INHIBITORY, ~region.excitatory)]
    return [population for population in both if population[2].any()]


def _label_tokens(axes: Axes, labels: list[str]) -> None:
    # Plain text, because a tick costs several times as much to draw, and would read $...$ as mathematics.
    axes.set(xlim=(-0.5, len(labels) - 0.5), xticks=[])
    room = 15 * axes.bbox.width / axes.figure.dpi / max(len(labels), 1)  # characters that fit in a column
    across = all(len(label.strip()) <= room for label in labels)
    for position, label in enumerate(labels):
        shown = "".join(c for c in label.replace("\n", "↵") if unicodedata.category(c) not in ("Cc", "Cn")).strip()
        upright = len(shown) == 1 or all(unicodedata.east_asian_width(c) in "WF" for c in shown)
        shown, turn = ("\n".join(shown[:6]), 0) if upright else (shown[:16], 0 if across else 90)
        place = axes.get_xaxis_transform()
        axes.text(position, -0.015, shown, transform=place, rotation=turn, ha="center", va="top", parse_math=False)
