"""The train state, and one update of it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Int, PRNGKeyArray, PyTree, UInt32

from urchin.dynamics import clamp_signs

Metrics = dict[str, Array]

Objective = Callable[..., tuple[Any, ...]]
"""(model, batch, key) to an `Outcome`, or to its first two items. A state with a `carry` passes that too."""


class Outcome(NamedTuple):
    """What an objective returns.

    Args:
        loss: The mean over the batch's rows, to minimise.
        metrics: Scalars to log.
        signals: What the optimiser needs beside the gradient, as `update(..., signals=...)`.
        carry: What each row hands to the same row of the next batch.
    """

    loss: Array
    metrics: Metrics
    signals: Any = None
    carry: PyTree = None


class TrainState(eqx.Module):
    """All that the next step needs. With the batches, it decides the rest of the run."""

    model: Any
    optimiser: PyTree
    step: Int[Array, ""]
    key_data: UInt32[Array, " words"]
    carry: PyTree = None
    """For each row of a batch, what the last step left, such as the model's state at the end of its window."""

    @classmethod
    def new(
        cls, model: Any, optimiser: optax.GradientTransformation, key: PRNGKeyArray, carry: PyTree = None
    ) -> "TrainState":
        """The state before the first step. Every floating-point array of the model trains."""
        # Weakly typed arrays would change type in the first step, and compile it a second time.
        model, carry = jax.tree.map(lambda x: jnp.asarray(x, x.dtype) if eqx.is_array(x) else x, (model, carry))
        moments = optimiser.init(eqx.filter(model, eqx.is_inexact_array))
        return cls(model, moments, jnp.zeros((), jnp.int32), jax.random.key_data(key), carry)

    @property
    def key(self) -> PRNGKeyArray:
        """This step's random key."""
        return jax.random.fold_in(jax.random.wrap_key_data(self.key_data), self.step)


Step = Callable[[TrainState, Any], tuple[TrainState, Metrics]]


def make_step(objective: Objective, optimiser: optax.GradientTransformation, accumulate: int = 1) -> Step:
    """A pure function from (state, batch) to (state, metrics). `jit` is left to the caller.

    Args:
        objective: What to minimise. The metrics gain its value as `objective`, and `gradient_norm`.
        optimiser: Any Optax transformation.
        accumulate: Split each batch's rows into this many parts and average their gradients, to save memory.
    """

    @partial(eqx.filter_grad, has_aux=True)
    def differentiate(model: Any, batch: Any, key: PRNGKeyArray, carry: PyTree) -> tuple[Array, Outcome]:
        outcome = Outcome(*(objective(model, batch, key) if carry is None else objective(model, batch, key, carry)))
        return outcome.loss, outcome

    def step(state: TrainState, batch: Any) -> tuple[TrainState, Metrics]:
        part = partial(differentiate, state.model)
        whole = part if accumulate == 1 else partial(_in_parts, part, accumulate)
        gradient, outcome = whole(batch, state.key, state.carry)
        signals = {} if outcome.signals is None else {"signals": outcome.signals}
        parameters = eqx.filter(state.model, eqx.is_inexact_array)
        # For a complex parameter, the direction of steepest ascent is the conjugate of JAX's gradient.
        updates, moments = optimiser.update(jax.tree.map(jnp.conj, gradient), state.optimiser, parameters, **signals)
        model = clamp_signs(eqx.apply_updates(state.model, updates))
        metrics = outcome.metrics | {"objective": outcome.loss, "gradient_norm": optax.tree.norm(gradient)}
        carry = None if state.carry is None else outcome.carry
        return TrainState(model, moments, state.step + 1, state.key_data, carry), metrics

    return step


def _in_parts(
    differentiate: Callable[..., tuple[PyTree, Outcome]], count: int, batch: Any, key: PRNGKeyArray, carry: PyTree
) -> tuple[PyTree, Outcome]:
    """The mean over `count` parts of the rows, each with random draws of its own."""

    # Parts interleave, so each has an equal share of every device's rows.
    batch, carry = jax.tree.map(lambda x: jnp.reshape(x, (-1, count, *x.shape[1:])), (batch, carry))

    def apart(part: Array, carry: PyTree) -> tuple[PyTree, PyTree]:
        rows, own = jax.tree.map(lambda x: x[:, part], (batch, carry))
        gradient, outcome = differentiate(rows, jax.random.split(key, count)[part], own)
        return (gradient, outcome._replace(carry=None)), None if carry is None else outcome.carry

    def add(part: Array, so_far: PyTree) -> PyTree:
        own, left = apart(part, so_far[1])
        carry = jax.tree.map(lambda x, rows: lax.dynamic_update_index_in_dim(x, rows, part, 1), so_far[1], left)
        return jax.tree.map(lambda a, b: a + b / count, so_far[0], own), carry

    nothing = jax.tree.map(lambda x: jnp.zeros_like(x) / count, jax.eval_shape(apart, 0, carry)[0])
    (gradient, outcome), carry = lax.fori_loop(0, count, add, (nothing, carry))
    return gradient, outcome._replace(carry=jax.tree.map(lambda x: lax.collapse(x, 0, 2), carry))
