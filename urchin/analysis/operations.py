"""What one token costs in the serial mode, by NeuroBench's definitions. Prices are in `urchin.analysis.energy`."""

import equinox as eqx
import jax
import jax.numpy as jnp
import msgspec
import numpy as np
from jaxtyping import Array, Bool, Integer, PyTree

from urchin.analysis.matmuls import Matmul, Work, count_work
from urchin.dynamics.scans import where
from urchin.models import LanguageModel
from urchin.models.quantisation import dequantise, is_quantised


class Operations(msgspec.Struct, frozen=True):
    """Means per token, the head included. Biases, table look-ups and elementwise work are not synaptic operations.

    Args:
        dense: Every real multiplication in a matmul, zeros included. This is what a CPU or a GPU computes.
        effective_macs: Multiply-accumulates of a nonzero real activation with a nonzero weight.
        effective_acs: Accumulates of a spike with a nonzero weight.
        real_valued: The part of `dense` whose activations are not spikes.
        head: The part of `dense` that draws a token: every logit of a dense head, and two softmaxes of a
            class-based one.
        elementwise: All other arithmetic, one operation for each value: neurons, gates, norms and the softmax.
        neuron_updates: Spiking neurons that advance one step.
        activation_sparsity: The share of those updates that end without a spike. None without spiking neurons.
        weight_bytes: The size of the model's arrays.
        state_bytes: The size of what one stream carries from token to token.
        dense_traffic: Bytes moved if every matrix that is used is read whole: those, the rows of tables, and the
            state, which is read and written.
        event_traffic: The same if only the rows of nonzero activations are read.
    """

    dense: int
    effective_macs: float
    effective_acs: float
    real_valued: int
    head: int
    elementwise: int
    neuron_updates: int
    activation_sparsity: float | None
    weight_bytes: int
    state_bytes: int
    dense_traffic: int
    event_traffic: float


def count_operations(
    model: LanguageModel,
    tokens: Integer[np.ndarray | Array, "windows length"],
    reset: Bool[np.ndarray | Array, "windows length"] | None = None,
) -> Operations:
    """Run the model one token at a time, each window from rest, and count the matrix multiplications that it makes.

    A matmul counts as spike-driven only if its activations are -1, 0 or 1 at every token. Weights may be in 8 bits.
    """
    stored, model = model, dequantise(model)
    body, head, counts = jax.device_get(_measure(model, *jax.device_put((tokens, reset))))
    matmuls, looked_up = body.matmuls + head.matmuls, body.looked_up + head.looked_up
    spiking = [matmul for matmul in matmuls if matmul.binary.all()]
    real = [matmul for matmul in matmuls if not matmul.binary.all()]
    reached = sum(matmul.weights * float(matmul.active.mean(dtype=np.float64)) for matmul in matmuls)
    each, state = 1 if is_quantised(stored) else model.head.weight.itemsize, count_bytes(jax.eval_shape(model.rest))
    neurons = sum(jax.eval_shape(region.rest).spikes.shape[-1] for region in model.regions)
    spikes = sum(float(count.mean(dtype=np.float64)) for count in counts)
    return Operations(
        dense=sum(matmul.dense for matmul in matmuls),
        effective_macs=_mean_effective(real),
        effective_acs=_mean_effective(spiking),
        real_valued=sum(matmul.dense for matmul in real),
        head=sum(matmul.dense for matmul in head.matmuls),
        elementwise=body.elementwise + head.elementwise,
        neuron_updates=neurons,
        activation_sparsity=1 - spikes / neurons if neurons else None,
        weight_bytes=count_bytes(stored),
        state_bytes=state,
        dense_traffic=each * (sum(matmul.weights for matmul in matmuls) + looked_up) + 2 * state,
        event_traffic=each * (reached + looked_up) + 2 * state,
    )


def count_bytes(tree: PyTree) -> int:
    """The size of a tree's arrays, or of the arrays that its shapes describe."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree) if hasattr(leaf, "dtype"))


def _mean_effective(matmuls: list[Matmul]) -> float:
    return float(sum(matmul.effective.mean(dtype=np.float64) for matmul in matmuls))


@eqx.filter_jit
def _measure(model: LanguageModel, tokens: Array, reset: Array | None) -> tuple[Work, Work, list[Array]]:
    def advance(state: PyTree, token: Array) -> tuple[PyTree, Array, list[Array]]:
        state, features, info = model(state, token[None])
        return state, features[0], [activity.spikes for activity in info.activity]

    def step(state: PyTree, inputs: tuple[Array, Array | None]) -> tuple[PyTree, PyTree]:
        state = state if inputs[1] is None else where(inputs[1], model.rest(), state)
        (state, features, spikes), work = count_work(advance, state, inputs[0])
        return state, (features, work, [(own != 0).sum() for own in spikes])

    def draw(features: Array) -> Work:
        return count_work(lambda given: model.head.sample(given, jnp.full(2, 0.5)), features)[1]

    features, body, spikes = jax.vmap(lambda *inputs: jax.lax.scan(step, model.rest(), inputs)[1])(tokens, reset)
    return body, jax.vmap(jax.vmap(draw))(features), spikes
