"""Training batches: shuffled windows of a token stream, as a Grain data set whose elements are whole batches."""

import sys
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Integer

from urchin.data.cache import TokenStream
from urchin.errors import UrchinError

_GOLDEN = 0.381966  # Steps of this share of a window spread any number of epochs' boundaries evenly.


class Batch(NamedTuple):
    """Windows of text, as NumPy arrays until a jitted function receives them."""

    tokens: Integer[Any, "batch time"]
    targets: Integer[Any, "batch time"]
    reset: Bool[Any, "batch time"]
    """True where a document starts."""
    weight: Float[Any, "batch time"]
    """One on text and zero on filler."""


def steps_per_epoch(stream: TokenStream, batch_size: int, length: int) -> int:
    """The number of batches that hold every token once."""
    if batch_size < 1 or length < 1:
        raise UrchinError(f"The batch size and the window length must be positive, not {batch_size} and {length}.")
    return -(-len(stream) // (batch_size * length))


def batches(
    stream: TokenStream, batch_size: int, length: int, seed: int, shard: tuple[int, int] = (0, 1), stretch: int = 1
) -> Any:
    """An endless `grain.MapDataset`. `Batch` `i` depends only on the seed and `i`, so resuming needs no state.

    Each epoch has every token as a target exactly once, in a new order and with new window boundaries.

    Args:
        stream: The tokens.
        batch_size: Windows in a batch, over all hosts.
        length: Tokens in a window.
        seed: Picks the order.
        shard: This host's index and the number of hosts. Each gets its own rows of the same batch.
        stretch: A row reads on through this many windows in successive batches, before it jumps elsewhere.
    """
    import grain  # only training needs it

    steps, (host, hosts) = steps_per_epoch(stream, batch_size, length), shard
    if not 0 <= host < hosts or batch_size % hosts:
        raise UrchinError(f"Host {host} of {hosts} cannot take an equal share of {batch_size} rows. Change the batch.")
    if seed < 0:
        raise UrchinError(f"The seed must not be negative, and is {seed}.")
    windows = -(-len(stream) // length)
    sizes = np.repeat(np.minimum(stretch, steps - np.arange(0, steps, stretch)), batch_size)

    @lru_cache(maxsize=2)
    def first_slots(epoch: int) -> Int[np.ndarray, "stretches hosts rows"]:
        # Slots beyond the last window are filler. Shuffling them in keeps the last batch as full as the others.
        place = np.random.default_rng([seed, epoch]).permutation(len(sizes))
        in_order = sizes[np.argsort(place)]
        return (np.cumsum(in_order) - in_order)[place].reshape(-1, hosts, batch_size // hosts)

    def batch(index: int) -> Batch:
        epoch, step = divmod(index, steps)
        slots = first_slots(epoch)[step // stretch, host][:, None] + step % stretch
        # The stream, filled up to whole windows, is a ring that turns between epochs.
        turn = epoch * max(1, round(_GOLDEN * length)) % length
        positions = (turn + slots * length + np.arange(length)) % (windows * length)
        real = (slots < windows) & (positions < len(stream))
        return Batch(*stream.gather(np.where(real, positions, 0)), real.astype(np.float32))

    return grain.MapDataset.range(sys.maxsize).map(batch)
