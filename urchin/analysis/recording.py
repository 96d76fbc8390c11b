"""What every neuron did while a model read a text."""

import dataclasses
import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Integer

from urchin.data.tokenizer import Tokenizer
from urchin.dynamics import Activity, Mode, Parallel, Region, RegionState, Serial
from urchin.errors import UrchinError
from urchin.losses.exact import token_losses
from urchin.models import LanguageModel
from urchin.runs.text_model import TextModel

_DECAY = "decay of "


@dataclasses.dataclass(frozen=True)
class RegionRecording:
    """One region. Row t of each trace is its response to token t.

    Args:
        spikes: 1 where a neuron fired.
        voltage: Each neuron's voltage.
        variables: The state variables, by the names that the neuron and the synapse give them.
        time_constants: For each variable, -1 / ln(its mean decay on this text), in tokens. Empty for a region that
            its model always runs serially.
        excitatory: Each neuron's sign. None without lateral synapses.
        weights: The signed lateral weights, from row to column. None without lateral synapses.
    """

    spikes: Float[np.ndarray, "time n"]
    voltage: Float[np.ndarray, "time n"]
    variables: dict[str, np.ndarray]
    time_constants: dict[str, np.ndarray]
    excitatory: Bool[np.ndarray, " n"] | None
    weights: Float[np.ndarray, "n inputs"] | None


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


def record(reader: TextModel, text: str, mode: Mode = Serial()) -> Recording:
    """Read `text` from a fresh state and keep everything. Memory grows with tokens times neurons."""
    ((ids, ends),) = reader.tokenizer.encode_with_ends([text])
    if not ids:
        raise UrchinError("The text is empty: there is nothing to record.")
    tokens = np.array([reader.tokenizer.separator, *ids], np.int32)
    nats, activities, weights = jax.device_get(_read(reader.model, jnp.asarray(tokens), _NotingDecays(mode)))
    regions = []
    for region, activity, matrix in zip(reader.model.regions, activities, weights, strict=True):
        variables = {name: trace[1:] for name, trace in activity.variables.items() if not name.startswith(_DECAY)}
        decays = {name: activity.variables[_DECAY + name] for name in variables if _DECAY + name in activity.variables}
        with np.errstate(divide="ignore"):  # a decay of 1 never forgets
            constants = {name: 1 / np.abs(np.log(np.abs(decay).mean(0))) for name, decay in decays.items()}
        signs = None if region.synapse is None else np.asarray(region.synapse.excitatory)
        regions.append(RegionRecording(activity.spikes[1:], activity.voltage[1:], variables, constants, signs, matrix))
    return Recording(tokens[1:], _labels(reader.tokenizer, text, ids, ends), nats / math.log(2), regions)


def record_settling(reader: TextModel, text: str, sweeps: int = 32) -> dict[int, np.ndarray]:
    """For each region that sweeps, by its index, the number of spikes that each sweep changes on `text`."""
    tokens = np.array([reader.tokenizer.separator, *reader.tokenizer.encode(text)], np.int32)
    return jax.device_get(_flips(reader.model, jnp.asarray(tokens), Parallel(sweeps)))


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
    """Runs a region from rest, then replays its equations to add each recurrence's decay to the variables."""

    mode: Mode

    def run(
        self, region: Region, state: RegionState, drive: Array, valid: Array | None, reset: Array | None
    ) -> tuple[RegionState, Activity]:
        state, activity = self.mode.run(region, state, drive, valid, reset)
        variables = dict(activity.variables)

        def solve(name: str, decay: Array, _: Array) -> Array:
            variables[_DECAY + name] = jnp.broadcast_to(decay, variables[name].shape)
            return variables[name]

        region.respond(solve, lambda ago: jnp.pad(activity.spikes, ((ago, 0), (0, 0)))[:-ago], region.weights, drive)
        return state, dataclasses.replace(activity, variables=variables)


@eqx.filter_jit
def _read(model: LanguageModel, tokens: Array, mode: Mode) -> tuple[Array, tuple[Activity, ...], list[Array | None]]:
    _, features, info = model(model.rest(), tokens, mode=mode)
    return token_losses(model.head, features[:-1], tokens[1:]), info.activity, [r.weights for r in model.regions]


@eqx.filter_jit
def _flips(model: LanguageModel, tokens: Array, mode: Mode) -> dict[int, Array]:
    activities = model(model.rest(), tokens, mode=mode)[2].activity
    return {
        index: jnp.round(activity.settling.flips * activity.spikes.size).astype(int)
        for index, activity in enumerate(activities)
        if activity.settling.flips is not None
    }
