"""The exact loss as Pallas kernels, in which logits never leave the chip."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jaxtyping import Array, Float, Integer, PyTree

from urchin.dynamics.kernel_scan import launch_options
from urchin.errors import UrchinError
from urchin.models import DenseHead

TILE_VALUES = 8192
"""The largest tile of features or of head rows. A kernel holds about five at once."""
MAX_WIDTH = TILE_VALUES // 16
"""Triton multiplies no fewer than 16 rows."""


def fused_token_losses(
    head: DenseHead,
    features: Float[Array, "tokens width"],
    targets: Integer[Array, " tokens"],
    *,
    precision: str = "highest",
    interpret: bool = False,
) -> Float[Array, " tokens"]:
    """-ln p(target) for each token, as `urchin.losses.exact.token_losses` gives it, in float32.

    Args:
        head: A dense head, of any vocabulary size.
        features: What the head reads.
        targets: The next token at each row.
        precision: That of the matrix products. `"default"` uses TF32: good for training, not for a reported score.
        interpret: Emulate the kernels with ordinary JAX operations, on any device. This is for tests.
    """
    if head.width > MAX_WIDTH:
        raise UrchinError(f"The fused loss holds {MAX_WIDTH} features on chip, not {head.width}. Use the exact loss.")
    width = max(16, pl.next_power_of_2(head.width))
    tile = _tile_rows(width)

    def padded(matrix: Array) -> Array:
        return jnp.pad(matrix.astype(jnp.float32), ((0, -len(matrix) % tile), (0, width - head.width)))

    # The lowest finite bias shuts a token out. With -inf, a tile of only such tokens would give inf - inf.
    lowest = jnp.finfo(jnp.float32).min
    bias = jnp.zeros(head.vocab_size) if head.bias is None else jnp.maximum(head.bias, lowest)
    bias = jnp.pad(bias.astype(jnp.float32), (0, -head.vocab_size % tile), constant_values=lowest)
    normaliser: Any = _log_normaliser(precision, interpret, padded(features), padded(head.weight), bias)
    losses = normaliser[: len(features)] - head.logit_of(features, targets)
    return losses.astype(jnp.float32)


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _log_normaliser(precision: str, interpret: bool, features: Array, weight: Array, bias: Array) -> Array:
    """logsumexp over the vocabulary, with a running maximum and a running sum for each token."""

    def add(tokens: PyTree, vocabulary: PyTree, so_far: PyTree) -> PyTree:
        logits = _logits(precision, *tokens, *vocabulary)
        peak = jnp.maximum(so_far[0], logits.max(1))
        return peak, so_far[1] * jnp.exp(so_far[0] - peak) + jnp.exp(logits - peak[:, None]).sum(1)

    start = jnp.full_like(features[:, 0], -jnp.inf), jnp.zeros_like(features[:, 0])
    peak, mass = _fold_tiles(add, (features,), (weight, bias), start, interpret)
    return peak + jnp.log(mass)


def _forward(precision: str, interpret: bool, *inputs: Array) -> tuple[Any, PyTree]:
    normaliser = _log_normaliser(precision, interpret, *inputs)
    return normaliser, (*inputs, normaliser)


def _backward(precision: str, interpret: bool, saved: PyTree, cotangent: Array) -> tuple[Array, Array, Array]:
    """One kernel for each side of the product. Each makes the logits again, which spares atomic sums."""
    features, weight, bias, normaliser = saved

    def d_logits(tokens: PyTree, vocabulary: PyTree) -> Array:
        features, normaliser, cotangent = tokens
        return cotangent[:, None] * jnp.exp(_logits(precision, features, *vocabulary) - normaliser[:, None])

    def to_features(tokens: PyTree, vocabulary: PyTree, so_far: PyTree) -> PyTree:
        return (so_far[0] + jnp.dot(d_logits(tokens, vocabulary), vocabulary[0], precision=precision),)

    def to_head(vocabulary: PyTree, tokens: PyTree, so_far: PyTree) -> PyTree:
        slope = d_logits(tokens, vocabulary)
        return so_far[0] + jnp.dot(slope.T, tokens[0], precision=precision), so_far[1] + slope.sum(0)

    tokens, vocabulary = (features, normaliser, cotangent), (weight, bias)
    (d_features,) = _fold_tiles(to_features, tokens, vocabulary, (jnp.zeros_like(features),), interpret)
    return d_features, *_fold_tiles(to_head, vocabulary, tokens, jax.tree.map(jnp.zeros_like, vocabulary), interpret)


_log_normaliser.defvjp(_forward, _backward)


def _logits(precision: str, features: Array, weight: Array, bias: Array) -> Array:
    return jnp.dot(features, weight.T, precision=precision) + bias[None, :]


def _tile_rows(width: int) -> int:
    return min(32, TILE_VALUES // width)  # more rows spill out of the registers


def _fold_tiles(
    add: Callable[[PyTree, PyTree, PyTree], PyTree], held: PyTree, passing: PyTree, start: PyTree, interpret: bool
) -> PyTree:
    """Each program keeps one tile of the rows of `held` and `start`, and adds every tile of `passing` to it."""
    rows = _tile_rows(held[0].shape[1])

    def kernel(held_refs: PyTree, passing_refs: PyTree, start_refs: PyTree, *result_refs: PyTree) -> None:
        kept, total = jax.tree.map(lambda ref: ref[...], (held_refs, start_refs))

        def visit(index: Array, total: PyTree) -> PyTree:
            return add(kept, [ref[pl.ds(index * rows, rows)] for ref in passing_refs], total)

        total = lax.fori_loop(0, len(passing[0]) // rows, visit, total)
        for ref, value in zip(result_refs, total, strict=True):
            ref[...] = value

    def tile(x: Array) -> pl.BlockSpec:
        return pl.BlockSpec((rows, *x.shape[1:]), lambda program: (program,) + (0,) * (x.ndim - 1))

    return pl.pallas_call(
        kernel,
        tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in start),
        grid=(len(held[0]) // rows,),
        in_specs=(tuple(map(tile, held)), tuple(pl.BlockSpec() for _ in passing), tuple(map(tile, start))),
        out_specs=tuple(map(tile, start)),
        **launch_options(interpret, warps=8),
    )(held, passing, start)
