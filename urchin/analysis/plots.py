"""The plots of a run's page. Each `plot_` function draws on the Matplotlib axes that it is given."""

import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator

from urchin.analysis.recording import Recording, RegionRecording, record
from urchin.errors import UrchinError
from urchin.runs.text_model import TextModel

EXCITATORY, INHIBITORY, PLAIN = "#d1495b", "#1f6fb2", "#3d4654"
TOKENS = slice(0, 64)
"""About as many as can be labelled across a page."""


def draw_raster(lm: TextModel, text: str, path: str | Path, region: int = 0) -> None:
    """Draw a region's spikes on the first 64 tokens of `text` into an image file, such as raster.png or raster.pdf."""
    figure = Figure(figsize=(10, 4), dpi=150, layout="constrained")
    plot_raster(figure.subplots(), record(lm, text), region)
    figure.savefig(path)


def plot_curves(axes: Axes, metrics: Sequence[Mapping[str, Any]], names: Sequence[str] = ("loss",)) -> None:
    """The named columns of `Run.metrics()` against the step."""
    for name in names:
        points = np.array([(row["step"], row[name]) for row in metrics if name in row], float).reshape(-1, 2)
        axes.plot(*points.T, label=name.replace("_", " "), marker="." if len(points) < 20 else "")
    axes.set_xlabel("step")
    axes.xaxis.set(major_locator=MaxNLocator(5, integer=True), major_formatter=EngFormatter(sep=""))
    if len(names) > 1:
        axes.legend()
    else:
        axes.set_ylabel(names[0].replace("_", " "))


def plot_raster(axes: Axes, recording: Recording, region: int = 0, tokens: slice = TOKENS) -> None:
    """A mark for each spike, with a row for each neuron and a column for each token."""
    recorded = recording.region(region)
    fired = recorded.spikes[tokens].T > 0
    image = np.ones((*fired.shape, 3))
    for _, colour, members in _populations(recorded):
        image[fired & members[:, None]] = to_rgb(colour)
    axes.imshow(image, aspect="auto", interpolation="none")
    axes.set_ylabel("neuron")
    handles = [Patch(color=colour, label=name) for name, colour, _ in _populations(recorded)]
    axes.legend(handles=handles, ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    _label_tokens(axes, recording.labels[tokens])


def plot_voltages(
    axes: Axes, recording: Recording, region: int = 0, neurons: Sequence[int] | None = None, tokens: slice = TOKENS
) -> None:
    """Voltage traces, each scaled to its own range, with a dot at each spike.

    By default, it shows the three neurons of each population whose firing varies most.
    """
    recorded = recording.region(region)
    voltage, spikes = recorded.voltage[tokens], recorded.spikes[tokens]
    if neurons is None:
        liveliest = np.argsort(-spikes.var(0), kind="stable")
        neurons = [int(n) for _, _, members in _populations(recorded) for n in liveliest[members[liveliest]][:3]]
    for row, neuron in enumerate(neurons):
        trace, fired = voltage[:, neuron], np.flatnonzero(spikes[:, neuron])
        height = 0.8 * (trace - trace.min()) / (np.ptp(trace) or 1) - 0.4 - row
        colour = next(colour for _, colour, members in _populations(recorded) if members[neuron])
        axes.plot(height, color=colour, linewidth=1, marker="o", markersize=3, markevery=fired.tolist())
    axes.set_yticks(-np.arange(len(neurons)), [str(neuron) for neuron in neurons])
    axes.set_ylabel("neuron")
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
    values = recorded.spikes.mean(0) if rates is None else np.array(rates)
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
    """The result of `record_settling`. Where a line reaches zero, the parallel mode has the serial spikes."""
    for region, counts in flips.items():
        axes.plot(np.arange(1, len(counts) + 1), counts, marker=".", label=f"region {region}", clip_on=False)
    axes.set_yscale("symlog", linthresh=1)
    axes.set(xlabel="sweep", ylabel="spikes changed", ylim=(0, None))
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    if len(flips) > 1:
        axes.legend()


def _populations(region: RegionRecording) -> list[tuple[str, str, np.ndarray]]:
    if region.excitatory is None:
        return [("neurons", PLAIN, np.ones(region.spikes.shape[1], bool))]
    both = [("excitatory", EXCITATORY, region.excitatory), ("inhibitory", INHIBITORY, ~region.excitatory)]
    return [population for population in both if population[2].any()]


def _label_tokens(axes: Axes, labels: list[str]) -> None:
    # Plain text, because a tick costs several times as much to draw, and would read $...$ as mathematics.
    axes.set(xlim=(-0.5, len(labels) - 0.5), xticks=[])
    for position, label in enumerate(labels):
        shown = "".join(c for c in label.replace("\n", "↵") if unicodedata.category(c) not in ("Cc", "Cn")).strip()
        upright = len(shown) == 1 or all(unicodedata.east_asian_width(c) in "WF" for c in shown)
        shown, turn = ("\n".join(shown[:6]), 0) if upright else (shown[:16], 90)
        place = axes.get_xaxis_transform()
        axes.text(position, -0.02, shown, transform=place, rotation=turn, ha="center", va="top", parse_math=False)
