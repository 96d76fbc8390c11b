"""Parameters by three conventions, FLOPs per trained token, and the shape that has a given size."""

import functools
import math
from typing import Literal, NamedTuple

import equinox as eqx
import jax

from urchin.models.contract import LanguageModel, ModelConfig, count_parameters
from urchin.models.roles import parameter_roles

Convention = Literal["non_embedding", "multiplying", "total"]
ASPECT = 50.0
"""Width over depth."""


class Counts(NamedTuple):
    """A model's size.

    Args:
        non_embedding: Parameters that do not grow with the vocabulary.
        multiplying: Entries of the matrices that multiply: the core's and the head, but not the lookup.
        total: Every trainable parameter.
        flops_per_token: Of training with the exact loss: matrix multiplications only, the forward pass times three.
    """

    non_embedding: int
    multiplying: int
    total: int
    flops_per_token: int


def count(config: ModelConfig, sweeps: int = 1) -> Counts:
    """Count a model without making its weights.

    A part that multiplies activations by activations, as attention does, reports how many such multiplications a
    token takes in a property `weightless_multiplications`.

    Args:
        config: The model.
        sweeps: How often training multiplies by the lateral weights: once in the serial mode, and once a sweep in the
            parallel mode with a fixed count.
    """
    model = shapes_of(config)
    labelled = list(zip(jax.tree.leaves(model), jax.tree.leaves(parameter_roles(model)), strict=True))
    lateral = count_parameters([leaf for leaf, role in labelled if role == "lateral"])
    multiplying = lateral + count_parameters([leaf for leaf, role in labelled if role in ("matrix", "head")])
    multiplying += sum(leaf.size // leaf.shape[-3] for leaf, role in labelled if role == "routed")
    parts = jax.tree.leaves(model, is_leaf=lambda part: hasattr(part, "weightless_multiplications"))
    weightless = sum(getattr(part, "weightless_multiplications", 0) for part in parts)
    flops = 6 * (multiplying + (sweeps - 1) * lateral + weightless)
    total = count_parameters(model)
    return Counts(total - count_parameters((model.embedding, model.head)), multiplying, total, flops)


def shapes_of(config: ModelConfig) -> LanguageModel:
    """The model, with shapes in place of its arrays."""
    try:
        hash(config)
    except TypeError:  # it holds a list or a dict, and so may change
        return _shapes_of.__wrapped__(config)
    return _shapes_of(config)


@functools.lru_cache
def _shapes_of(config: ModelConfig) -> LanguageModel:
    return eqx.filter_eval_shape(config.build, jax.random.key(0))


def depth_for(width: float, aspect: float = ASPECT) -> int:
    """The depth of a SpikeGPT, RWKV or Transformer of this width."""
    return max(1, round(width / aspect))


def width_for(parameters: float, vocab_size: int, convention: Convention = "total", aspect: float = ASPECT) -> float:
    """The real root d of parameters = 13 d^3 / aspect + m vocab_size d, where the convention counts m tables.

    Round it, take `depth_for` it, and `count` again before working out a number of tokens.
    """
    tables = {"non_embedding": 0, "multiplying": 1, "total": 2}[convention]
    p, q = tables * vocab_size * aspect / 13, parameters * aspect / 13
    if tables == 0:
        return math.cbrt(q)
    return 2 * math.sqrt(p / 3) * math.sinh(math.asinh(1.5 * q / p * math.sqrt(3 / p)) / 3)
