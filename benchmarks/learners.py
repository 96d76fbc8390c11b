"""A model in training, whatever framework holds it."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import optax
from jaxtyping import Array, ArrayLike, PyTree

Loss = Callable[[PyTree, Array, Array], Array]
"""(model, tokens, targets) to the mean loss."""


class Learner(NamedTuple):
    """Two functions of tokens and targets, both [batch, time]: one step of training, and the loss as it stands."""

    train: Callable[[ArrayLike, ArrayLike], object]
    loss: Callable[[ArrayLike, ArrayLike], float]


def jax_learner(
    loss: Loss, model: PyTree, optimiser: optax.GradientTransformation, exact: Loss | None = None
) -> Learner:
    """Train `model`, which is consumed, with one compiled call a step. `exact` is the loss to report, if another."""
    state = model, optimiser.init(eqx.filter(model, eqx.is_inexact_array))
    report = jax.jit(exact or loss)

    @jax.jit(donate_argnums=0)
    def update(state: PyTree, tokens: Array, targets: Array) -> tuple[PyTree, Array]:
        value, gradient = eqx.filter_value_and_grad(loss)(state[0], tokens, targets)
        change, moments = optimiser.update(gradient, state[1], eqx.filter(state[0], eqx.is_inexact_array))
        return (eqx.apply_updates(state[0], change), moments), value

    def train(tokens: ArrayLike, targets: ArrayLike) -> Array:
        nonlocal state
        state, value = update(state, tokens, targets)
        return value

    return Learner(train, lambda tokens, targets: float(report(state[0], tokens, targets)))
