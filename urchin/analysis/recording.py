"""What every neuron did while a model read a text."""

import dataclasses
import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Integer

from urchin.data.tokenizer import Tokenizer
from urchin.dynamics import Activity, Mode, Neuron, Parallel, Region, RegionState, Serial
from urchin.dynamics.modes import Result
from urchin.dynamics.parallel import Timeline
from urchin.dynamics.scans import Mask
from urchin.errors import UrchinError
from urchin.losses.exact import token_losses
from urchin.models import LanguageModel
from urchin.runs.text_model import TextModel

_DECAY = "decay of "


@dataclasses.dataclass(frozen=True)
class RegionRecording:
    """One region. Row t of each trace is its response to token t.

    Args:
        spikes: 1 where a neuron fired, or -1 for a negative spike.
        voltage: Each neuron's voltage.
        variables: The state variables, by the names that the neuron and the synapse give them. They may be
            complex, or have further axes.
        time_constants: For each variable that has a decay, -1 / ln(its mean size on this text), in tokens. Empty for a
            region that its model always runs serially.
        excitatory: Each neuron's sign. None without lateral synapses.
        weights: The signed lateral weights, from row to column. None without lateral synapses.
        threshold: The neuron's `threshold`, if the spikes and voltages agree with it. Otherwise NaN. Negative spikes
            have its negative.
        outputs: Whatever else the neuron returned, by name.
    """

    spikes: Float[np.ndarray, "time n"]
    voltage: Float[np.ndarray, "time n"]
    variables: dict[str, np.ndarray]
    time_constants: dict[str, np.ndarray]
    excitatory: Bool[np.ndarray, " n"] | None
    weights: Float[np.ndarray, "n inputs"] | None
    threshold: Float[np.ndarray, " n"]
    outputs: dict[str, np.ndarray]

    @property
    def signed(self) -> bool:
        """Whether any of its spikes is negative."""
        return bool((self.spikes < 0).any())

    @property
    def moving_threshold(self) -> Float[np.ndarray, " time"] | None:
        """The level that parts firing from silent neurons at each token, if each has one and no one level does."""
        size, fired = np.abs(self.voltage) if self.signed else self.voltage, self.spikes != 0
        below, above = np.where(fired, -np.inf, size).max(1), np.where(fired, size, np.inf).min(1)
        parted = np.isfinite(above - below).all() and (below < above).all()
        moves = parted and below.max() > above.min() and np.isnan(self.threshold).all()
        return (below + above) / 2 if moves else None


@dataclasses.dataclass(frozen=True)
class Recording:
    """A model's reading of one text.

    Args:
        tokens: The text's ids.
        labels: Each token's part of the text. Tokens that share a character leave it to the last of them.
        bits: Each token's surprisal.
        regions: One record for each of the model's `regions`.
    """

    tokens: Integer[np.ndarray, " time"]
    labels: list[str]
    bits: Float[np.ndarray, " time"]
    regions: list[RegionRecording]

    def region(self, index: int) -> RegionRecording:
        """`regions[index]`, or an error that says what the model has."""
        if not -len(self.regions) <= index < len(self.regions):
            raise UrchinError(f"There is no spiking region {index}: the model has {len(self.regions)}, counted from 0.")
        return self.regions[index]


def record(reader: TextModel, text: str, mode: Mode = Serial()) -> Recording:
    """Read `text` from a fresh state and keep everything. Memory grows with tokens times neurons."""
    tokens, ((ids, ends),) = window_of(reader, text), reader.tokenizer.encode_with_ends([text])
    nats, activities = jax.device_get(_read(reader.model, jnp.asarray(tokens), _NotingDecays(mode)))
    regions = [_recorded(region, activity) for region, activity in zip(reader.model.regions, activities, strict=True)]
    return Recording(tokens[1:], _labels(reader.tokenizer, text, ids, ends), nats / math.log(2), regions)


def record_settling(reader: TextModel, text: str, sweeps: int = 32) -> dict[int, np.ndarray]:
    """For each region that sweeps, by its index, the number of spikes that each sweep changes on `text`."""
    activities = jax.device_get(_read(reader.model, jnp.asarray(window_of(reader, text)), Parallel(sweeps))[1])
    return {
        index: np.round(activity.settling.flips * activity.spikes.size).astype(int)
        for index, activity in enumerate(activities)
        if activity.settling.flips is not None
    }


def window_of(lm: TextModel, text: str) -> Integer[np.ndarray, " time"]:
    """What a model reads of a text from a fresh state: the separator, then the text's ids."""
    if not (ids := lm.tokenizer.encode(text)):
        raise UrchinError("The text is empty: there is nothing to record.")
    return np.array([lm.tokenizer.separator, *ids], np.int32)


def _recorded(region: Region, activity: Activity) -> RegionRecording:
    spikes, voltage, variables, outputs = jax.tree.map(
        lambda trace: trace[1:], (activity.spikes, activity.voltage, activity.variables, activity.outputs)
    )
    decays = {name: outputs.pop(_DECAY + name).mean(0) for name in variables if _DECAY + name in outputs}
    with np.errstate(divide="ignore"):  # a decay of 1 never forgets
        constants = {name: 1 / np.abs(np.log(decay)) for name, decay in decays.items() if decay.any()}
    signs, weights = jax.device_get((region.synapse and region.synapse.excitatory, region.weights))
    threshold = _threshold(region.neuron, spikes, voltage)
    return RegionRecording(spikes, voltage, variables, constants, signs, weights, threshold, outputs)


def stated_threshold(neuron: Neuron, size: int) -> Any:
    """A neuron's `threshold` if that is one number, or one for each neuron. Otherwise NaN."""
    stated: Any = getattr(neuron, "threshold", None)
    return stated if eqx.is_array_like(stated) and np.shape(stated) in ((), (size,)) else np.nan


def _threshold(neuron: Neuron, spikes: np.ndarray, voltage: np.ndarray) -> np.ndarray:
    """A field of that name may mean anything in a user's neuron, so it is believed only if every spike agrees."""
    level, slack = np.full(spikes.shape[1], stated_threshold(neuron, spikes.shape[1]), float), 1e-5
    if (spikes < 0).any():
        voltage = np.where(spikes != 0, np.sign(spikes) * voltage, np.abs(voltage))
    contradicted = np.where(spikes != 0, voltage < level - slack, voltage > level + slack).any()
    return np.where(contradicted, np.nan, level)


def _labels(tokenizer: Tokenizer, text: str, ids: list[int], ends: list[int]) -> list[str]:
    labels, start = [], 0
    for token, end, following in zip(ids, ends, [*ends[1:], None], strict=True):
        # The space that a tokenizer adds before a line is reported to end after the line's first character.
        added_space = not tokenizer.decode([token]).strip() and text[start:end].strip()
        stop = len(text) if following is None else start if added_space or end == following else end
        labels.append(text[start:stop])
        start = stop
    return labels


class _NotingDecays(Mode):
    """Runs a region in another mode, and adds the size of each recurrence's decay to its further outputs."""

    mode: Mode

    def run(self, region: Region, state: RegionState, drive: Array, valid: Mask, reset: Mask) -> Result:
        after, activity = self.mode.run(region, state, drive, valid, reset)
        coefficients = Timeline(region, state, drive, valid, reset).coefficients(activity)
        decays = {_DECAY + name: jnp.abs(decay) for name, (decay, _) in coefficients.items()}
        return after, dataclasses.replace(activity, outputs=activity.outputs | decays)


@eqx.filter_jit
def _read(model: LanguageModel, tokens: Array, mode: Mode) -> tuple[Array, tuple[Activity, ...]]:
    _, features, info = model(model.rest(), tokens, mode=mode)
    return token_losses(model.head, features[:-1], tokens[1:]), info.activity
