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

from urchin.data.plain_text import UNSPACED_SCRIPT
from urchin.data.tokenizer import Tokenizer
from urchin.dynamics import Mode, Serial
from urchin.evaluation.spacing import as_read
from urchin.inference.sequences import read_tokens
from urchin.losses.exact import token_losses
from urchin.models import Head, LanguageModel


class Surprisals(NamedTuple):
    """One item's regions, in nats. A token that spans two regions counts toward the later one."""

    plain: Float[np.ndarray, " regions"]
    """The sum over the region's tokens."""
    corrected: Float[np.ndarray, " regions"]
    tokens: Int[np.ndarray, " regions"]
    entropy: Float[np.ndarray, " regions"] | None = None
    """Of the next token, just before the region. None unless it was asked for."""


class _Boundaries(eqx.Module):
    """Reads -ln of the probability of the target, and of each kind of token, and then perhaps the entropy."""

    kinds: Bool[Array, "vocab kinds"]
    entropy: bool

    def __call__(
        self, head: Head, features: Float[Array, "tokens width"], targets: Integer[Array, " tokens"]
    ) -> Float[Array, "tokens values"]:
        probabilities = jax.nn.softmax(head(features))
        mass = jnp.matmul(probabilities, self.kinds, precision="highest")
        entropy = [jax.scipy.special.entr(probabilities).sum(-1)] if self.entropy else []
        return jnp.column_stack([token_losses(head, features, targets), -jnp.log(mass), *entropy])


def region_surprisals(
    model: LanguageModel,
    tokenizer: Tokenizer,
    items: Sequence[Sequence[str]],
    mode: Mode = Serial(),
    joiner: str = " ",
    *,
    entropy: bool = False,
    verbatim: bool = False,
) -> list[Surprisals]:
    """The surprisal of each region of each item. Every item starts from a fresh state.

    Args:
        model: Any language model.
        tokenizer: The model's own.
        items: For each item, its words or longer regions. An empty region has no tokens and costs nothing.
        mode: How to run the model.
        joiner: What stands between regions. Without a space, as in Chinese, there is nothing to correct.
        entropy: Also give the entropy of the next token before each region.
        verbatim: Score the very characters given, with `joiner` between all regions. By default pasted text is scored
            in its plain form, and punctuation that stands alone joins its word.
    """
    texts = [as_read(regions, joiner, verbatim=verbatim) for regions in items]
    corrected = [joiner.isspace() and (verbatim or has_spaces(parts)) for parts in texts]
    return part_surprisals(model, tokenizer, texts, corrected, mode, entropy)


def has_spaces(parts: Sequence[str]) -> bool:
    """Whether spaces end the words of this text, so that there is a boundary to correct."""
    text = "".join(parts)
    return " " in text or not UNSPACED_SCRIPT.search(text)


def part_surprisals(
    model: LanguageModel,
    tokenizer: Tokenizer,
    texts: Sequence[Sequence[str]],
    corrected: Sequence[bool],
    mode: Mode,
    entropy: bool,
) -> list[Surprisals]:
    """`region_surprisals` for texts in parts that hold their own spaces, each with or without the correction."""
    opens_word = np.array([piece[:1].isspace() for piece in tokenizer.pieces()])
    opens_word = np.pad(opens_word, (0, model.head.vocab_size - len(opens_word)))
    unspaced = ~opens_word | (np.arange(len(opens_word)) == tokenizer.separator)
    readout = _Boundaries(jnp.asarray(np.column_stack([opens_word, unspaced])), entropy)
    encoded = tokenizer.encode_with_ends(["".join(parts) for parts in texts])
    sequences = [[tokenizer.separator, *ids, tokenizer.separator] for ids, _ in encoded]
    readings = read_tokens(model, sequences, None, readout, mode=mode)
    results = []
    for parts, corrects, ids, (_, ends), values in zip(texts, corrected, sequences, encoded, readings, strict=True):
        edges = np.searchsorted(ends, np.cumsum([0, *map(len, parts)]), side="right")  # the tokens before each part
        plain = np.diff(np.append(0, values[:, 0].cumsum())[edges])
        boundary = np.where(opens_word[ids[1:]], values[:, 1], 0) if corrects else np.zeros(len(values))
        if corrects and not opens_word[ids[1]]:
            boundary[0] = values[0, 2]
        entropies = values[edges[:-1], 3] if entropy else None
        results.append(Surprisals(plain, plain + np.diff(boundary[edges]), np.diff(edges), entropies))
    return results
