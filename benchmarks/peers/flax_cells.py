"""Spyx, compiled whole by `jax.jit`."""

from functools import partial

import jax
import jax.numpy as jnp
import optax
import spyx
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from benchmarks import paper_method
from benchmarks.learners import Learner, jax_learner
from benchmarks.paper_method import Core, Weights, weights_of
from benchmarks.peers import Peer
from benchmarks.timing import Call
from benchmarks.workloads import Size, both_passes
from urchin.training import OptimiserConfig
from urchin.training.machine import fastest_precision

_SPIKE = spyx.axn.superspike(4)


class UrchinCell(nnx.Module):
    """URCHIN's equations under Spyx's contract for a neuron."""

    def __init__(self, core: Core) -> None:
        self.core = nnx.List(map(nnx.Param, core))

    def __call__(self, drive: Array, state: tuple[Array, Array, Array]) -> tuple[Array, tuple[Array, Array, Array]]:
        return paper_method.step(Core(*(part[...] for part in self.core)), state, drive, _SPIKE)[::-1]

    def initial_state(self, batch_size: int) -> tuple[Array, Array, Array]:
        return (jnp.zeros((batch_size, len(self.core[0][...]))),) * 3


def core(peer: Peer, size: Size, compiling: bool) -> tuple[Call, str]:
    """Forward and backward through the core alone. JAX needs no permission to compile."""
    start = weights_of(size._replace(vocab=1).model()).core
    return both_passes(_run, _cell(peer, start), size.drive().swapaxes(0, 1)), "jit"


def learner(
    peer: Peer, size: Size, compiling: bool, weights: Weights, optimiser: OptimiserConfig, steps: int
) -> tuple[Learner, str]:
    """The whole model, starting from `weights`."""
    products = fastest_precision()
    model = jax.tree.map(jnp.copy, weights._replace(core=_cell(peer, weights.core)))
    return jax_learner(partial(_loss, products), model, optimiser.build(steps), partial(_loss, "float32")), (
        f"jit, {products} head"
    )


def _cell(peer: Peer, core: Core) -> nnx.Module:
    if peer.same_equations:
        return UrchinCell(core)
    return spyx.nn.RLIF(core.threshold.shape, activation=_SPIKE, rngs=nnx.Rngs(0))


def _run(cell: nnx.Module, drive: Float[Array, "time batch n"]) -> Float[Array, "time batch n"]:
    return spyx.nn.run(cell, drive)[0]


def _loss(products: DTypeLike, model: Weights, tokens: Array, targets: Array) -> Array:
    features = _run(model.core, jax.nn.standardize(model.embedding[tokens.T]))
    return _head_loss(products, (features.reshape(tokens.size, -1), model.head, model.bias), targets.T.ravel())


def _head_loss(products: DTypeLike, inputs: tuple[Array, Array, Array], targets: Array) -> Array:
    features, head, bias = inputs
    logits = jnp.dot(features.astype(products), head.astype(products).T, preferred_element_type=jnp.float32) + bias
    return optax.softmax_cross_entropy_with_integer_labels(logits, targets).mean()
