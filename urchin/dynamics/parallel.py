"""The parallel mode: sweeps of the equations over the whole timeline, each reading the spikes of the one before."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from urchin.dynamics.affine import affine_scan
from urchin.dynamics.region import Activity, Region, RegionState, Settling
from urchin.dynamics.serial import Trace, run_serial


class Timeline(eqx.Module):
    """One sequence's inputs, and the sweep over them."""

    region: Region
    state: RegionState
    drive: Float[Array, "time inputs"]
    valid: Bool[Array, " time"] | None
    reset: Bool[Array, " time"] | None

    def silence(self) -> Trace:
        """What the first sweep starts from."""
        zeros = jnp.zeros((len(self.drive), self.state.spikes.shape[-1]), self.state.spikes.dtype)
        return zeros, zeros, dict.fromkeys(self.state.variables, zeros)

    def sweep(self, spikes: Float[Array, "time n"]) -> Trace:
        """Solve every recurrence, as if `spikes` were the region's spikes."""
        rest = self.region.rest().variables

        def solve(name: str, decay: Array, charge: Array) -> Array:
            start = self.state.variables[name]
            decay = jnp.broadcast_to(decay, jnp.broadcast_shapes(decay.shape, (1, *start.shape))).astype(start.dtype)
            charge = jnp.broadcast_to(charge, spikes.shape).astype(start.dtype)
            if self.valid is not None:
                decay, charge = jnp.where(self.valid[:, None], decay, 1), self._unpadded(charge)
            if self.reset is not None:
                charge = jnp.where(self.reset[:, None], decay * rest[name] + charge, charge)
                decay = jnp.where(self.reset[:, None], 0, decay)
            return affine_scan(decay, charge, start)

        fired, voltage, variables = self.region.respond(
            solve, lambda ago: self._delayed(spikes, ago)[:-1], self.region.weights, self.drive
        )
        return self._unpadded(fired).astype(spikes.dtype), self._unpadded(voltage).astype(spikes.dtype), variables

    def finish(
        self, trace: Trace, sweeps: Array, changed: Array, flips: Array | None = None
    ) -> tuple[RegionState, Activity]:
        """The state after the last sweep, and its record."""
        spikes, voltage, variables = trace
        on_their_way = jax.vmap(lambda ago: self._delayed(spikes, ago, at_end=True)[0])(
            jnp.arange(self.region.delay, 0, -1)
        )
        state = RegionState({name: values[-1] for name, values in variables.items()}, on_their_way)
        # NaN never spikes, so it would pass for settled.
        changed = changed + jnp.sum(~jnp.isfinite(voltage), dtype=jnp.int32)
        return state, Activity(spikes, voltage, variables, Settling(sweeps, changed, flips))

    def _unpadded(self, values: Array) -> Array:
        return values if self.valid is None else jnp.where(self.valid[:, None], values, 0)

    def _delayed(self, spikes: Array, ago: int | Array, at_end: bool = False) -> Array:
        """For each token and the one after the last, the spikes `ago` valid tokens earlier in its document."""
        time, delay = len(spikes), self.region.delay
        history = jnp.concatenate([self.state.spikes, spikes])
        valid = jnp.ones(time, bool) if self.valid is None else self.valid
        # A token's rank is its row in `history` once padding is squeezed out.
        rank = delay + jnp.cumulative_sum(valid, dtype=jnp.int32, include_initial=True)
        wanted = slice(time if at_end else 0, None)
        source = rank[wanted] - ago
        if self.valid is None:
            found = lax.dynamic_slice_in_dim(history, delay - ago + wanted.start, len(source))
        else:
            rows = jnp.concatenate([jnp.arange(delay), delay + jnp.flatnonzero(valid, size=time)])
            found = history[rows[source]]
        if self.reset is None:
            return found
        document_start = lax.cummax(jnp.where(jnp.append(self.reset, False), rank, 0))
        return jnp.where((source >= document_start[wanted])[:, None], found, 0)


def sweep_fixed(timeline: Timeline, sweeps: int) -> tuple[RegionState, Activity]:
    """Sweep a fixed number of times, settled or not. Gradients pass through every sweep."""

    def once(before: Array, _: None) -> tuple[Array, Array]:
        spikes = timeline.sweep(before)[0]
        return spikes, jnp.square(spikes - before).mean()

    # Repeating a sweep in the backward pass is quicker than storing its inner values, and far smaller.
    before, flips = lax.scan(jax.checkpoint(once, prevent_cse=False), timeline.silence()[0], length=sweeps - 1)
    trace = timeline.sweep(before)
    flips = jnp.append(flips, jnp.square(trace[0] - before).mean())
    return timeline.finish(trace, jnp.int32(sweeps), _count_flips(before, trace[0]), flips)


@eqx.filter_custom_jvp
def settle(timeline: Timeline) -> tuple[RegionState, Activity]:
    """Sweep until no spike changes, which certifies the serial trajectory."""

    def unsettled(loop: tuple[Trace, Array, Array]) -> Array:
        # Each sweep fixes at least one more token. Only equations that bypass `past` can reach the bound.
        return (loop[2] > 0) & (loop[1] <= len(timeline.drive))

    def once(loop: tuple[Trace, Array, Array]) -> tuple[Trace, Array, Array]:
        trace = timeline.sweep(loop[0][0])
        return trace, loop[1] + 1, _count_flips(loop[0][0], trace[0])

    return timeline.finish(*lax.while_loop(unsettled, once, (timeline.silence(), jnp.int32(0), jnp.int32(1))))


@settle.def_jvp
def _settle_jvp(primals: tuple[Timeline], tangents: tuple[Timeline]) -> tuple[object, object]:
    """The fixed point is the serial trajectory, so differentiate the serial step along it.

    The step is pinned to the settled values: left to itself, rounding could take it down another trajectory.
    """
    state, activity = settle(*primals)
    pinned = lax.stop_gradient((activity.spikes, activity.voltage, activity.variables))

    def replay(line: Timeline) -> tuple[RegionState, Activity]:
        return run_serial(line.region, line.state, line.drive, line.valid, line.reset, pinned)

    return (state, activity), eqx.filter_jvp(replay, primals, tangents)[1]


def _count_flips(before: Array, after: Array) -> Array:
    return jnp.sum(before != after, dtype=jnp.int32)
