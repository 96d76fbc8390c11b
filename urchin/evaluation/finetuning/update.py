"""One step of fine-tuning.

A recurrent model's loop over tokens runs on one core, and XLA runs one loop of a program at a time. So on a CPU the
batch's rows are differentiated in parts, each on a core of its own. The gradient is the same, dropout included.
"""

from concurrent.futures import Executor
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Integer, PyTree

from urchin.dynamics import Mode, clamp_signs
from urchin.evaluation.finetuning.batching import Packed
from urchin.models import parameter_roles
from urchin.models.contract import embedding_of
from urchin.models.task_heads import Classifier
from urchin.training.machine import cores
from urchin.training.step import TrainState

WORTH_A_THREAD = 100_000
"""Tokens x width. A smaller batch saves less by a second part than that part's gradient costs to add."""


class AdamW(NamedTuple):
    """All but the learning rate. That is an input, not a schedule, so that tasks of any size share a compilation."""

    weight_decay: float
    decay_vectors: bool
    clip: float | None

    def at(self, rate: float | Array) -> optax.GradientTransformation:
        """The optimiser for one step."""

        def decays(parameters: PyTree) -> PyTree:
            return jax.tree.map(lambda role: self.decay_vectors or role != "vector", parameter_roles(parameters))

        clipping = optax.identity() if self.clip is None else optax.clip_by_global_norm(self.clip)
        return optax.chain(clipping, optax.adamw(rate, weight_decay=self.weight_decay, mask=decays))


def update(
    state: TrainState,
    packed: Packed,
    labels: Integer[np.ndarray, " spans"],
    rate: Float[np.ndarray, ""],
    optimiser: AdamW,
    mode: Mode,
    threads: Executor,
) -> TrainState:
    """The state after one batch, whose labels are padded with -1. The old state's arrays are used up."""
    parts = _parts(packed.tokens.size * embedding_of(state.model.backbone).shape[1])

    def gradient(part: int) -> PyTree:
        rows = Packed(*(array[part::parts] for array in packed))
        return jax.block_until_ready(_gradient(state, rows, labels, mode))

    return _apply((list(threads.map(gradient, range(parts))), rate), state, optimiser)


def _parts(activations: int) -> int:
    if jax.default_backend() != "cpu" or activations <= WORTH_A_THREAD or cores() == 1:
        return 1
    return 2 if activations <= 6 * WORTH_A_THREAD or cores() < 4 else 4


@eqx.filter_jit
def _gradient(state: TrainState, rows: Packed, labels: Any, mode: Mode) -> PyTree:
    """Of these rows' share of the batch's mean loss."""

    def loss(classifier: Classifier) -> Array:
        logits, _ = classifier(*rows, len(labels), mode=mode, key=state.key)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, jnp.maximum(labels, 0))
        present = jax.ops.segment_sum(jnp.ones(rows.span.size), rows.span.ravel(), len(labels)) > 0
        return jnp.sum(losses, where=present) / jnp.sum(labels >= 0)

    return eqx.filter_grad(loss)(state.model)


@eqx.filter_jit(donate="all-except-first")
def _apply(inputs: tuple[list[PyTree], Any], state: TrainState, optimiser: AdamW) -> TrainState:
    gradients, rate = inputs
    # A complex weight descends along the conjugate of JAX's gradient.
    gradient = jax.tree.map(lambda *parts: jnp.conj(sum(parts)), *gradients)
    parameters = eqx.filter(state.model, eqx.is_inexact_array)
    updates, moments = optimiser.at(rate).update(gradient, state.optimiser, parameters)
    return TrainState(clamp_signs(eqx.apply_updates(state.model, updates)), moments, state.step + 1, state.key_data)
