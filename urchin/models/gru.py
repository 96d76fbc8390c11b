"""A GRU language model: the usual continuous baseline for a small recurrent network."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Integer, PRNGKeyArray

from urchin.config import Count
from urchin.dynamics import Mode, Serial
from urchin.dynamics.loops import scan_tokens
from urchin.kernels.matmul import product, project
from urchin.models.contract import Info, LanguageModel, ModelConfig
from urchin.models.heads import DenseHead, Head
from urchin.models.sublayers import DropoutRate, Mask, dropout


class GRULayer(eqx.Module):
    """The equations of `eqx.nn.GRUCell`, with the input's matrix product taken out of the loop."""

    cell: eqx.nn.GRUCell

    def __call__(
        self, state: Float[Array, " width"], x: Float[Array, "time inputs"], valid: Mask, reset: Mask
    ) -> tuple[Float[Array, " width"], Float[Array, "time width"]]:
        recurrent, bias, bias_n = self.cell.weight_hh.T, self.cell.bias, self.cell.bias_n
        assert bias is not None and bias_n is not None

        def step(hidden: Array, token: tuple[Array, Array | None, Array | None]) -> tuple[Array, Array]:
            drive, valid, reset = token
            if reset is not None:
                hidden = jnp.where(reset, 0, hidden)
            outer, inner = jnp.split(drive, 3), jnp.split(product("i,io->o", hidden, recurrent), 3)
            recall, keep = jax.nn.sigmoid(outer[0] + inner[0]), jax.nn.sigmoid(outer[1] + inner[1])
            new = jnp.tanh(outer[2] + recall * (inner[2] + bias_n))
            new = new + keep * (hidden - new)
            hidden = new if valid is None else jnp.where(valid, new, hidden)
            return hidden, hidden

        return scan_tokens(step, state, (project(x, self.cell.weight_ih.T) + bias, valid, reset))


class GRU(LanguageModel):
    """An embedding, GRU layers, and a projection back to the embedding's width if that differs.

    A tied model has no `embedding` and reads the head's rows. Its gates read the previous state, so it is serial in
    every mode.
    """

    embedding: Float[Array, "vocab features"] | None
    layers: tuple[GRULayer, ...]
    projection: Float[Array, "width features"] | None
    head: Head
    dropout: float = eqx.field(static=True, default=0.0)

    def rest(self) -> tuple[Array, ...]:
        return tuple(jnp.zeros(layer.cell.hidden_size, self.head.weight.dtype) for layer in self.layers)

    def __call__(
        self,
        state: tuple[Array, ...],
        tokens: Integer[Array, " time"],
        valid: Mask = None,
        reset: Mask = None,
        *,
        mode: Mode = Serial(),
        key: PRNGKeyArray | None = None,
    ) -> tuple[tuple[Array, ...], Float[Array, "time features"], Info]:
        def drop(x: Array, place: int) -> Array:
            return dropout(x, self.dropout, None if key is None else jax.random.fold_in(key, place))

        rows = (self.head.weight if self.embedding is None else self.embedding)[tokens]
        x, after = drop(jax.nn.standardize(rows), 0), []
        for place, (layer, hidden) in enumerate(zip(self.layers, state, strict=True), 1):
            hidden, x = layer(hidden, x, valid, reset)
            x = drop(x, place)
            after.append(hidden)
        return tuple(after), x if self.projection is None else project(x, self.projection), Info()


class GRUConfig(ModelConfig, frozen=True, kw_only=True, tag="gru"):
    """A GRU with URCHIN's normalised embedding and unigram start, so that only the core differs.

    Args:
        vocab_size: The number of tokens.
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
            head=DenseHead(weight, jnp.zeros(self.vocab_size) if log_unigram is None else log_unigram),
            dropout=self.dropout,
        )
