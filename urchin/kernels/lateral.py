"""A scan whose step multiplies by one weight matrix, with a quicker gradient than JAX derives for it."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Float, PyTree

from urchin.kernels.loops import scan_tokens
from urchin.kernels.matmul import einsum, tangent_matmul


def transmit(released: Float[Array, "*time n"], weights: Float[Array, "n inputs"]) -> Float[Array, "*time inputs"]:
    """The lateral current, at full precision: a GPU's default TF32 rounding would flip spikes."""
    return jnp.matmul(released, weights, precision="highest")


def add_lateral(drive: Float[Array, "*time inputs"], lateral: Array) -> Float[Array, "*time inputs"]:
    """The whole current. Synapses with fewer columns than a neuron has inputs reach the first of those."""
    if drive.shape[-1] == lateral.shape[-1]:
        return drive + lateral
    reached, unreached = jnp.split(drive, [lateral.shape[-1]], axis=-1)
    return jnp.concatenate([reached + lateral, unreached], axis=-1)


def lateral_scan(step: Callable, inputs: PyTree, weights: Array | None, masks: PyTree) -> tuple[PyTree, PyTree]:
    """Scan `step(region, weights, state, drive, *masks)`, given `inputs = (region, state, drive)`.

    `step` must add to its drive one product with `weights`, and accept a function that takes that product instead.
    """
    region, state, drive = inputs
    if len(drive) == 1:  # no loop to take the weights' gradient out of, and sampling calls it for every token
        return scan_tokens(lambda now, token: step(region, weights, now, *token), state, (drive, *masks))
    # XLA does not vectorise a slice of a token's slice, so each kind of current has an array of its own.
    currents = jnp.array_split(drive, region.neuron.inputs_per_neuron, axis=1)
    scan = _scan_plainly if weights is None else _scan_with_bulk_gradient
    return scan((region, state, currents), weights, masks, step=step)


def _scan_plainly(inputs: PyTree, weights: Array | None, masks: PyTree, *, step: Callable) -> tuple[PyTree, PyTree]:
    return _scan_noting_releases(step, inputs, weights, masks)[0]


_scan_with_bulk_gradient = eqx.filter_custom_jvp(_scan_plainly)


@_scan_with_bulk_gradient.def_jvp
def _bulk_jvp(primals: PyTree, tangents: PyTree, *, step: Callable) -> tuple[PyTree, PyTree]:
    """A change of the weights acts as extra drive. So their gradient is one large product, not a small one a token."""
    inputs, weights, masks = primals
    floats, rest = eqx.partition(inputs, eqx.is_inexact_array)
    result, linear, (released,) = jax.linearize(
        lambda floats: _scan_noting_releases(step, eqx.combine(floats, rest), weights, masks), floats, has_aux=True
    )
    region, state, currents = jax.tree.map(lambda x, dx: jnp.zeros_like(x) if dx is None else dx, floats, tangents[0])
    if tangents[1] is not None:
        extra = tangent_matmul(released, tangents[1], inputs[0].synapse.precision).astype(currents[0].dtype)
        for kind, part in enumerate(jnp.array_split(extra, -(-extra.shape[1] // currents[0].shape[1]), axis=1)):
            currents[kind] += part
    return result, linear((region, state, currents))


def _scan_noting_releases(
    step: Callable, inputs: PyTree, weights: Array | None, masks: PyTree
) -> tuple[PyTree, list[Array]]:
    region, state, currents = inputs
    transposed = None if weights is None else lax.optimization_barrier(weights.T)

    def body(state: PyTree, token: PyTree) -> tuple[PyTree, PyTree]:
        sent = []

        def send(released: Array) -> Array:
            sent.append(released)
            return checkpoint_name(_transmit_through_constants(released, weights, transposed), "lateral")

        state, trace = step(region, None if weights is None else send, state, jnp.concatenate(token[0]), *token[1:])
        return state, (trace, sent)

    # Repeating the elementwise work in the backward pass is quicker than storing it. Repeating the product is not.
    lean = jax.checkpoint(body, prevent_cse=False, policy=jax.checkpoint_policies.save_only_these_names("lateral"))
    state, (trace, sent) = scan_tokens(lean, state, (currents, *masks))
    return (state, trace), sent


@jax.custom_jvp
def _transmit_through_constants(released: Array, weights: Array, transposed: Array) -> Array:
    return transmit(released, weights)


# The backward pass then finds the matrix laid out as it reads it, which halves that product's time on a CPU.
_transmit_through_constants.defjvps(lambda change, _, *given: einsum("i,ji->j", change, given[2]), None, None)
