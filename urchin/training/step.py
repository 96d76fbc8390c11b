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
"""(model, batch, key) to an `Outcome`, or to its first two items."""


class Outcome(NamedTuple):
    """What an objective returns.

    Args:
        loss: The mean over the batch's rows, to minimise.
        metrics: Scalars to log.
        signals: What the optimiser needs beside the gradient, as `update(..., signals=...)`.
    """

    loss: Array
    metrics: Metrics
    signals: Any = None


class TrainState(eqx.Module):
    """All that the next step needs. With the batches, it decides the rest of the run."""

    model: Any
    optimiser: PyTree
    step: Int[Array, ""]
    key_data: UInt32[Array, " words"]

    @classmethod
    def new(cls, model: Any, optimiser: optax.GradientTransformation, key: PRNGKeyArray) -> "TrainState":
        """The state before the first step. Every floating-point array of the model trains."""
        # Weakly typed arrays would change type in the first step, and compile it a second time.
        model = jax.tree.map(lambda x: jnp.asarray(x, x.dtype) if eqx.is_array(x) else x, model)
        moments = optimiser.init(eqx.filter(model, eqx.is_inexact_array))
        return cls(model, moments, jnp.zeros((), jnp.int32), jax.random.key_data(key))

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
    def differentiate(model: Any, batch: Any, key: PRNGKeyArray) -> tuple[Array, Outcome]:
        outcome = Outcome(*objective(model, batch, key))
        return outcome.loss, outcome

    def step(state: TrainState, batch: Any) -> tuple[TrainState, Metrics]:
        gradient, outcome = _mean_over_parts(
            lambda part: differentiate(state.model, part, state.key), batch, accumulate
        )
        signals = {} if outcome.signals is None else {"signals": outcome.signals}
        parameters = eqx.filter(state.model, eqx.is_inexact_array)
        updates, moments = optimiser.update(gradient, state.optimiser, parameters, **signals)
        model = clamp_signs(eqx.apply_updates(state.model, updates))
        metrics = outcome.metrics | {"objective": outcome.loss, "gradient_norm": optax.tree.norm(gradient)}
        return TrainState(model, moments, state.step + 1, state.key_data), metrics

    return step


def _mean_over_parts(function: Callable[[Any], Any], batch: Any, count: int) -> Any:
    if count == 1:
        return function(batch)
    # Parts interleave, so each has an equal share of every device's rows.
    parts = jax.tree.map(lambda x: x.reshape(-1, count, *x.shape[1:]).swapaxes(0, 1), batch)
    shapes = jax.eval_shape(function, jax.tree.map(lambda x: x[0], parts))

    def add(total: Any, part: Any) -> tuple[Any, None]:
        return jax.tree.map(lambda a, b: a + b / count, total, function(part)), None

    return lax.scan(add, jax.tree.map(lambda x: jnp.zeros_like(x) / count, shapes), parts)[0]
