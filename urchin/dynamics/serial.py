"""The serial mode: one step of the equations a token, inside `lax.scan`."""

from jax import lax
from jaxtyping import Array, Bool, Float

from urchin.dynamics.region import Region, RegionState, Trace, Weights
from urchin.dynamics.scans import masked_step


def step(
    region: Region,
    weights: Weights,
    state: RegionState,
    drive: Float[Array, " inputs"],
    valid: Bool[Array, ""] | None = None,
    reset: Bool[Array, ""] | None = None,
    pinned: Trace | None = None,
) -> tuple[RegionState, Trace]:
    """Advance one token. With `pinned`, take its values and contribute only derivatives."""

    def advance(state: RegionState, drive: Array) -> tuple[RegionState, Trace]:
        def solve(name: str, decay: Array, charge: Array) -> Array:
            value = (decay * state.variables[name] + charge).astype(state.variables[name].dtype)
            return value if pinned is None else _pin(value, pinned.variables[name])

        trace = Trace.of(state, *region.respond(solve, lambda ago: state.spikes[-ago], weights, drive))
        if pinned is not None:
            trace = trace._replace(spikes=_pin(trace.spikes, pinned.spikes))
        return state.advanced(trace.variables, trace.spikes), trace

    after, trace = masked_step(advance, state, state.cleared(region.rest().variables), drive, valid, reset)
    return after, trace.unpadded(valid)._replace(variables=after.variables)


def _pin(value: Array, to: Array) -> Array:
    return to + (value - lax.stop_gradient(value))
