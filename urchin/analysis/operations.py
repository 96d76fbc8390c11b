"""What one token costs in the serial mode, by NeuroBench's definitions. Prices are in `urchin.analysis.energy`."""

import equinox as eqx
import jax
import msgspec
import numpy as np
from jaxtyping import Array, Bool, Integer, PyTree

from urchin.analysis.matmuls import Matmul, count_matmuls
from urchin.models import LanguageModel


class Operations(msgspec.Struct, frozen=True):
    """Means per token, the head included. Biases, table look-ups and elementwise work are not synaptic operations.

    Args:
        dense: Every real multiplication in a matmul, zeros included. This is what a CPU or a GPU computes.
        effective_macs: Multiply-accumulates of a nonzero real activation with a nonzero weight.
        effective_acs: Accumulates of a spike with a nonzero weight.
        real_valued: The part of `dense` whose activations are not spikes.
        head: The part of `dense` that computes every logit.
        neuron_updates: Spiking neurons that advance one step.
        activation_sparsity: The share of those updates that end without a spike. None without spiking neurons.
        weight_bytes: The size of the model's arrays.
        state_bytes: The size of what one stream carries from token to token.
    """

    dense: int
    effective_macs: float
    effective_acs: float
    real_valued: int
    head: int
    neuron_updates: int
    activation_sparsity: float | None
    weight_bytes: int
    state_bytes: int


def count_operations(
    model: LanguageModel,
    tokens: Integer[np.ndarray | Array, "windows length"],
    reset: Bool[np.ndarray | Array, "windows length"] | None = None,
) -> Operations:
    """Run the model one token at a time, each window from rest, and count the matrix multiplications that it makes.

    A matmul counts as spike-driven only if its activations are binary at every token.
    """
    body, head, counts = jax.device_get(_measure(model, *jax.device_put((tokens, reset))))
    spiking = [matmul for matmul in body + head if matmul.binary.all()]
    real = [matmul for matmul in body + head if not matmul.binary.all()]
    neurons = sum(jax.eval_shape(region.rest).spikes.shape[-1] for region in model.regions)
    spikes = sum(float(count.mean(dtype=np.float64)) for count in counts)
    return Operations(
        dense=sum(matmul.dense for matmul in body + head),
        effective_macs=_mean_effective(real),
        effective_acs=_mean_effective(spiking),
        real_valued=sum(matmul.dense for matmul in real),
        head=sum(matmul.dense for matmul in head),
        neuron_updates=neurons,
        activation_sparsity=1 - spikes / neurons if neurons else None,
        weight_bytes=count_bytes(model),
        state_bytes=count_bytes(jax.eval_shape(model.rest)),
    )


def count_bytes(tree: PyTree) -> int:
    """The size of a tree's arrays, or of the arrays that its shapes describe."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree) if hasattr(leaf, "dtype"))


def _mean_effective(matmuls: list[Matmul]) -> float:
    return float(sum(matmul.effective.mean(dtype=np.float64) for matmul in matmuls))


@eqx.filter_jit
def _measure(
    model: LanguageModel, tokens: Array, reset: Array | None
) -> tuple[list[Matmul], list[Matmul], list[Array]]:
    def step(state: PyTree, inputs: tuple[Array, Array | None]) -> tuple[PyTree, PyTree]:
        token, first = jax.tree.map(lambda x: x[None], inputs)
        (state, features, info), matmuls = count_matmuls(lambda *given: model(*given), state, token, None, first)
        return state, (features[0], matmuls, [(activity.spikes != 0).sum() for activity in info.activity])

    features, body, spikes = jax.vmap(lambda *inputs: jax.lax.scan(step, model.rest(), inputs)[1])(tokens, reset)
    head = jax.vmap(jax.vmap(lambda row: count_matmuls(lambda given: model.head(given), row)[1]))(features)
    return body, head, spikes
