"""The serial mode: one step of the equations a token, inside `lax.scan`."""

from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from urchin.dynamics.past import Solver
from urchin.dynamics.region import Region, RegionState, Trace, Weights
from urchin.dynamics.scans import kept_lag, masked_step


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
        exact = Solver.one_token(state.variables)

        def solve(name: str, decay: ArrayLike, charge: Array) -> Array:
            value = exact(name, decay, charge)
            return value if pinned is None else _pin(value, pinned.variables[name])

        def spikes_ago(ago: int) -> Array:
            return state.spikes[-kept_lag(ago, len(state.spikes))]

        trace = Trace.of(state, *region.respond(Solver(solve, exact.previous), spikes_ago, weights, drive))
        if pinned is not None:
            trace = trace._replace(spikes=_pin(trace.spikes, pinned.spikes))
        return state.advanced(trace.variables, trace.spikes), trace

    after, trace = masked_step(advance, state, state.cleared(region.rest().variables), drive, valid, reset)
    return after, trace.unpadded(valid)._replace(variables=after.variables)


def _pin(value: Array, to: Array) -> Array:
    return to + (value - lax.stop_gradient(value))
