"""The parallel mode: sweeps of the equations over the whole timeline, each reading the results of the one before."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PyTree

from urchin.dynamics.affine import affine_scan
from urchin.dynamics.past import Solver, Variables
from urchin.dynamics.region import Activity, Region, RegionState, Settling, Trace
from urchin.dynamics.scans import Mask, positions, shift, where
from urchin.dynamics.serial import step
from urchin.kernels.lateral import lateral_scan

Outcome = tuple[RegionState, Trace, Settling]


class Guess(NamedTuple):
    """What a sweep reads: the spikes at each token, and the answers to `past.previous`."""

    spikes: Array
    previous: Variables


class Timeline(eqx.Module):
    """One sequence's inputs, and the sweep over them."""

    region: Region
    state: RegionState
    drive: Float[Array, "time inputs"]
    valid: Mask = None
    reset: Mask = None

    def reads(self) -> tuple[set[str], int]:
        """The variables that the equations read through `past.previous`, and the shortest lag of anything they read."""
        region, before, names, lags = self.region, self.state.variables, set(), {len(self.drive)}

        def previous(name: str) -> Array:
            names.add(name)
            return before[name]

        def spikes_ago(ago: int) -> Array:
            lags.add(ago)
            return self.state.spikes[-1]

        solver = Solver(Solver.one_token(before).solve, previous)
        jax.eval_shape(lambda: region.respond(solver, spikes_ago, region.weights_by_lag, self.drive[0]))
        return names, 1 if names else min(lags)

    def first_guess(self) -> Guess:
        """No spikes, and variables that stay where they start."""
        time, spikes, start = len(self.drive), self.state.spikes, self.state.variables
        held = {name: jnp.broadcast_to(start[name], (time, *start[name].shape)) for name in self.reads()[0]}
        return self.guess(jnp.zeros((time, spikes.shape[-1]), spikes.dtype), held)

    def guess(self, spikes: Float[Array, "time n"], variables: Variables) -> Guess:
        """What a sweep reads, after one that gave these spikes and variables."""
        rest, previous = self.region.rest().variables, {}
        position, opening = (x[:-1] for x in positions(len(spikes), self.valid, self.reset))
        for name, values in variables.items():
            start, at_rest = self.state.variables[name], rest[name].astype(values.dtype)
            before = where(position > 0, jnp.roll(values, 1, axis=0), start)
            before = where(position > opening, before, at_rest)
            # A wrong guess can overflow a nonlinear update. Any finite value will do until the right one arrives.
            previous[name] = where(self.valid, jnp.where(jnp.isfinite(before), before, at_rest), at_rest)
        return Guess(spikes, previous)

    def sweep(self, guess: Guess) -> tuple[Guess, Trace]:
        """Solve every recurrence as if `guess` were right. The first result is the next guess."""
        trace, real = self._respond(self._solve, guess).unpadded(self.valid), guess.spikes.dtype
        trace = trace._replace(spikes=trace.spikes.astype(real), voltage=trace.voltage.astype(real))
        return self.guess(trace.spikes, {name: trace.variables[name] for name in guess.previous}), trace

    def coefficients(self, activity: Activity) -> dict[str, tuple[Array, Array]]:
        """The decay and the drive of each variable's recurrence at each token, along what a mode returned."""
        found = {}

        def solve(name: str, *given: ArrayLike) -> Array:
            found[name] = tuple(jnp.broadcast_to(x, activity.variables[name].shape) for x in given)
            return activity.variables[name]

        self._respond(solve, self.guess(activity.spikes, activity.variables))
        return found

    def finish(self, trace: Trace, sweeps: Array, changed: Array) -> Outcome:
        """The state after the last sweep, and its record."""
        on_their_way = shift(self.state.spikes, trace.spikes, self.valid, self.reset)[0]
        state = RegionState({name: values[-1] for name, values in trace.variables.items()}, on_their_way)
        # NaN never spikes and a guess replaces it, so it would pass for settled.
        for values in (trace.voltage, *(trace.variables[name] for name in self.reads()[0])):
            changed += jnp.sum(~jnp.isfinite(values), dtype=jnp.int32)
        return state, trace, Settling(sweeps, changed)

    def _respond(self, solve: Callable, guess: Guess) -> Trace:
        def spikes_ago(ago: int) -> Array:
            return shift(self.state.spikes, guess.spikes, self.valid, self.reset, ago)[1]

        solver, region = Solver(solve, guess.previous.__getitem__), self.region
        return Trace.of(self.state, *region.respond(solver, spikes_ago, region.weights_by_lag, self.drive))

    def _solve(self, name: str, decay: ArrayLike, charge: Array) -> Array:
        start = self.state.variables[name]
        time, rest = len(self.drive), self.region.rest().variables[name].astype(start.dtype)
        decays, charge = (jnp.broadcast_to(x, (time, *start.shape)).astype(start.dtype) for x in (decay, charge))
        if isinstance(decay, int | float) and decay == 0:  # nothing to scan, but padding holds the last value
            if self.valid is None:
                return charge
            written = self.valid if self.reset is None else self.valid | self.reset
            latest = lax.cummax(jnp.where(written, jnp.arange(1, time + 1), 0))
            return jnp.concatenate([start[None], where(self.valid, charge, rest)])[latest]
        decays, charge = where(self.valid, (decays, charge), (1, 0))
        if self.reset is not None:
            decays, charge = where(jnp.logical_not(self.reset), (decays, charge), (0, decays * rest + charge))
        return affine_scan(decays.reshape(time, -1), charge.reshape(time, -1), start.ravel()).reshape(charge.shape)


class _Loop(NamedTuple):
    """The latest sweep: its number, its trace, the spikes that it flipped, and the previous values it read and gave.

    Those are compared between turns of one loop, because two compilations of a sweep could round differently for ever.
    """

    sweeps: Array
    trace: Trace
    flipped: Array
    read: Variables
    given: Variables

    @classmethod
    def start(cls, timeline: Timeline) -> "_Loop":
        guess = timeline.first_guess()
        nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(lambda: timeline.sweep(guess)[1]))
        return cls(jnp.int32(0), nothing, jnp.int32(1), guess.previous, guess.previous)

    @property
    def changed(self) -> Array:
        return sum((_differences(self.read[name], self.given[name]) for name in self.read), self.flipped)

    def sweep(self, timeline: Timeline) -> "_Loop":
        after, trace = timeline.sweep(Guess(self.trace.spikes, self.given))
        return _Loop(self.sweeps + 1, trace, _differences(self.trace.spikes, trace.spikes), self.given, after.previous)

    def finish(self, timeline: Timeline) -> Outcome:
        state, trace, settling = timeline.finish(self.trace, self.sweeps, self.changed)
        return *_with_serial_gradient(timeline, lax.stop_gradient((state, trace))), settling


def sweep_fixed(timeline: Timeline, sweeps: int) -> Outcome:
    """Sweep a fixed number of times, settled or not. Gradients pass through every sweep.

    With `past.previous` they follow only the last sweep's trajectory: an overflow in an earlier one would spoil them.
    """

    def flips(before: Guess | Trace, after: Guess | Trace) -> Array:
        return jnp.square(after.spikes - before.spikes).mean()

    def keep_guess(guess: Guess, _: None) -> tuple[Guess, Array]:
        after = timeline.sweep(guess)[0]
        return after, flips(guess, after)

    def keep_all(loop: _Loop, _: None) -> tuple[_Loop, Array]:
        after = loop.sweep(timeline)
        return after, flips(loop.trace, after.trace)

    # Repeating a sweep in the backward pass is quicker than storing its inner values, and far smaller.
    if timeline.reads()[0]:
        loop, shares = lax.scan(jax.checkpoint(keep_all, prevent_cse=False), _Loop.start(timeline), length=sweeps)
        state, trace, settling = loop.finish(timeline)
    else:
        guess, shares = lax.scan(
            jax.checkpoint(keep_guess, prevent_cse=False), timeline.first_guess(), length=sweeps - 1
        )
        after, trace = timeline.sweep(guess)
        shares = jnp.append(shares, flips(guess, after))
        state, trace, settling = timeline.finish(trace, jnp.int32(sweeps), _differences(guess.spikes, after.spikes))
    return state, trace, Settling(settling.sweeps, settling.changed, shares)


def settle(timeline: Timeline) -> Outcome:
    """Sweep until the guess stops changing, which certifies the serial trajectory."""
    frozen = jax.tree.map(lambda x: lax.stop_gradient(x) if eqx.is_inexact_array(x) else x, timeline)

    def unsettled(loop: _Loop) -> Array:
        # Each sweep fixes at least one more token. Only equations that bypass `past` can reach the bound.
        return (loop.changed > 0) & (loop.sweeps <= len(timeline.drive))

    return lax.while_loop(unsettled, lambda loop: loop.sweep(frozen), _Loop.start(frozen)).finish(timeline)


@eqx.filter_custom_jvp
def _with_serial_gradient(timeline: Timeline, found: tuple[RegionState, Trace]) -> tuple[RegionState, Trace]:
    return found


@_with_serial_gradient.def_jvp
def _replay(primals: PyTree, tangents: PyTree) -> tuple[PyTree, PyTree]:
    """The fixed point is the serial trajectory, so differentiate the serial step along it.

    The step is pinned to the values found: left to itself, rounding could take it down another trajectory.
    """
    timeline, found = primals

    def serial(line: Timeline) -> tuple[RegionState, Trace]:
        masks = line.valid, line.reset, lax.stop_gradient(found[1])
        return lateral_scan(step, (line.region, line.state, line.drive), line.region.weights_by_lag, masks)

    return _with_serial_gradient(timeline, found), eqx.filter_jvp(serial, (timeline,), tangents[:1])[1]


def _differences(before: Array, after: Array) -> Array:
    return jnp.sum(before != after, dtype=jnp.int32)
