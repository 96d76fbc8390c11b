"""What training, scoring, generation, evaluation, fine-tuning and export know about a model."""

import abc
from functools import reduce
from typing import Any, ClassVar, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import msgspec
from jaxtyping import Array, Bool, Float, Int, Integer, PRNGKeyArray, PyTree

from urchin.config import Config, Count, convert
from urchin.dynamics import Activity, Mode, Region, Serial
from urchin.errors import UrchinError
from urchin.models.heads import DenseHeadConfig, Head, HeadConfig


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
    """The very array or `eqx.nn.Embedding` that token ids index, or None if they index the head's weights."""
    head: eqx.AbstractVar[Head]
    roles: ClassVar = {"embedding": "embedding", "head": "head"}

    @property
    def regions(self) -> tuple[Region, ...]:
        """The spiking regions, in the order of `Info.activity`: by default, that of its fields."""
        return regions_in(self)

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
    grows_with_width: ClassVar[tuple[str, ...]] = ()
    """The settings that `size_settings` keeps in proportion to `width`."""

    def build(self, key: PRNGKeyArray, log_unigram: Float[Array, " vocab"] | None = None) -> LanguageModel:
        """A new model. `log_unigram` is the training text's log frequencies, from which a head may start."""
        raise NotImplementedError(f"{type(self).__name__} needs build(key, log_unigram=None).")

    def size_settings(self, width: int, depth: int) -> dict[str, Any]:
        """The settings that resize it for a scaling study: by default its `width`, its `depth` and what grows."""
        own = msgspec.structs.asdict(self)
        if "width" not in own:
            raise UrchinError(f"{type(self).__name__} has no width: for a study, give it size_settings(width, depth).")
        sizes = {path: reduce(_part, path.split("."), self) for path in self.grows_with_width}
        grown = {path: max(1, round(size * width / own["width"])) for path, size in sizes.items() if size}
        return grown | {name: size for name, size in (("width", width), ("depth", depth)) if name in own}


class HeadedConfig(ModelConfig, frozen=True, tag=None):
    """An architecture that takes any head.

    Args:
        head: A `HeadConfig` or its tag. `"factored"` is far faster than `"dense"`, at some cost in loss.
    """

    head: HeadConfig = DenseHeadConfig()

    def __post_init__(self) -> None:
        if isinstance(self.head, str):
            msgspec.structs.force_setattr(self, "head", convert(self.head, HeadConfig))

    def build_head(self, key: PRNGKeyArray, weight: Array, log_unigram: Array | None, biased: bool = True) -> Head:
        """The head on these initial rows. Its bias starts at `log_unigram`, or else at zero."""
        bias = jnp.zeros(len(weight)) if log_unigram is None else log_unigram
        return self.head.build(jax.random.fold_in(key, 1), weight, bias if biased else None)


def _part(config: Any, name: str) -> Any:
    return config[int(name)] if name.isdecimal() else getattr(config, name)


def embedding_of(model: LanguageModel) -> Float[Array, "vocab width"]:
    """The table that tokens index. A tied model keeps it in its head."""
    if model.embedding is None:
        return model.head.weight
    return cast(Array, getattr(model.embedding, "weight", model.embedding))


def regions_in(tree: PyTree) -> tuple[Region, ...]:
    """The regions anywhere in a module's fields, in their order."""
    parts = jax.tree.leaves(tree, is_leaf=lambda part: isinstance(part, Region))
    return tuple(part for part in parts if isinstance(part, Region))


def count_parameters(model: PyTree) -> int:
    """The number of trainable values, of which a complex one is two. It also counts a model that is only shapes."""
    leaves = [leaf for leaf in jax.tree.leaves(model) if hasattr(leaf, "dtype")]
    return sum(leaf.size * (1 + (leaf.dtype.kind == "c")) for leaf in leaves if jnp.issubdtype(leaf.dtype, jnp.inexact))
