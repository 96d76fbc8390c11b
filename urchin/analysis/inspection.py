"""The sections of a page that look inside a language model."""

import msgspec
import numpy as np

from urchin.analysis import plots
from urchin.analysis.activity import RegionActivity
from urchin.analysis.energy import PRICES, estimate_energy
from urchin.analysis.operations import Operations
from urchin.analysis.pages import Page
from urchin.analysis.recording import Recording, record, record_settling, window_of
from urchin.errors import UrchinError
from urchin.runs.text_model import TextModel

TEXT = (
    "The little girl opened the door and looked into the garden. Her dog was asleep under the old tree, "
    "so she called his name. Do you want to go for a walk? she asked."
)
MOST_TOKENS = 4096
MOST_REGIONS = 3
DARKEST_BITS = 16


def page_tokens(lm: TextModel, text: str) -> np.ndarray:
    """The separator and the ids of a text that a page can show, as one window."""
    tokens = window_of(lm, text)
    if (size := len(tokens) - 1) > MOST_TOKENS:
        raise UrchinError(f"The text has {size:,} tokens. Give up to {MOST_TOKENS:,}; --data measures on a longer one.")
    return tokens[None]


def add_reading(
    page: Page,
    lm: TextModel,
    text: str = TEXT,
    activity: list[RegionActivity] | None = None,
    source: str = "the dev text",
) -> None:
    """Add the text's surprisal and what the neurons did.

    Firing rates are those of `activity`, which was measured on `source`, or else those of the text.
    """
    recording = record(lm, text)
    _add_surprisal(page, recording)
    count = len(recording.regions)
    for region in np.linspace(0, count - 1, min(count, MOST_REGIONS)).round().astype(int).tolist():
        page.heading("Neurons" if count == 1 else f"Region {region}")
        _add_region(page, recording, region, activity[region].rates if activity else None)
    if count > MOST_REGIONS:
        page.paragraph(f"Of {count} regions, the first, a middle one and the last are drawn.")
    flips = record_settling(lm, text) if count else {}
    if flips or activity:
        page.heading("Firing and settling")
    if activity:
        page.paragraph(f"This table and the firing rates were measured on {source}.")
        page.table([_activity_row(index, region) for index, region in enumerate(activity)])
    if flips:
        caption = "Spikes that each sweep of the parallel mode changes on the text. Zero certifies the serial result."
        with page.figure(caption, 6, 2.4) as figure:
            plots.plot_settling(figure.subplots(), flips)


def add_cost(page: Page, operations: Operations, source: str) -> None:
    """Add the counts and, apart from them, the energy that they would take."""
    page.heading("Cost of a token")
    page.paragraph(f"Counted on {source}.")
    names = {
        "dense": "synaptic operations, zeros included",
        "head": "of them in the head",
        "effective_macs": "effective multiply-accumulates",
        "effective_acs": "effective accumulates, driven by spikes",
        "neuron_updates": "neuron updates",
        "activation_sparsity": "share of them without a spike",
        "weight_bytes": "bytes of weights",
        "state_bytes": "bytes of state",
    }
    counts = msgspec.structs.asdict(operations)
    page.table([{"count": name, "value": counts[field]} for field, name in names.items()])
    energy = estimate_energy(operations)
    page.paragraph(
        f"At {PRICES.mac:g} pJ a multiply-accumulate, {PRICES.ac:g} pJ an accumulate and {PRICES.neuron_update:g} pJ a "
        f"neuron update, the arithmetic would take {energy.dense / 1e6:.3g} µJ on dense hardware and "
        f"{energy.event_driven / 1e6:.3g} µJ on event-driven hardware. These are estimates without memory traffic. "
        "Only matmuls whose inputs are spikes are priced as accumulates."
    )


def add_samples(page: Page, lm: TextModel) -> None:
    """Add a few texts drawn from the model."""
    page.heading("Samples")
    page.paragraph("Drawn at temperature 1 from an empty prompt, with seeds 0, 1 and 2.")
    for seed in range(3):
        page.verbatim(lm.generate(tokens=48, seed=seed))


def _add_surprisal(page: Page, recording: Recording) -> None:
    page.heading("Surprisal")
    page.paragraph(
        f"The text costs {recording.bits.mean():.2f} bits a token. The shade deepens up to {DARKEST_BITS} bits: "
        "point at a token for its value."
    )
    # Tokens that share a character are shown as one.
    labelled = [index for index, label in enumerate(recording.labels) if label]
    sums = np.diff(np.cumsum(recording.bits, dtype=np.float64)[labelled], prepend=0).tolist()
    pieces = zip(labelled, sums, strict=True)
    page.shaded((recording.labels[index], min(1.0, bits / DARKEST_BITS), f"{bits:.1f} bits") for index, bits in pieces)


def _add_region(page: Page, recording: Recording, region: int, rates: list[float] | None) -> None:
    shown = len(recording.labels[plots.TOKENS])
    with page.figure(f"Spikes, and voltages with a dot at each spike, over the first {shown} tokens.", 10, 6) as figure:
        above, below = figure.subplots(2, height_ratios=(3, 2))
        plots.plot_raster(above, recording, region)
        plots.plot_voltages(below, recording, region)
    recorded = recording.regions[region]
    panels = {"firing rates": lambda axes: plots.plot_rates(axes, recording, region, rates)}
    if recorded.time_constants:
        panels["time constants"] = lambda axes: plots.plot_time_constants(axes, recording, region)
    if recorded.weights is not None:
        panels["lateral weights"] = lambda axes: plots.plot_connectome(axes, recording, region)
    with page.figure(f"{', '.join(panels).capitalize()}.", 10 / 3 * len(panels), 2.8) as figure:
        for axes, draw in zip(figure.subplots(1, len(panels), squeeze=False).flat, panels.values(), strict=True):
            draw(axes)


def _activity_row(index: int, region: RegionActivity) -> dict[str, object]:
    return {
        "region": index,
        "mean rate": region.mean_rate,
        "share that never fire": region.never_fire,
        "share that always fire": region.always_fire,
        "mean sweeps": region.mean_sweeps or None,
        "most sweeps": region.max_sweeps or None,
    }
