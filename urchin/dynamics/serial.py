"""The serial mode: one step of the equations a token, inside `lax.scan`."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from urchin.dynamics.past import Variables
from urchin.dynamics.region import Activity, Region, RegionState, Settling

Trace = tuple[Array, Array, Variables]
"""Spikes, voltage and variables."""


def step(
    region: Region,
    weights: Float[Array, "n inputs"] | None,
    state: RegionState,
    drive: Float[Array, " inputs"],
    valid: Bool[Array, ""] | None = None,
    reset: Bool[Array, ""] | None = None,
    pinned: Trace | None = None,
) -> tuple[RegionState, Trace]:
    """Advance one token. With `pinned`, take its values and contribute only derivatives."""
    if reset is not None:
        state = _select(reset, state.cleared(region.rest().variables), state)

    def solve(name: str, decay: Array, charge: Array) -> Array:
        value = (decay * state.variables[name] + charge).astype(state.variables[name].dtype)
        return value if pinned is None else _pin(value, pinned[2][name])

    spikes, voltage, variables = region.respond(solve, lambda ago: state.spikes[-ago], weights, drive)
    if pinned is not None:
        spikes = _pin(spikes, pinned[0])
    after = state.advanced(variables, spikes)
    if valid is not None:
        after = _select(valid, after, state)
        spikes, voltage = jnp.where(valid, spikes, 0), jnp.where(valid, voltage, 0)
    return after, (spikes, voltage, after.variables)


def run_serial(
    region: Region,
    state: RegionState,
    drive: Float[Array, "time inputs"],
    valid: Bool[Array, " time"] | None,
    reset: Bool[Array, " time"] | None,
    pinned: Trace | None = None,
) -> tuple[RegionState, Activity]:
    """`step` at every token."""
    weights = region.weights
    state, trace = lax.scan(lambda now, x: step(region, weights, now, *x), state, (drive, valid, reset, pinned))
    return state, Activity(*trace, Settling(jnp.int32(0), jnp.int32(0)))


def _select(flag: Array, chosen: RegionState, other: RegionState) -> RegionState:
    return jax.tree.map(lambda a, b: jnp.where(flag, a, b), chosen, other)


def _pin(value: Array, to: Array) -> Array:
    return to + (value - lax.stop_gradient(value))
