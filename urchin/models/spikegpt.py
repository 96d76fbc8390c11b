"""SpikeGPT and the two baselines that share its matrices: their descriptions and starting weights."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from urchin.config import Count
from urchin.dynamics import Region
from urchin.errors import UrchinError
from urchin.kernels.matmul import Precision
from urchin.models.attention import Attention
from urchin.models.contract import ModelConfig
from urchin.models.heads import DenseHead
from urchin.models.stack import Block, HardResetLIF, Stack
from urchin.models.sublayers import ChannelMix, DropoutRate, Norm
from urchin.models.time_mix import TimeMix


class StackConfig(ModelConfig, frozen=True, kw_only=True, tag=None):
    """What SpikeGPT, RWKV and the Transformer have in common.

    Args:
        vocab_size: The number of tokens.
        width: Channels in the residual stream.
        depth: The number of layers.
        tied: Use one matrix as embedding and head, with a bias that starts at the tokens' frequencies.
        dropout: The share of each layer's output that training drops.
        precision: Of the blocks' matrix products. Weights, norms, running sums and membranes stay in float32.
        rematerialise: Keep only each layer's input for the backward pass, and compute the layer again.
    """

    width: Count = 112
    depth: Count = 3
    tied: bool = False
    dropout: DropoutRate = 0.0
    precision: Precision = "float32"
    rematerialise: bool = False

    def build(self, key: PRNGKeyArray, log_unigram: Float[Array, " vocab"] | None = None) -> Stack:
        """A new model. Unless it is tied, its head has no bias and it does not use `log_unigram`."""

        def block(layer: Array, keys: Array) -> Block:
            channels = ChannelMix(self.width, layer, self.depth, self.precision, keys[0])
            return Block(Norm(self.width), self._mixer(layer, keys[1]), Norm(self.width), channels, self._region())

        embedding_key, block_key, head_key = jax.random.split(key, 3)
        shape = (self.vocab_size, self.width)
        bias = jnp.zeros(self.vocab_size) if log_unigram is None else log_unigram
        return Stack(
            embedding=None if self.tied else 0.001 * jax.random.normal(embedding_key, shape),
            first_norm=Norm(self.width),
            blocks=jax.vmap(block)(jnp.arange(self.depth, dtype=float), jax.random.split(block_key, (self.depth, 2))),
            last_norm=Norm(self.width),
            head=DenseHead(0.01 * jax.random.normal(head_key, shape), bias if self.tied else None),
            dropout=self.dropout,
            rematerialise=self.rematerialise,
        )

    def _mixer(self, layer: Array, key: PRNGKeyArray) -> TimeMix | Attention:
        return TimeMix(self.width, layer, self.depth, self.precision, key)

    def _region(self) -> Region | None:
        return None


class RWKVConfig(StackConfig, frozen=True, kw_only=True, tag="rwkv"):
    """Continuous RWKV-4: SpikeGPT with the identity in place of every spike."""


class SpikeGPTConfig(StackConfig, frozen=True, kw_only=True, tag="spikegpt"):
    """RWKV-4 with a binary embedding and hard-reset neurons after each sublayer.

    Args:
        gain: The scale of the neurons' input: 1 in the scaling study, 0.5 in the original SpikeGPT.
    """

    gain: float = 1.0

    def _region(self) -> Region:
        return Region(HardResetLIF(self.width, self.gain))


class TransformerConfig(StackConfig, frozen=True, kw_only=True, tag="transformer"):
    """RWKV-4 with attention in place of the time mix. It keeps the channel mix, so the matrices match exactly.

    Args:
        heads: The number of attention heads.
        context: How many tokens each layer attends to. Make it the training length.
        spiking: Add SpikeGPT's binary embedding and neurons.
    """

    heads: Count = 8
    context: Count = 128
    spiking: bool = False

    def __post_init__(self) -> None:
        if self.width % (2 * self.heads):
            raise UrchinError(
                f"A width of {self.width} does not split into {self.heads} heads of an even size, which rotary "
                f"positions need: make the width a multiple of {2 * self.heads}, or change the heads."
            )

    def _mixer(self, layer: Array, key: PRNGKeyArray) -> Attention:
        return Attention(self.width, self.heads, self.context, self.precision, key)

    def _region(self) -> Region | None:
        return Region(HardResetLIF(self.width)) if self.spiking else None
