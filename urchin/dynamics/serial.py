"""The serial mode: one step of the equations a token, inside `lax.scan`."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Bool, Float, PyTree

from urchin.dynamics.loops import scan_tokens
from urchin.dynamics.past import Variables
from urchin.dynamics.region import Activity, Region, RegionState, Settling, Weights, add_lateral, transmit
from urchin.kernels.matmul import linear_product

Trace = tuple[Array, Array, Variables]
"""Spikes, voltage and variables."""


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
    # One step has no loop to take the weights' gradient out of, and sampling calls it for every token.
    scan = _scan_with_bulk_gradient if region.synapse is not None and len(drive) > 1 else _scan_plainly
    state, (spikes, voltage, variables) = scan((region, state, drive), region.weights, (valid, reset, pinned))
    return state, Activity(spikes, voltage, variables, Settling(jnp.int32(0), jnp.int32(0)))


def _scan(inputs: PyTree, weights: Array | None, masks: PyTree) -> tuple[tuple[RegionState, Trace], list[Array]]:
    """The final state and the trace, and what the synapses released at each token."""
    region, state, drive = inputs
    transposed = None if weights is None else lax.optimization_barrier(weights.T)

    def body(state: RegionState, token: PyTree) -> tuple[RegionState, tuple[Trace, list[Array]]]:
        sent = []

        def send(released: Array) -> Array:
            sent.append(released)
            return checkpoint_name(_transmit_through_constants(released, weights, transposed), "lateral")

        state, trace = step(region, send, state, token[0], *token[1])
        return state, (trace, sent)

    # Repeating the elementwise work in the backward pass is quicker than storing it. Repeating the product is not.
    lean = jax.checkpoint(body, prevent_cse=False, policy=jax.checkpoint_policies.save_only_these_names("lateral"))
    state, (trace, sent) = scan_tokens(lean, state, (drive, masks))
    return (state, trace), sent


def _scan_plainly(inputs: PyTree, weights: Array | None, masks: PyTree) -> tuple[RegionState, Trace]:
    region, state, drive = inputs
    return scan_tokens(lambda state, token: step(region, weights, state, token[0], *token[1]), state, (drive, masks))


_scan_with_bulk_gradient = eqx.filter_custom_jvp(_scan_plainly)


@_scan_with_bulk_gradient.def_jvp
def _bulk_jvp(primals: PyTree, tangents: PyTree) -> tuple[PyTree, PyTree]:
    """A change of the weights acts as extra drive. So their gradient is one large product, not a small one a token."""
    inputs, weights, masks = primals
    floats, rest = eqx.partition(inputs, eqx.is_inexact_array)
    result, linear, (released,) = jax.linearize(
        lambda floats: _scan(eqx.combine(floats, rest), weights, masks), floats, has_aux=True
    )
    region, state, drive = jax.tree.map(lambda x, dx: jnp.zeros_like(x) if dx is None else dx, floats, tangents[0])
    if tangents[1] is not None:
        drive = add_lateral(drive, linear_product(released, tangents[1]).astype(drive.dtype))
    return result, linear((region, state, drive))


@jax.custom_jvp
def _transmit_through_constants(released: Array, weights: Array, transposed: Array) -> Array:
    return transmit(released, weights)


# The backward pass then finds the matrix laid out as it reads it, which halves that product's time on a CPU.
_transmit_through_constants.defjvps(
    lambda change, _, released, weights, transposed: jnp.einsum("i,ji->j", change, transposed, precision="highest"),
    None,
    None,
)


def _select(flag: Array, chosen: RegionState, other: RegionState) -> RegionState:
    return jax.tree.map(lambda a, b: jnp.where(flag, a, b), chosen, other)


def _pin(value: Array, to: Array) -> Array:
    return to + (value - lax.stop_gradient(value))
