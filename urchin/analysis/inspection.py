"""The sections of a page that look inside a language model."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from urchin.analysis import plots
from urchin.analysis.activity import RegionActivity
from urchin.analysis.energy import PRICES, estimate_energy
from urchin.analysis.operations import count_operations
from urchin.analysis.pages import Page
from urchin.analysis.recording import Recording, record_settling, window_of
from urchin.errors import UrchinError
from urchin.runs.text_model import TextModel

MOST_TOKENS = 4096
MOST_REGIONS = 4
DARKEST_BITS = 16


class Windows(NamedTuple):
    """Rows of text to measure a model on, and what a page calls them."""

    tokens: np.ndarray
    reset: np.ndarray | None
    source: str


def page_window(lm: TextModel, text: str, source: str) -> Windows:
    """The separator and the ids of a text that a page can show, as one window."""
    tokens = window_of(lm, text)
    if (size := len(tokens) - 1) > MOST_TOKENS:
        raise UrchinError(f"The text has {size:,} tokens. Give up to {MOST_TOKENS:,}; --data measures on a longer one.")
    return Windows(tokens[None], None, source)


def add_text(page: Page, recording: Recording) -> None:
    """Add the text, shaded by its surprisal, and under it the first region's spikes and voltages."""
    # Tokens that share a character are shown as one.
    labelled = [index for index, label in enumerate(recording.labels) if label]
    sums = np.diff(np.cumsum(recording.bits, dtype=np.float64)[labelled], prepend=0).tolist()
    pieces = zip(labelled, sums, strict=True)
    page.shaded((recording.labels[index], min(1.0, bits / DARKEST_BITS), f"{bits:.1f} bits") for index, bits in pieces)
    page.paragraph(
        f"Mean surprisal: {recording.bits.mean():.2f} bits a token. The shade deepens up to {DARKEST_BITS} bits: "
        "point at a token for its value."
    )
    if not recording.regions:
        page.paragraph("This model has no spiking neurons to draw.")
        return
    first, *others = _drawn_regions(recording)
    _add_spikes(page, recording, first)
    for region in others:
        with page.folded(f"Spikes and voltages of region {region}"):
            _add_spikes(page, recording, region)


def add_neurons(page: Page, recording: Recording, activity: list[RegionActivity], source: str) -> None:
    """Add the neurons' firing rates, which `activity` has measured on `source`, their time constants and weights."""
    page.paragraph(f"Firing and sweeps were measured on {source}.")
    page.table([_activity_row(index, region) for index, region in enumerate(activity)])
    for region in _drawn_regions(recording):
        recorded = recording.regions[region]
        panels: dict[str, Callable] = {"firing rates": partial(plots.plot_rates, rates=activity[region].rates)}
        if recorded.time_constants:
            panels["time constants"] = plots.plot_time_constants
        if recorded.weights is not None:
            panels["lateral weights"] = plots.plot_connectome
        with page.figure(f"Region {region}: {', '.join(panels)}.", 10 / 3 * len(panels), 2.8) as figure:
            for axes, draw in zip(figure.subplots(1, len(panels), squeeze=False).flat, panels.values(), strict=True):
                draw(axes, recording, region)


def add_convergence(page: Page, lm: TextModel, text: str) -> None:
    """Add how the parallel mode converges on the text, if any region runs in it."""
    if flips := record_settling(lm, text):
        caption = "Spikes that each sweep (fixed-point iteration) of the parallel mode changes on the text."
        with page.figure(caption, 6, 2.4) as figure:
            plots.plot_settling(figure.subplots(), flips)


def add_cost(page: Page, lm: TextModel, windows: Windows) -> None:
    """Add the counts and, apart from them, the energy that they would take. Or else say why there are none."""
    try:
        operations = count_operations(lm.stored, windows.tokens, windows.reset)
    except UrchinError as error:
        page.paragraph(str(error))
        return
    page.paragraph(f"Counted on {windows.source}.")
    names = {
        "dense": "synaptic operations, zeros included",
        "head": "of them in the head",
        "effective_macs": "effective multiply-accumulates",
        "effective_acs": "effective accumulates, driven by spikes",
        "elementwise": "elementwise operations",
        "neuron_updates": "neuron updates",
        "activation_sparsity": "share of them without a spike",
        "weight_bytes": "bytes of weights",
        "state_bytes": "bytes of state",
        "dense_traffic": "bytes moved, with whole matrices",
        "event_traffic": "bytes moved, without the rows of silent neurons",
    }
    counts = msgspec.structs.asdict(operations)
    page.table([{"count": name, "value": counts[field]} for field, name in names.items()])
    energy = estimate_energy(operations)
    page.paragraph(
        f"At {PRICES.mac:g} pJ a multiply-accumulate or elementwise operation, {PRICES.ac:g} pJ an accumulate and "
        f"{PRICES.byte:g} pJ a byte moved, a token would take {energy.dense / 1e6:.3g} µJ on dense hardware and "
        f"{energy.event_driven / 1e6:.3g} µJ on event-driven hardware. Of those, memory traffic takes "
        f"{energy.dense_memory / 1e6:.3g} and {energy.event_driven_memory / 1e6:.3g} µJ. These are estimates. "
        "Only matmuls whose inputs are spikes are priced as accumulates."
    )


def add_samples(page: Page, lm: TextModel) -> None:
    """Add a few texts drawn from the model."""
    page.paragraph("Drawn at temperature 1 from an empty prompt, with seeds 0, 1 and 2.")
    for seed in range(3):
        page.verbatim(lm.generate(tokens=48, seed=seed))


def _drawn_regions(recording: Recording) -> list[int]:
    """All, or a few from the first to the last."""
    count = len(recording.regions)
    return np.linspace(0, count - 1, min(count, MOST_REGIONS)).round().astype(int).tolist()


def _add_spikes(page: Page, recording: Recording, region: int) -> None:
    shown, count = len(recording.labels[plots.TOKENS]), len(recording.regions)
    recorded = recording.regions[region]
    stated = np.isfinite(recorded.threshold).any() or recorded.moving_threshold is not None
    caption = (
        ("Spikes" if count == 1 else f"Spikes of region {region} (of {count}, counted from 0)")
        + (f" over the first {shown} tokens" if shown < len(recording.labels) else "")
        + ", and the voltages of the liveliest neurons, with a dot at each spike. "
        + ("A dashed line is the threshold." if stated else "The threshold lies in the grey band, where there is one.")
    )
    with page.figure(caption, 10, 6.5) as figure:
        above, below = figure.subplots(2)
        plots.plot_raster(above, recording, region)
        plots.plot_voltages(below, recording, region)


def _activity_row(index: int, region: RegionActivity) -> dict[str, object]:
    return {
        "region": index,
        "mean rate": region.mean_rate,
        "share that never fire": region.never_fire,
        "share that always fire": region.always_fire,
        "mean sweeps": region.mean_sweeps or None,
        "most sweeps": region.max_sweeps or None,
    }
