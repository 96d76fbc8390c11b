"""The two ways to run a region. Both take a state and return one."""

import abc
import math
from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from urchin.dynamics.parallel import Timeline, settle, sweep_fixed
from urchin.dynamics.region import Activity, Region, RegionState, Settling
from urchin.dynamics.scans import Mask, Step, associative_scan, masked_scan, scan_chunks
from urchin.dynamics.serial import step
from urchin.errors import UrchinError
from urchin.kernels.lateral import lateral_scan

Result = tuple[RegionState, Activity]

MOST_SWEEPS = 2**17


class Mode(eqx.Module):
    """A way to run any region over one sequence. Use `jax.vmap` for a batch."""

    def __call__(
        self,
        region: Region,
        state: RegionState,
        drive: Float[Array, "time inputs"],
        valid: Mask = None,
        reset: Mask = None,
    ) -> Result:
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
        if any(mask is not None and mask.shape != drive.shape[:1] for mask in (valid, reset)):
            raise ValueError(f"valid and reset must each have one flag for each of the {len(drive)} tokens.")
        if valid is not None:
            drive = jnp.where(valid[:, None], drive, 0)  # a NaN under padding would poison the gradient
        return self.run(region, state, drive, valid, reset)

    @abc.abstractmethod
    def run(self, region: Region, state: RegionState, drive: Array, valid: Mask, reset: Mask) -> Result:
        """What `__call__` does once the drive is checked."""

    def scan(
        self, step: Step, join: Callable, state: PyTree, rest: PyTree, tokens: PyTree, valid: Mask, reset: Mask
    ) -> tuple[PyTree, PyTree]:
        """A model's own associative recurrence, solved in this mode's way. See `scans.associative_scan`."""
        return masked_scan(step, state, rest, tokens, valid, reset)


class Serial(Mode):
    """One token after another, with `lax.scan`. This is the deployment form, and the fastest on a CPU."""

    def run(self, region: Region, state: RegionState, drive: Array, valid: Mask, reset: Mask) -> Result:
        state, trace = lateral_scan(step, (region, state, drive), region.weights_by_lag, (valid, reset))
        return state, trace.with_settling(Settling())


class Parallel(Mode):
    """All tokens at once: `lax.associative_scan` inside a fixed-point (Jacobi) iteration, whose steps are sweeps.

    Args:
        sweeps: By default the loop runs until nothing changes, and both result and gradient are the serial ones.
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

    def run(self, region: Region, state: RegionState, drive: Array, valid: Mask, reset: Mask) -> Result:
        def whole(before: PyTree, drive: Array, valid: Mask, reset: Mask) -> tuple[PyTree, PyTree]:
            timeline, so_far = Timeline(region, before[0], drive, valid, reset), before[1]
            state, trace, own = settle(timeline) if self.sweeps is None else sweep_fixed(timeline, self.sweeps)
            flips = None if own.flips is None else so_far.flips + own.flips / chunks
            return (state, Settling(jnp.maximum(so_far.sweeps, own.sweeps), so_far.changed + own.changed, flips)), trace

        size = self.chunk or len(drive)
        chunks = math.ceil(len(drive) / size)
        start = Settling(flips=None if self.sweeps is None else jnp.zeros(self.sweeps, state.spikes.dtype))
        (state, settling), trace = scan_chunks(whole, size, (state, start), drive, valid, reset)
        return state, trace.with_settling(settling)

    def scan(
        self, step: Step, join: Callable, state: PyTree, rest: PyTree, tokens: PyTree, valid: Mask, reset: Mask
    ) -> tuple[PyTree, PyTree]:
        return associative_scan(step, join, state, rest, tokens, valid, reset)
