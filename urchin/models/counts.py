"""Parameters by three conventions, FLOPs per trained token, and the shape that has a given size."""

import math
from typing import Literal, NamedTuple

import equinox as eqx
import jax

from urchin.models.contract import ModelConfig, count_parameters
from urchin.models.flagship import FlagshipConfig
from urchin.models.spikegpt import StackConfig, TransformerConfig
from urchin.models.sublayers import BLOCK

Convention = Literal["non_embedding", "multiplying", "total"]
ASPECT = 50.0
"""Width over depth."""


class Counts(NamedTuple):
    """A model's size.

    Args:
        non_embedding: Parameters that do not grow with the vocabulary.
        multiplying: Entries of the matrices that multiply: the core's and the head, but not the lookup.
        total: Every trainable parameter.
        flops_per_token: Of training with the exact loss: matrix products only, the forward pass times three.
    """

    non_embedding: int
    multiplying: int
    total: int
    flops_per_token: int


def count(config: ModelConfig, sweeps: int = 1) -> Counts:
    """Count a model without making its weights.

    Args:
        config: The model.
        sweeps: How often training multiplies by the lateral weights: once in the serial mode, and once a sweep in the
            parallel mode with a fixed count.
    """
    if isinstance(config, StackConfig):
        return _count_stack(config)
    model = eqx.filter_eval_shape(config.build, jax.random.key(0))
    rest = eqx.tree_at(lambda model: (model.embedding, model.head), model, (None, None), is_leaf=lambda x: x is None)
    core = [leaf for leaf in jax.tree.leaves(rest) if leaf.ndim == 2]
    multiplying = count_parameters(core) + model.head.weight.size
    lateral = sum(region.synapse.strength.size for region in model.regions if region.synapse is not None)
    flops = 6 * (multiplying + (sweeps - 1) * lateral)
    if isinstance(config, FlagshipConfig):  # in a window of one block: the overlaps, their sum, and the old strengths
        senders = sum(stage.cells.senders for stage in model.stages if stage.cells)
        flops += 6 * (BLOCK * (senders + config.cells) + senders * config.cells)
    return Counts(count_parameters(rest), multiplying, count_parameters(model), flops)


def _count_stack(config: StackConfig) -> Counts:
    width, depth, table = config.width, config.depth, config.vocab_size * config.width
    attends = isinstance(config, TransformerConfig)
    matrices = 13 * depth * width**2
    non_embedding = matrices + (6 if attends else 11) * depth * width + 4 * width
    attention = 12 * depth * config.context * width if attends else 0
    total = non_embedding + table + (config.vocab_size if config.tied else table)
    return Counts(non_embedding, matrices + table, total, 6 * (matrices + table) + attention)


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
