"""Synapses that learn while they read, by Hebb's rule, and so recall what followed a pattern of spikes before.

    strength_t = keep strength_{t-1} + outer(spikes_{t-1}, activity_t)
    current_t  = spikes_t strength_t

The senders are excitatory and activity is never negative, so no strength is. The recurrence is affine, and is solved
for a chunk of tokens at once: a chunk of one token is the rule as it is written here.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from urchin.dynamics import RegionConfig
from urchin.dynamics.scans import Mask, scan_chunks, shift
from urchin.errors import UrchinError
from urchin.kernels.matmul import Precision, einsum
from urchin.kernels.standardise import standardise
from urchin.models.sublayers import CHUNK, Linear, with_precision


class HebbianState(NamedTuple):
    """The spikes on their way, and the strength from each sender (rows) to each cell."""

    spikes: Array
    strength: Array


def recall(
    state: HebbianState,
    spikes: Float[Array, "time senders"],
    activity: Float[Array, "time cells"],
    log_keep: Float[Array, ""],
    valid: Mask,
    reset: Mask,
) -> tuple[HebbianState, Float[Array, "time cells"]]:
    """The state after the last token, and every current_t."""

    def chunk(before: Array, tokens: tuple[Array, Array, Array], valid: Mask, reset: Mask) -> tuple[Array, Array]:
        (spikes, earlier, activity), time = tokens, len(tokens[0])
        present = jnp.ones(time, bool) if valid is None else valid
        age = jnp.cumsum(present, dtype=spikes.dtype)  # padding takes no time
        document = jnp.zeros(time, int) if reset is None else jnp.cumsum(reset)
        heard = jnp.tri(time, dtype=bool) & present & (document == document[:, None])
        left = jnp.where(heard, jnp.exp(log_keep * jnp.abs(age[:, None] - age)), 0)
        left_of_old = jnp.where(document == 0, jnp.exp(log_keep * age), 0)[:, None]
        overlap = einsum("tn,sn->ts", spikes, earlier) * left
        current = einsum("ts,sc->tc", overlap, activity) + left_of_old * einsum("tn,nc->tc", spikes, before)
        return left_of_old[-1] * before + einsum("sn,sc->nc", earlier, left[-1, :, None] * activity), current

    last, earlier = shift(state.spikes[None], spikes, valid, reset)
    strength, current = scan_chunks(chunk, CHUNK, state.strength, (spikes, earlier, activity), valid, reset)
    return HebbianState(last[0], strength), current


def senders_of(region: RegionConfig) -> tuple[bool, ...]:
    """Which of a region's neurons Hebbian cells hear."""
    if not (excitatory := region.layout.excitatory).any():
        raise UrchinError("Hebbian cells hear excitatory neurons, and there are none: lower inhibitory")
    return tuple(excitatory.tolist())


class HebbianCells(eqx.Module):
    """Graded cells that hear a region's excitatory neurons through Hebbian synapses.

    activity, gate = inward(x); the result is outward(standardise(current) * silu(gate)), with relu(activity) learned.
    `senders` says which neurons they hear, or how many of the first.
    """

    inward: Linear
    outward: Linear
    tau: Float[Array, ""]
    senders: tuple[bool, ...] = eqx.field(static=True)

    def __init__(
        self, width: int, senders: int | tuple[bool, ...], cells: int, precision: Precision, key: PRNGKeyArray
    ) -> None:
        keys = jax.random.split(key)
        matrices = Linear(width, 2 * cells, keys[0]), Linear(cells, width, keys[1], 0.5 * cells**-0.5)
        self.inward, self.outward = with_precision(matrices, precision)
        self.tau = jnp.full((), 5.0)  # a memory of about 150 tokens
        self.senders = (True,) * senders if isinstance(senders, int) else senders

    @property
    def weightless_multiplications(self) -> int:
        """For each token of a chunk: the overlaps, their sum, and the old strengths."""
        senders, cells = sum(self.senders), self.outward.weight.shape[0]
        return CHUNK * (senders + cells) + senders * cells

    def rest(self) -> HebbianState:
        """The state at a document's start."""
        strength = jnp.zeros((sum(self.senders), len(self.outward.weight)), self.tau.dtype)
        return HebbianState(strength[:, 0], strength)

    def __call__(
        self,
        state: HebbianState,
        x: Float[Array, "time width"],
        spikes: Float[Array, "time n"],
        valid: Mask,
        reset: Mask,
    ) -> tuple[HebbianState, Float[Array, "time width"]]:
        activity, gate = jnp.split(self.inward(x), 2, axis=-1)
        # Slices, since the gradient of a gather is slow.
        edges = np.flatnonzero(np.diff(self.senders, prepend=False, append=False))
        sent = jnp.concatenate(jnp.split(spikes, edges, axis=1)[1::2], axis=1)
        state, current = recall(state, sent, jax.nn.relu(activity), jax.nn.log_sigmoid(self.tau), valid, reset)
        # The floor keeps a faint recall faint.
        return state, self.outward(standardise(current, floor=1.0) * jax.nn.silu(gate))
