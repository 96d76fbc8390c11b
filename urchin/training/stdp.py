"""Reward-modulated spike-timing-dependent plasticity, as an Optax transformation."""

import math
from typing import Annotated, Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import msgspec
import optax
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, PyTree

from urchin.config import Config
from urchin.dynamics.plasticity import Tokens
from urchin.dynamics.scans import masked_scan
from urchin.errors import UrchinError
from urchin.models import Info

Size = Annotated[float, msgspec.Meta(ge=0, le=1e6)]
Mask = Bool[Array, "batch time"] | None


class Signals(NamedTuple):
    """What the transformation needs beside the gradient.

    Args:
        timing: A tree like the model, with the change that spike timing asks of each strength and None elsewhere.
        reward: Scales that change.
    """

    timing: PyTree
    reward: Float[Array, ""]


class Baseline(NamedTuple):
    """The running mean of the reward, as a decaying sum and its total weight."""

    total: Float[Array, ""]
    weight: Float[Array, ""]


class STDPConfig(Config, frozen=True, kw_only=True):
    """change = rate * reward * mean(a_plus pre_trace post_spike - a_minus pre_spike post_trace), from E to E only.

    Args:
        rate: The size of a step.
        a_plus: How much a synapse gains when its sender fires just before its receiver.
        a_minus: How much it loses in the other order.
        tau_plus: Tokens over which the sender's trace fades.
        tau_minus: The same for the receiver's.
        baseline: The reward counts only as far as it exceeds its running mean, and up to 1. That mean decays by
            this much a step. None takes the reward as it is.
    """

    rate: Size = 0.01
    a_plus: Size = 1.0
    a_minus: Size = 1.05
    tau_plus: Tokens = 10.0
    tau_minus: Tokens = 20.0
    baseline: Annotated[float, msgspec.Meta(ge=0, lt=1)] | None = 0.9

    def build(self) -> optax.GradientTransformationExtraArgs:
        """A transformation that adds its change to the updates. Chain it last, and call `update(..., signals=...)`."""

        def init(parameters: PyTree) -> Baseline:
            return Baseline(jnp.zeros(()), jnp.zeros(()))

        def update(updates: PyTree, state: Any, params: PyTree = None, *, signals: Signals, **_: Any) -> Any:
            reward = signals.reward
            if self.baseline is not None:
                state = Baseline(self.baseline * state.total + reward, self.baseline * state.weight + 1)
                # Depression outweighs potentiation, so a negative reward would strengthen excitation, which raises the
                # loss and lowers the reward further.
                reward = jnp.clip(reward - state.total / state.weight, 0, 1)
            return eqx.apply_updates(updates, jax.tree.map(lambda x: self.rate * reward * x, signals.timing)), state

        return optax.GradientTransformationExtraArgs(init, update)  # pyright: ignore[reportArgumentType]

    def signals(self, model: Any, info: Info, reward: ArrayLike, valid: Mask = None, reset: Mask = None) -> Signals:
        """What an objective returns beside its metrics, from a model with `regions` and its `info` for a batch."""
        if not model.regions or any(region.synapse is None for region in model.regions):
            raise UrchinError("STDP needs spiking regions with lateral synapses. Switch it off.")
        changes = []
        for synapse, activity in zip((region.synapse for region in model.regions), info.activity, strict=True):
            change = self.timing(lax.stop_gradient(activity.spikes), valid, reset)
            change = jnp.where(synapse.excitatory[:, None] & synapse.excitatory, change, 0)
            # Only synapses onto a neuron's first current drive it to fire.
            change = synapse.mask * jnp.pad(change, ((0, 0), (0, synapse.mask.shape[1] - len(change))))
            changes.append(jnp.where(synapse.strength < 0, -change, change))  # the weight is the strength's size
        nothing = jax.tree.map(lambda _: None, model)
        timing = eqx.tree_at(_strengths, nothing, changes, is_leaf=lambda node: node is None)
        return Signals(timing, lax.stop_gradient(jnp.asarray(reward, float)))

    def timing(
        self, spikes: Float[Array, "batch time n"], valid: Mask = None, reset: Mask = None
    ) -> Float[Array, "n n"]:
        """The mean change for each sender (row) and receiver (column). Spikes are zero under padding.

        A trace includes its own token's spike, so two spikes at once count as a_plus - a_minus.
        """
        decay = jnp.array([[math.exp(-1 / self.tau_plus)], [math.exp(-1 / self.tau_minus)]], spikes.dtype)
        rest = jnp.zeros((2, spikes.shape[-1]), spikes.dtype)

        def step(traces: Array, fired: Array) -> tuple[Array, Array]:
            traces = decay * traces + fired
            return traces, traces

        pre, post = jnp.unstack(
            jax.vmap(lambda *row: masked_scan(step, rest, rest, *row)[1])(spikes, valid, reset), axis=2
        )
        gain, loss = jnp.einsum("bti,btj->ij", pre, spikes), jnp.einsum("bti,btj->ij", spikes, post)
        tokens = math.prod(spikes.shape[:2]) if valid is None else jnp.maximum(valid.sum(), 1)
        return (self.a_plus * gain - self.a_minus * loss) / tokens


def _strengths(model: Any) -> list[Any]:
    return [region.synapse.strength for region in model.regions]
