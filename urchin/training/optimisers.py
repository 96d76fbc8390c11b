"""AdamW, or Muon for the core's matrices, with warm-up, a cosine decay and clipping."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import msgspec
import optax
from jaxtyping import Array
from optax import contrib

from urchin.config import Config, Count, Positive, Share
from urchin.models.roles import Role, parameter_roles

Decay = Annotated[float, msgspec.Meta(ge=0, lt=1)]

OWN_STEP = 0.2
"""The share of Adam's step that each routed matrix takes alone."""


class OptimiserConfig(Config, frozen=True, kw_only=True):
    """AdamW and its schedule. For any other Optax optimiser, subclass it and write `build`.

    Args:
        rate: The peak learning rate.
        beta1: Adam's decay for the gradient.
        beta2: Adam's decay for its square.
        weight_decay: Decoupled, and scaled by the learning rate.
        decay_vectors: Whether weight decay reaches biases, leaks and thresholds as well as matrices.
        warmup: The share of the steps over which the rate climbs.
        warmup_steps: A number of steps, in place of that share.
        final: The share of the peak at which the half cosine ends.
        clip: The largest norm of the whole gradient, or None.
        muon: Train the matrices outside the vocabulary with Muon, at this multiple of `rate`.
        lateral: Scales the steps of the lateral weights, though not their decay.
    """

    rate: Positive = 2e-2
    beta1: Decay = 0.9
    beta2: Decay = 0.99
    weight_decay: Annotated[float, msgspec.Meta(ge=0)] = 0.01
    decay_vectors: bool = False
    warmup: Share = 0.05
    warmup_steps: Count | None = None
    final: Share = 0.01
    clip: Positive | None = 1.0
    muon: Positive | None = None
    lateral: Positive = 1.0

    def build(self, steps: int) -> optax.GradientTransformation:
        """The optimiser for a run of `steps`."""
        climb = self.warmup_steps or max(1, int(self.warmup * steps))
        direction = optax.scale_by_adam(self.beta1, self.beta2)
        if self.muon is not None:
            direction = _with_muon(direction, self.muon)
        if self.lateral != 1:
            direction = optax.chain(direction, optax.masked(optax.scale(self.lateral), _with_role("lateral")))
        mask = None if self.decay_vectors else _with_role("matrix", "routed", "lateral", "embedding", "head")
        return optax.chain(
            optax.identity() if self.clip is None else optax.clip_by_global_norm(self.clip),
            direction,
            optax.add_decayed_weights(self.weight_decay, mask),
            _descend(self.rate, self.final, climb, steps),
        )


def _with_role(*roles: Role) -> Callable[[Any], Any]:
    return lambda tree: jax.tree.map(lambda role: role in roles, parameter_roles(tree))


def _with_muon(adam: optax.GradientTransformation, multiple: float) -> optax.GradientTransformation:
    def apply(tree: Any) -> optax.GradientTransformation:
        kinds: dict[Any, Any] = {False: adam, True: _muon(multiple)}
        if "routed" in jax.tree.leaves(parameter_roles(tree)):  # otherwise a stored optimiser's state has no such part
            kinds[True] = optax.partition({False: kinds[True], True: _routed(adam, kinds[True])}, _with_role("routed"))
        return optax.partition(kinds, _with_role("matrix", "lateral", "routed"))

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        return apply(updates).update(updates, state, params)

    return optax.GradientTransformation(lambda params: apply(params).init(params), update)


def _routed(own: optax.GradientTransformation, shared: optax.GradientTransformation) -> optax.GradientTransformation:
    """Routed matrices all take one step for their summed gradient, and each a small step for its own."""

    def summed(tree: Any) -> Any:
        return jax.tree.map(lambda x: x.sum(-3, keepdims=True), tree)

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        (apart, first), (together, second) = own.update(updates, state[0]), shared.update(summed(updates), state[1])
        return optax.tree.add_scale(together, OWN_STEP, apart), (first, second)

    return optax.GradientTransformation(lambda params: (own.init(params), shared.init(summed(params))), update)


def _muon(multiple: float) -> optax.GradientTransformation:
    def last_two_axes(tree: Any) -> Any:
        return jax.tree.map(lambda x: contrib.MuonDimensionNumbers(x.ndim - 2, x.ndim - 1), tree)

    return optax.chain(contrib.scale_by_muon(weight_dimension_numbers=last_two_axes), optax.scale(multiple))


class Schedule(NamedTuple):
    """A linear climb to `peak`, then a half cosine to `final * peak`, and how far a run has come.

    It is state, not constants, so that runs of any rate and length share one compiled step.
    """

    peak: Array
    final: Array
    climb: Array
    steps: Array
    step: Array

    @property
    def rate(self) -> Array:
        """The learning rate at `step`."""
        fallen = jnp.minimum((self.step - self.climb) / jnp.maximum(self.steps - self.climb, 1), 1)
        cosine = self.final + (1 - self.final) * (1 + jnp.cos(jnp.pi * fallen)) / 2
        return self.peak * jnp.where(self.step < self.climb, (self.step + 1) / self.climb, cosine)


def _descend(peak: float, final: float, climb: int, steps: int) -> optax.GradientTransformation:
    def init(params: optax.Params) -> Schedule:
        return Schedule(jnp.float32(peak), jnp.float32(final), jnp.int32(climb), jnp.int32(steps), jnp.int32(0))

    def update(updates: optax.Updates, state: Any, params: Any = None) -> tuple[optax.Updates, Schedule]:
        return optax.tree.scale(-state.rate, updates), state._replace(step=state.step + 1)

    return optax.GradientTransformation(init, update)
