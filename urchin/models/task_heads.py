"""Heads for fine-tuning, and the classifier that puts one on any language model."""

import abc
from typing import ClassVar, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Integer, PRNGKeyArray

from urchin.dynamics import Mode, Serial
from urchin.kernels.standardise import standardise
from urchin.models.contract import Info, LanguageModel, embedding_of
from urchin.models.sublayers import dropout

HeadKind = Literal["glue", "linear", "tagger"]
DROPOUT = 0.1


class TaskHead(eqx.Module):
    """From one feature vector to the logits of a task's classes."""

    @abc.abstractmethod
    def __call__(self, features: Float[Array, " width"], key: PRNGKeyArray | None) -> Float[Array, " classes"]:
        """The logits. A `key` switches on dropout."""


class GlueHead(TaskHead):
    """The challenge's (Super)GLUE head: LayerNorm, Linear, GELU, LayerNorm, dropout, Linear."""

    hidden: eqx.nn.Linear
    output: eqx.nn.Linear

    def __call__(self, features: Float[Array, " width"], key: PRNGKeyArray | None) -> Float[Array, " classes"]:
        hidden = jax.nn.gelu(self.hidden(standardise(features)), approximate=False)
        return self.output(dropout(standardise(hidden), DROPOUT, key))


class LinearHead(TaskHead):
    """Dropout, then one Linear."""

    output: eqx.nn.Linear
    dropout: float = eqx.field(static=True)

    def __call__(self, features: Float[Array, " width"], key: PRNGKeyArray | None) -> Float[Array, " classes"]:
        return self.output(dropout(features, self.dropout, key))


class Classifier(eqx.Module):
    """A language model without its vocabulary head, under a task's head.

    It labels spans. A span's features are the mean over its tokens: the last token for a text, its pieces for a word.
    """

    backbone: LanguageModel
    head: TaskHead
    roles: ClassVar = {"head": "head"}

    def with_embedding(self, table: Float[Array, "rows width"]) -> "Classifier":
        """The same classifier on another vocabulary."""
        old = embedding_of(self.backbone)
        return jax.tree.map(lambda leaf: table if leaf is old else leaf, self)

    def __call__(
        self,
        tokens: Integer[Array, "rows time"],
        reset: Bool[Array, "rows time"],
        span: Integer[Array, "rows time"],
        spans: int,
        *,
        mode: Mode = Serial(),
        key: PRNGKeyArray | None = None,
    ) -> tuple[Float[Array, "spans classes"], Info]:
        """Each span's logits.

        Args:
            tokens: Texts laid end to end in rows.
            reset: True at each text's first token.
            span: The number of the span that each token belongs to, or -1.
            spans: How many spans there are.
            mode: How to run the spiking regions.
            key: Switches on dropout, for training.
        """
        row_keys = span_keys = None
        if key is not None:
            # A row's last span picks its key, so that it draws alike whichever rows are read with it.
            for_rows, span_keys = jax.random.split(key, (2, spans))
            row_keys = for_rows[span.max(1)]

        def read(tokens: Array, reset: Array, key: Array | None) -> tuple[Array, Info]:
            return self.backbone(self.backbone.rest(), tokens, None, reset, mode=mode, key=key)[1:]

        features, info = jax.vmap(read)(tokens, reset, row_keys)
        sums = jax.ops.segment_sum(features.reshape(span.size, -1), span.ravel(), spans)
        sizes = jax.ops.segment_sum(jnp.ones((span.size, 1), sums.dtype), span.ravel(), spans)
        return jax.vmap(self.head)(sums / jnp.maximum(sizes, 1), span_keys), info


def build_classifier(model: LanguageModel, kind: HeadKind, classes: int, key: PRNGKeyArray) -> Classifier:
    """`model` under a new head.

    Args:
        model: The pretrained model. Its vocabulary head is left out, unless it is the embedding or the model reads it.
        kind: `"glue"` is the challenge's head, `"linear"` GPT-2's bias-free sequence classifier, and `"tagger"` the
            challenge's part-of-speech head.
        classes: The number of labels.
        key: Seeds the head.
    """
    width = model.head.width
    hidden_key, output_key = jax.random.split(key)
    output = eqx.nn.Linear(width, classes, use_bias=kind != "linear", key=output_key)
    if kind == "glue":
        head = GlueHead(eqx.nn.Linear(width, width, key=hidden_key), output)
    else:
        head = LinearHead(output, DROPOUT if kind == "tagger" else 0.0)
    return Classifier(_without_head(model), head)


def _without_head(model: LanguageModel) -> LanguageModel:
    unused = jax.tree.map(lambda leaf: leaf if leaf is embedding_of(model) else None, model.head)
    headless = eqx.tree_at(lambda model: model.head, model, unused)
    try:
        return headless if _arrays_read(headless) == _arrays_read(model) else model
    except (AttributeError, TypeError):  # it reads its own head, if only for the width
        return model


def _arrays_read(model: LanguageModel) -> int:
    """A head may take an absent array for an option that is off, and then raises no error."""
    return len(jax.make_jaxpr(lambda: model(model.rest(), jnp.zeros(1, int))[1])().consts)
