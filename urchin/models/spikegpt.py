"""SpikeGPT and the two baselines that share its matrices: their descriptions and initial weights."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from urchin.config import Count
from urchin.dynamics import Region
from urchin.errors import UrchinError
from urchin.kernels.matmul import Precision
from urchin.models.attention import Attention
from urchin.models.contract import HeadedConfig
from urchin.models.layers import HardResetLIF, Layers, LayerStack
from urchin.models.sublayers import DropoutRate, Norm, with_precision
from urchin.models.time_mix import ChannelMix, TimeMix


class StackConfig(HeadedConfig, frozen=True, tag=None):
    """What SpikeGPT, RWKV and the Transformer have in common.

    Args:
        width: Channels in the residual stream.
        depth: The number of layers.
        tied: Use one matrix as embedding and head, with a bias that starts at the tokens' frequencies.
        dropout: The share of each layer's output that training drops.
        precision: Of the layers' matrix multiplications. Weights, norms, running sums and membranes stay in float32.
        rematerialise: Keep only each layer's input for the backward pass, and compute the layer again.
    """

    width: Count = 112
    depth: Count = 3
    tied: bool = False
    dropout: DropoutRate = 0.0
    precision: Precision = "float32"
    rematerialise: bool = False

    def build(self, key: PRNGKeyArray, log_unigram: Float[Array, " vocab"] | None = None) -> LayerStack:
        """A new model. Unless it is tied, its head has no bias and it does not use `log_unigram`."""

        def layer(place: Array, keys: Array) -> Layers:
            mixer, channels = self._mixer(place, keys[1]), ChannelMix(self.width, place, self.depth, keys[0])
            norm = Norm(self.width)
            return Layers(norm, mixer, Norm(self.width), channels, self._region(), self.dropout, self.rematerialise)

        embedding_key, layer_key, head_key = jax.random.split(key, 3)
        shape = (self.vocab_size, self.width)
        layers = jax.vmap(layer)(jnp.arange(self.depth, dtype=float), jax.random.split(layer_key, (self.depth, 2)))
        weight = 0.01 * jax.random.normal(head_key, shape)
        return LayerStack(
            embedding=None if self.tied else 0.001 * jax.random.normal(embedding_key, shape),
            first_norm=Norm(self.width),
            blocks=with_precision(layers, self.precision),
            last_norm=Norm(self.width),
            head=self.build_head(head_key, weight, log_unigram, biased=self.tied),
        )

    def _mixer(self, layer: Array, key: PRNGKeyArray) -> TimeMix | Attention:
        return TimeMix(self.width, layer, self.depth, key)

    def _region(self) -> Region | None:
        return None


class RWKVConfig(StackConfig, frozen=True, tag="rwkv"):
    """Continuous RWKV-4: SpikeGPT with the identity in place of every spike."""


class SpikeGPTConfig(StackConfig, frozen=True, tag="spikegpt"):
    """RWKV-4 with a binary embedding and hard-reset neurons after each sublayer.

    Args:
        gain: The scale of the neurons' input: 1 in the scaling study, 0.5 in the original SpikeGPT.
    """

    gain: float = 1.0

    def _region(self) -> Region:
        return Region(HardResetLIF(self.width, self.gain))


class TransformerConfig(StackConfig, frozen=True, tag="transformer"):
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
        super().__post_init__()
        if self.width % (2 * self.heads):
            raise UrchinError(
                f"A width of {self.width} does not split into {self.heads} heads of an even size, which rotary "
                f"positions need: make the width a multiple of {2 * self.heads}, or change the heads."
            )

    def _mixer(self, layer: Array, key: PRNGKeyArray) -> Attention:
        return Attention(self.width, self.heads, self.context, key)

    def _region(self) -> Region | None:
        return Region(HardResetLIF(self.width)) if self.spiking else None
