"""How often a model's neurons fire on real text, and how soon the parallel mode settles."""

import equinox as eqx
import jax
import msgspec
import numpy as np
from jaxtyping import Array, Bool, Int, Integer

from urchin.data.cache import TokenStream
from urchin.dynamics import Parallel
from urchin.errors import UrchinError
from urchin.models import LanguageModel


class RegionActivity(msgspec.Struct, frozen=True):
    """One region's behaviour. `msgspec.to_builtins` turns it into JSON.

    Args:
        mean_rate: Spikes per neuron and token.
        never_fire: The share of neurons without a spike.
        always_fire: The share of neurons that fire at every token.
        mean_sweeps: Sweeps that a window takes to settle, the one that certifies it included. Zero for a region that
            its model always runs serially.
        max_sweeps: The same for the slowest window.
        rates: Each neuron's spikes per token.
    """

    mean_rate: float
    never_fire: float
    always_fire: float
    mean_sweeps: float
    max_sweeps: int
    rates: list[float]


def sample_windows(
    stream: TokenStream, windows: int = 16, length: int = 256
) -> tuple[Integer[np.ndarray, "windows length"], Bool[np.ndarray, "windows length"]]:
    """Tokens and resets of windows spread evenly through a stream. A short stream gives fewer, or one short one."""
    if min(len(stream), windows, length) < 1:
        raise UrchinError(f"Nothing to measure in {windows} windows of {length} from {len(stream)} tokens.")
    length = min(length, len(stream))
    starts = np.linspace(0, len(stream) - length, min(windows, len(stream) // length)).astype(int).tolist()
    tokens, _, reset = zip(*(stream.window(start, start + length) for start in starts), strict=True)
    return np.stack(tokens), np.stack(reset)


def measure_activity(
    model: LanguageModel,
    tokens: Integer[np.ndarray | Array, "windows length"],
    reset: Bool[np.ndarray | Array, "windows length"] | None = None,
) -> list[RegionActivity]:
    """A record for each of the model's regions, with every window started from rest.

    For dev text, call `measure_activity(model, *sample_windows(dev_stream))`.
    """
    if not model.regions:
        return []
    measured = []
    for counts, sweeps in jax.device_get(_spikes_and_sweeps(model, *jax.device_put((tokens, reset)))):
        rates = counts.sum(0, dtype=np.float64) / tokens.size
        mean_rate, never, always, mean_sweeps = (float(x.mean()) for x in (rates, rates == 0, rates == 1, sweeps))
        measured.append(RegionActivity(mean_rate, never, always, mean_sweeps, int(sweeps.max()), rates.tolist()))
    return measured


@eqx.filter_jit
def _spikes_and_sweeps(
    model: LanguageModel, tokens: Array, reset: Array | None
) -> list[tuple[Int[Array, "windows _"], Int[Array, " windows"]]]:
    def window(inputs: tuple[Array, Array | None]) -> list[tuple[Array, Array]]:
        _, _, info = model(model.rest(), inputs[0], None, inputs[1], mode=Parallel())
        return [((activity.spikes != 0).sum(0), activity.settling.sweeps) for activity in info.activity]

    return jax.lax.map(window, (tokens, reset))
