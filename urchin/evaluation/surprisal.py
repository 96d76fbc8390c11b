"""The surprisal of words and regions, with the word-boundary correction.

A tokenizer that puts the space before a word leaves the word open: the tokens of " cat" also begin " catalogue". With
B(text) the probability that the next token starts with white space or ends the line,

    p(word | context) = p(its tokens | context) B(context + word) / B(context)

(Oh and Schuler 2024; Pimentel and Meister 2024). Where no space precedes a line's first word, B(context) gives way to
the probability of all the other ways to begin a line.
"""

from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Integer

from urchin.data.tokenizer import Tokenizer
from urchin.dynamics import Mode, Serial
from urchin.inference.sequences import read_tokens
from urchin.losses.exact import token_losses
from urchin.models import Head, LanguageModel


class Surprisals(NamedTuple):
    """One item's regions, in nats. A token that spans two regions counts toward the later one."""

    plain: Float[np.ndarray, " regions"]
    """The sum over the region's tokens."""
    corrected: Float[np.ndarray, " regions"]
    tokens: Int[np.ndarray, " regions"]


class _Boundaries(eqx.Module):
    """Reads -ln of the probability of the target, and of each kind of token."""

    kinds: Bool[Array, "vocab kinds"]

    def __call__(
        self, head: Head, features: Float[Array, "tokens width"], targets: Integer[Array, " tokens"]
    ) -> Float[Array, "tokens values"]:
        mass = jnp.matmul(jax.nn.softmax(head(features)), self.kinds, precision="highest")
        return jnp.column_stack([token_losses(head, features, targets), -jnp.log(mass)])


def region_surprisals(
    model: LanguageModel, tokenizer: Tokenizer, items: Sequence[Sequence[str]], mode: Mode = Serial(), joiner: str = " "
) -> list[Surprisals]:
    """The surprisal of each region of each item. Every item starts from a fresh state.

    Args:
        model: Any language model.
        tokenizer: The model's own.
        items: For each item, its words or longer regions. An empty region has no tokens and costs nothing.
        mode: How to run the model.
        joiner: What stands between regions. Without a space, as in Chinese, there is nothing to correct.
    """
    opens_word = np.array([piece[:1].isspace() for piece in tokenizer.pieces()])
    opens_word = np.pad(opens_word, (0, model.head.vocab_size - len(opens_word)))
    unspaced = ~opens_word | (np.arange(len(opens_word)) == tokenizer.separator)
    readout = _Boundaries(jnp.asarray(np.column_stack([opens_word, unspaced])))
    encoded = tokenizer.encode_with_ends([joiner.join(filter(None, regions)) for regions in items])
    sequences = [[tokenizer.separator, *ids, tokenizer.separator] for ids, _ in encoded]
    readings = read_tokens(model, sequences, None, readout, mode=mode)
    results = []
    for regions, ids, (_, ends), values in zip(items, sequences, encoded, readings, strict=True):
        region_ends = np.cumsum([len(joiner) + len(region) if region else 0 for region in regions]) - len(joiner)
        edges = np.searchsorted(ends, [0, *region_ends], side="right")  # the tokens before each region, then all
        plain = np.diff(np.append(0, values[:, 0].cumsum())[edges])
        boundary = np.where(opens_word[ids[1:]], values[:, 1], 0) if joiner.isspace() else np.zeros(len(values))
        if joiner.isspace() and not opens_word[ids[1]]:
            boundary[0] = values[0, 2]
        results.append(Surprisals(plain, plain + np.diff(boundary[edges]), np.diff(edges)))
    return results
