"""Synapses that learn while they read, by Hebb's rule, and so recall what followed a pattern of spikes before.

    strength_t = keep strength_{t-1} + outer(spikes_{t-1}, activity_t)
    current_t  = spikes_t strength_t

The senders are excitatory and activity is never negative, so no strength is. The recurrence is affine, and is solved
for a block of tokens at once: a block of one token is the rule as it is written here.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from urchin.kernels.matmul import Precision, product
from urchin.models.sublayers import Linear, Mask, scan_blocks, shift, standardise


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

    def block(before: Array, spikes: Array, earlier: Array, activity: Array, *masks: Mask) -> tuple[Array, Array]:
        time, (valid, reset) = len(spikes), masks
        present = jnp.ones(time, bool) if valid is None else valid
        age = jnp.cumsum(present, dtype=spikes.dtype)  # padding takes no time
        document = jnp.zeros(time, int) if reset is None else jnp.cumsum(reset)
        heard = jnp.tri(time, dtype=bool) & present & (document == document[:, None])
        left = jnp.where(heard, jnp.exp(log_keep * jnp.abs(age[:, None] - age)), 0)
        left_of_old = jnp.where(document == 0, jnp.exp(log_keep * age), 0)[:, None]
        overlap = product("tn,sn->ts", spikes, earlier) * left
        current = product("ts,sc->tc", overlap, activity) + left_of_old * product("tn,nc->tc", spikes, before)
        return left_of_old[-1] * before + product("sn,sc->nc", earlier, left[-1, :, None] * activity), current

    last, earlier = shift(state.spikes, spikes, valid, reset)
    strength, current = scan_blocks(block, state.strength, (spikes, earlier, activity), valid, reset)
    return HebbianState(last, strength), current


class HebbianCells(eqx.Module):
    """Graded cells that hear a region's excitatory neurons through Hebbian synapses.

    activity, gate = inward(x); the result is outward(standardise(current) * silu(gate)), with relu(activity) learned.
    """

    inward: Linear
    outward: Linear
    tau: Float[Array, ""]
    senders: int = eqx.field(static=True)

    def __init__(self, width: int, senders: int, cells: int, precision: Precision, key: PRNGKeyArray) -> None:
        keys = jax.random.split(key)
        self.inward = Linear(width, 2 * cells, precision, keys[0], width**-0.5)
        self.outward = Linear(cells, width, precision, keys[1], 0.5 * cells**-0.5)
        self.tau, self.senders = jnp.full((), 5.0), senders  # a memory of about 150 tokens

    def rest(self) -> HebbianState:
        """The state at a document's start."""
        strength = jnp.zeros((self.senders, len(self.outward.weight)), self.tau.dtype)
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
        log_keep = jax.nn.log_sigmoid(self.tau)
        state, current = recall(state, spikes[:, : self.senders], jax.nn.relu(activity), log_keep, valid, reset)
        # The floor keeps a faint recall faint.
        return state, self.outward(standardise(current, floor=1.0) * jax.nn.silu(gate))
