"""The two ways to run a region. Both take a state and return one."""

import abc

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from urchin.dynamics.parallel import Timeline, settle, sweep_fixed
from urchin.dynamics.region import Activity, Region, RegionState, Settling
from urchin.dynamics.serial import run_serial
from urchin.errors import UrchinError

MOST_SWEEPS = 2**17


class Mode(eqx.Module):
    """A way to run any region over one sequence. Use `jax.vmap` for a batch."""

    def __call__(
        self,
        region: Region,
        state: RegionState,
        drive: Float[Array, "time inputs"],
        valid: Bool[Array, " time"] | None = None,
        reset: Bool[Array, " time"] | None = None,
    ) -> tuple[RegionState, Activity]:
        """Run `region` on from `state`.

        Args:
            region: The neurons and their synapses.
            state: `region.rest()`, or what an earlier call returned.
            drive: The external current at each token.
            valid: False at padding, which is skipped as if it were not there, wherever it stands.
            reset: True where a document starts: the region returns to rest before that token, padding or not.
        """
        if drive.ndim != 2 or len(drive) == 0:
            raise ValueError(f"The drive must be [time, inputs] with at least one token, not {drive.shape}.")
        if valid is not None:
            drive = jnp.where(valid[:, None], drive, 0)  # a NaN under padding would poison the gradient
        return self.run(region, state, drive, valid, reset)

    @abc.abstractmethod
    def run(
        self, region: Region, state: RegionState, drive: Array, valid: Array | None, reset: Array | None
    ) -> tuple[RegionState, Activity]:
        """What `__call__` does once the drive is checked."""


class Serial(Mode):
    """One token after another, with `lax.scan`. This is the deployment form, and the fastest on a CPU."""

    def run(
        self, region: Region, state: RegionState, drive: Array, valid: Array | None, reset: Array | None
    ) -> tuple[RegionState, Activity]:
        return run_serial(region, state, drive, valid, reset)


class Parallel(Mode):
    """All tokens at once, with `lax.associative_scan` inside the transmission loop.

    Args:
        sweeps: By default the loop runs until no spike changes, and both result and gradient are the serial ones.
            A fixed count may stop short of that: see `Activity.settling`.
        chunk: Sweep this many tokens at a time, carrying the state. It bounds the work on long sequences. The
            reported sweeps are then those of the slowest chunk.
    """

    sweeps: int | None = eqx.field(static=True, default=None)
    chunk: int | None = eqx.field(static=True, default=None)

    def __check_init__(self) -> None:
        for name, count in (("sweeps", self.sweeps), ("chunk", self.chunk)):
            if count is not None and count < 1:
                raise UrchinError(f"{name} must be at least 1, not {count}.")
        if (self.sweeps or 0) > MOST_SWEEPS:
            raise UrchinError(f"sweeps must be at most {MOST_SWEEPS:,}. Leave it out to sweep until nothing changes.")

    def run(
        self, region: Region, state: RegionState, drive: Array, valid: Array | None, reset: Array | None
    ) -> tuple[RegionState, Activity]:
        def whole(state: RegionState, inputs: tuple[Array, Array | None, Array | None]) -> tuple[RegionState, Activity]:
            timeline = Timeline(region, state, *inputs)
            return settle(timeline) if self.sweeps is None else sweep_fixed(timeline, self.sweeps)

        time, chunk = len(drive), self.chunk
        if chunk is None or time <= chunk:
            return whole(state, (drive, valid, reset))

        def split(x: Array) -> Array:
            return jnp.pad(x, [(0, -time % chunk)] + [(0, 0)] * (x.ndim - 1)).reshape(-1, chunk, *x.shape[1:])

        if valid is None and time % chunk:
            valid = jnp.ones(time, bool)
        state, parts = lax.scan(whole, state, jax.tree.map(split, (drive, valid, reset)))
        trace = parts.spikes, parts.voltage, parts.variables
        spikes, voltage, variables = jax.tree.map(lambda x: lax.collapse(x, 0, 2)[:time], trace)
        ended = parts.settling
        flips = None if ended.flips is None else ended.flips.mean(0)
        settling = Settling(ended.sweeps.max(), ended.changed.sum(dtype=jnp.int32), flips)
        return state, Activity(spikes, voltage, variables, settling)
