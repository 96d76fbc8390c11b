"""The parallel mode: sweeps of the equations over the whole timeline, each reading the spikes of the one before."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PyTree

from urchin.dynamics.affine import affine_scan
from urchin.dynamics.region import Activity, Region, RegionState, Settling, Trace
from urchin.dynamics.scans import Mask, shift, where
from urchin.dynamics.serial import step
from urchin.kernels.lateral import lateral_scan

Outcome = tuple[RegionState, Trace, Settling]


class Timeline(eqx.Module):
    """One sequence's inputs, and the sweep over them."""

    region: Region
    state: RegionState
    drive: Float[Array, "time inputs"]
    valid: Mask = None
    reset: Mask = None

    def silence(self) -> Float[Array, "time n"]:
        """The spikes that the first sweep reads."""
        return jnp.zeros((len(self.drive), self.state.spikes.shape[-1]), self.state.spikes.dtype)

    def sweep(self, spikes: Float[Array, "time n"]) -> Trace:
        """Solve every recurrence, as if `spikes` were the region's spikes."""
        rest = self.region.rest().variables

        def solve(name: str, decay: Array, charge: Array) -> Array:
            start = self.state.variables[name]
            decay, charge = (jnp.broadcast_to(x, spikes.shape).astype(start.dtype) for x in (decay, charge))
            decay, charge = where(self.valid, (decay, charge), (1, 0))
            if self.reset is not None:
                decay, charge = where(~self.reset, (decay, charge), (0, decay * rest[name] + charge))
            return affine_scan(decay, charge, start)

        trace = self._respond(solve, spikes).unpadded(self.valid)
        return trace._replace(spikes=trace.spikes.astype(spikes.dtype), voltage=trace.voltage.astype(spikes.dtype))

    def coefficients(self, activity: Activity) -> dict[str, tuple[Array, Array]]:
        """The decay and the drive of each variable's recurrence at each token, along what a mode returned."""
        found = {}

        def solve(name: str, *given: Array) -> Array:
            found[name] = tuple(jnp.broadcast_to(x, activity.variables[name].shape) for x in given)
            return activity.variables[name]

        self._respond(solve, activity.spikes)
        return found

    def finish(self, trace: Trace, sweeps: Array, changed: Array, flips: Array | None = None) -> Outcome:
        """The state after the last sweep, and its record."""
        on_their_way = shift(self.state.spikes, trace.spikes, self.valid, self.reset)[0]
        state = RegionState({name: values[-1] for name, values in trace.variables.items()}, on_their_way)
        # NaN never spikes, so it would pass for settled.
        return state, trace, Settling(sweeps, changed + jnp.sum(~jnp.isfinite(trace.voltage), dtype=jnp.int32), flips)

    def _respond(self, solve: Callable, spikes: Array) -> Trace:
        def spikes_ago(ago: int) -> Array:
            return shift(self.state.spikes, spikes, self.valid, self.reset, ago)[1]

        return Trace.of(self.state, *self.region.respond(solve, spikes_ago, self.region.weights, self.drive))


def sweep_fixed(timeline: Timeline, sweeps: int) -> Outcome:
    """Sweep a fixed number of times, settled or not. Gradients pass through every sweep."""

    def once(before: Array, _: None) -> tuple[Array, Array]:
        spikes = timeline.sweep(before).spikes
        return spikes, jnp.square(spikes - before).mean()

    # Repeating a sweep in the backward pass is quicker than storing its inner values, and far smaller.
    before, flips = lax.scan(jax.checkpoint(once, prevent_cse=False), timeline.silence(), length=sweeps - 1)
    trace = timeline.sweep(before)
    flips = jnp.append(flips, jnp.square(trace.spikes - before).mean())
    return timeline.finish(trace, jnp.int32(sweeps), _count_flips(before, trace.spikes), flips)


@eqx.filter_custom_jvp
def settle(timeline: Timeline) -> Outcome:
    """Sweep until no spike changes, which certifies the serial trajectory."""

    def unsettled(loop: tuple[Trace, Array, Array]) -> Array:
        # Each sweep fixes at least one more token. Only equations that bypass `past` can reach the bound.
        return (loop[2] > 0) & (loop[1] <= len(timeline.drive))

    def once(loop: tuple[Trace, Array, Array]) -> tuple[Trace, Array, Array]:
        trace = timeline.sweep(loop[0].spikes)
        return trace, loop[1] + 1, _count_flips(loop[0].spikes, trace.spikes)

    nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(lambda: timeline.sweep(timeline.silence())))
    return timeline.finish(*lax.while_loop(unsettled, once, (nothing, jnp.int32(0), jnp.int32(1))))


@settle.def_jvp
def _settle_jvp(primals: tuple[Timeline], tangents: tuple[Timeline]) -> tuple[Outcome, PyTree]:
    """The fixed point is the serial trajectory, so differentiate the serial step along it.

    The step is pinned to the settled values: left to itself, rounding could take it down another trajectory.
    """
    outcome = settle(*primals)

    def replay(line: Timeline) -> Outcome:
        masks = line.valid, line.reset, lax.stop_gradient(outcome[1])
        return *lateral_scan(step, (line.region, line.state, line.drive), line.region.weights, masks), Settling()

    return outcome, eqx.filter_jvp(replay, primals, tangents)[1]


def _count_flips(before: Array, after: Array) -> Array:
    return jnp.sum(before != after, dtype=jnp.int32)
