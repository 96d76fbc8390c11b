"""What training, scoring, generation, evaluation, fine-tuning and export know about a model."""

import abc
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Integer, PRNGKeyArray, PyTree

from urchin.config import Config, Count
from urchin.dynamics import Activity, Mode, Region, Serial
from urchin.models.heads import Head


class Info(eqx.Module):
    """What a model did, beside what it computed."""

    activity: tuple[Activity, ...] = ()
    """One record for each of the model's `regions`."""

    @property
    def sweeps(self) -> Int[Array, ""]:
        """The most sweeps that any region took, over the batch too if there is one."""
        return jnp.max(jnp.array([0, *(record.settling.sweeps.max() for record in self.activity)]))

    @property
    def changed(self) -> Int[Array, ""]:
        """Spikes left unsettled. Zero certifies the serial result."""
        return jnp.sum(jnp.array([0, *(record.settling.changed.sum() for record in self.activity)]))


class LanguageModel(eqx.Module):
    """A causal model of one sequence. Use `jax.vmap` for a batch. `head` turns its features into probabilities."""

    embedding: eqx.AbstractVar[Any]
    """The very array that token ids index, or None if they index the head's weights."""
    head: eqx.AbstractVar[Head]
    roles: ClassVar = {"embedding": "embedding", "head": "head"}

    @property
    def regions(self) -> tuple[Region, ...]:
        """The spiking regions, in the order of `Info.activity`."""
        return ()

    @abc.abstractmethod
    def rest(self) -> PyTree:
        """The state at a document's start. Its size does not grow with the text."""

    @abc.abstractmethod
    def __call__(
        self,
        state: PyTree,
        tokens: Integer[Array, " time"],
        valid: Bool[Array, " time"] | None = None,
        reset: Bool[Array, " time"] | None = None,
        *,
        mode: Mode = Serial(),
        key: PRNGKeyArray | None = None,
    ) -> tuple[PyTree, Float[Array, "time width"], Info]:
        """The state after `tokens`, the features that predict each next token, and what happened on the way.

        `valid` and `reset` mean what they mean to a `Mode`. Features under padding are finite and meaningless.
        A `key` switches on dropout, for training.
        """


class ModelConfig(Config, frozen=True, kw_only=True, tag=None):
    """An architecture's description, as a run folder stores it. Subclass it, or any architecture's, and write `build`.

    Args:
        vocab_size: The number of tokens.
    """

    vocab_size: Count = 16384

    def build(self, key: PRNGKeyArray, log_unigram: Float[Array, " vocab"] | None = None) -> LanguageModel:
        """A new model. `log_unigram` is the training text's log frequencies, from which a head may start."""
        raise NotImplementedError(f"{type(self).__name__} needs build(key, log_unigram=None).")


def count_parameters(model: PyTree) -> int:
    """The number of trainable values. It also counts a model that is only shapes."""
    leaves = [leaf for leaf in jax.tree.leaves(model) if hasattr(leaf, "dtype")]
    return sum(leaf.size for leaf in leaves if jnp.issubdtype(leaf.dtype, jnp.floating))
