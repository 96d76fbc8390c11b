"""The training cross-entropy, exact or sampled, with its gradient computed in the same pass over the logits.

Both are  ln(1 + sum over rivals k != y of exp(logit_k - logit_y))  for a target y. The exact loss takes the whole
vocabulary as rivals. The sampled softmax takes negative samples from it, each weighted by 1 / P(it is drawn).
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Integer

from urchin.errors import UrchinError
from urchin.losses.exact import token_losses
from urchin.losses.sampling import Rivals
from urchin.models import DenseHead, Head

LOGITS_AT_ONCE = 2**21
LARGEST_LEAD = 60.0
"""A rival's lead over the target is capped here, short of overflow. That spares a pass to find the largest logit."""


def cross_entropy(
    head: Head,
    features: Float[Array, "tokens width"],
    targets: Integer[Array, " tokens"],
    weight: Float[Array, " tokens"],
    rivals: Rivals | None = None,
    products: DTypeLike = jnp.float32,
) -> Float[Array, ""]:
    """The weighted sum of the tokens' losses, for training. Use `token_losses` for a figure to report.

    Args:
        head: Any head. One that is not dense has its own exact loss, and refuses `rivals`.
        features: What the head reads.
        targets: The next token at each row.
        weight: What each row counts for. It gets no gradient.
        rivals: Draws from a `RivalSampler`, among which `deal` shares out the rows, or None for the exact loss.
        products: The type of the matrix products' inputs. Sums stay in float32.
    """
    if type(head) is not DenseHead:  # a subclass may have logits of its own
        if rivals is not None:
            raise UrchinError(f"The sampled loss needs the dense head, not {type(head).__name__}. Use the exact loss.")
        return token_losses(head, features, targets) @ lax.stop_gradient(weight)
    own, dtype = head.logit_of(features, targets), jnp.dtype(products)
    bias = jnp.zeros(head.vocab_size, features.dtype) if head.bias is None else head.bias
    if rivals is None:
        return _contrast(dtype, features, own, head.weight, bias, (jnp.arange(head.vocab_size), targets, weight))
    features, own, targets, weight = (deal(x, len(rivals.tokens)) for x in (features, own, targets, weight))
    # Rows a power of two apart share a cache set, which slows their gradient's transpose fivefold. Filler parts them.
    filler = (0, 0), (0, 0 if rivals.tokens.shape[1] % 256 else 16)
    rivals = Rivals(jnp.pad(rivals.tokens, filler), jnp.pad(rivals.log_weight, filler, constant_values=-jnp.inf))
    field = head.weight[rivals.tokens], bias[rivals.tokens] + rivals.log_weight
    return lax.map(
        lambda part: _contrast(dtype, *part), (features, own, *field, (rivals.tokens, targets, weight))
    ).sum()


def deal(rows: Array, parts: int) -> Array:
    """Equal parts, filled up with zeros. They interleave, so each has an equal share of every device's rows."""
    padded = jnp.pad(rows, [(0, -len(rows) % parts)] + [(0, 0)] * (rows.ndim - 1))
    return padded.reshape(-1, parts, *rows.shape[1:]).swapaxes(0, 1)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _contrast(products: DTypeLike, *inputs: Array | tuple[Array, Array, Array]) -> Array:
    return _value_and_gradients(products, *inputs)[0]  # pyright: ignore[reportArgumentType]


def _value_and_gradients(
    products: DTypeLike, features: Array, own: Array, rows: Array, bias: Array, fixed: tuple[Array, Array, Array]
) -> tuple[Array, tuple[Array, Array, Array, Array]]:
    rivals, targets, weight = fixed
    count, width = features.shape
    chunks = -(-count // max(256, LOGITS_AT_ONCE // len(rows)))
    dot = partial(jnp.dot, preferred_element_type=features.dtype)
    # Transposes stay outside the loop. XLA would fold them into its products, which halves their speed on a CPU.
    rounded = rows.astype(products)
    columns = rounded.T

    def chunk(total: Array, inputs: tuple[Array, ...]) -> tuple[Array, tuple[Array, Array, Array]]:
        features, transposed, own, targets, weight = inputs
        lead = dot(features, columns) + bias - own[:, None]
        odds = _rounded(jnp.where(rivals == targets[:, None], 0, jnp.exp(jnp.minimum(lead, LARGEST_LEAD))), products)
        against = odds.sum(1, dtype=own.dtype)
        scale = weight / (1 + against)
        total += dot((transposed * scale).astype(products), odds)
        return total, (weight * jnp.log1p(against), dot(odds, rounded) * scale[:, None], -against * scale)

    split = partial(deal, parts=chunks)
    with_ones = jnp.pad(features, ((0, 0), (0, 1)), constant_values=1)  # the product then yields the bias gradient too
    inputs = (split(features).astype(products), split(with_ones).mT, *map(split, (own, targets, weight)))
    to_head, (losses, *to_tokens) = lax.scan(chunk, jnp.zeros((width + 1, len(rows)), features.dtype), inputs)
    to_features, to_own = (lax.collapse(part.swapaxes(0, 1), 0, 2)[:count] for part in to_tokens)
    return losses.sum(), (to_features, to_own, to_head[:-1].T, to_head[-1])


def _rounded(x: Array, dtype: DTypeLike) -> Array:
    """`astype`, by the bits. After an exponential, XLA's own takes a CPU twice as long as that does."""
    if (x.dtype, dtype, jax.default_backend()) != (jnp.float32, jnp.bfloat16, "cpu"):
        return x.astype(dtype)
    return ((x.view(jnp.uint32) + 0x8000) >> 16).astype(jnp.uint16).view(dtype)


def _scale_gradients(_: DTypeLike, gradients: tuple[Array, ...], cotangent: Array) -> tuple[Array | None, ...]:
    return *(gradient * cotangent for gradient in gradients), None


_contrast.defvjp(_value_and_gradients, _scale_gradients)
