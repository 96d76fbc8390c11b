"""A GRU language model: the usual continuous baseline for a small recurrent network."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from urchin.config import Count
from urchin.dynamics.scans import masked_scan
from urchin.kernels.matmul import Precision, einsum, project
from urchin.models.contract import HeadedConfig
from urchin.models.heads import Head
from urchin.models.stack import Block, BlockResult, Context, Stack
from urchin.models.sublayers import DropoutRate


class GRULayer(Block):
    """The equations of `eqx.nn.GRUCell`, with the input's matrix multiplication taken out of the loop.

    Its gates read the previous state, so it is serial in every mode.
    """

    cell: eqx.nn.GRUCell
    precision: Precision = eqx.field(static=True, default="float32")
    residual = False

    def rest(self) -> Float[Array, " width"]:
        return jnp.zeros(self.cell.hidden_size, self.cell.weight_hh.dtype)

    def __call__(self, state: Float[Array, " width"], x: Float[Array, "time inputs"], context: Context) -> BlockResult:
        recurrent, bias, bias_n = self.cell.weight_hh.T, self.cell.bias, self.cell.bias_n
        assert bias is not None and bias_n is not None

        def step(hidden: Array, drive: Array) -> tuple[Array, Array]:
            outer, inner = jnp.split(drive, 3), jnp.split(einsum("i,io->o", hidden, recurrent), 3)
            recall, keep = jax.nn.sigmoid(outer[0] + inner[0]), jax.nn.sigmoid(outer[1] + inner[1])
            new = jnp.tanh(outer[2] + recall * (inner[2] + bias_n))
            hidden = new + keep * (hidden - new)
            return hidden, hidden

        drive = project(x, self.cell.weight_ih.T, self.precision) + bias
        return *masked_scan(step, state, self.rest(), drive, context.valid, context.reset), ()


class GRU(Stack):
    """An embedding (None if tied), GRU layers, and a projection back to the embedding's width if that differs."""

    embedding: Float[Array, "vocab features"] | None
    layers: tuple[GRULayer, ...]
    projection: Float[Array, "width features"] | None
    head: Head

    @property
    def chain(self) -> tuple[Block, ...]:
        return self.layers

    def leave(self, x: Float[Array, "time width"]) -> Float[Array, "time features"]:
        return x if self.projection is None else project(x, self.projection, self.layers[-1].precision)


class GRUConfig(HeadedConfig, frozen=True, tag="gru"):
    """A GRU with URCHIN's normalised embedding and unigram initialisation, so that only the core differs.

    Args:
        width: Units in each layer.
        embedding_width: Columns of the embedding and of the head.
        depth: The number of layers.
        tied: Use one matrix as embedding and head.
        dropout: The share of the embedding and of each layer's output that training drops.
    """

    width: Count = 128
    embedding_width: Count = 128
    depth: Count = 1
    tied: bool = False
    dropout: DropoutRate = 0.0
    grows_with_width = ("embedding_width",)

    def build(self, key: PRNGKeyArray, log_unigram: Float[Array, " vocab"] | None = None) -> GRU:
        """A new model that starts near `log_unigram`."""
        embedding_key, projection_key, head_key, *layer_keys = jax.random.split(key, 3 + self.depth)
        shape, inputs = (self.vocab_size, self.embedding_width), [self.embedding_width] + [self.width] * self.depth
        projection = jax.random.normal(projection_key, (self.width, self.embedding_width)) / self.width**0.5
        weight = jax.random.normal(head_key, shape) * (1 if self.tied else 0.1) / self.embedding_width**0.5
        return GRU(
            embedding=None if self.tied else 0.3 * jax.random.normal(embedding_key, shape),
            layers=tuple(GRULayer(eqx.nn.GRUCell(inputs[n], self.width, key=k)) for n, k in enumerate(layer_keys)),
            projection=None if self.width == self.embedding_width else projection,
            head=self.build_head(head_key, weight, log_unigram),
            dropout=self.dropout,
        )
