"""x @ weights[which]: each row has a matrix of its own.

A CPU sorts the rows by their matrix and multiplies a tile at a time, and it is a primitive so that `vmap` sorts a whole
batch. An accelerator would wait for its host at each tile, so it multiplies by every matrix and keeps one product.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float, Integer, PyTree

from urchin.kernels.matmul import Precision, einsum

ROUTED = "urchin_routed_product"
"""The primitive's name in a trace."""


def routed(
    x: Float[Array, "*rows inputs"],
    weights: Float[Array, "groups inputs outputs"] | Float[Array, "groups outputs inputs"],
    which: Integer[Array, "*rows"],
    precision: Precision = "float32",
    turned: bool = False,
) -> Float[Array, "*rows outputs"]:
    """Each row of `x` times the matrix that `which` names, or times its transpose if it is `turned`."""
    dtype = jnp.result_type(x, weights)
    operands = x.astype(dtype), weights.astype(dtype), which.astype(jnp.int32)
    return _product.bind(*operands, precision=precision, turned=turned)


def _tile_for(rows: Any, groups: int) -> int:
    """Up to half of a group's rows, since each group's last tile is half empty."""
    return min(128, 8 << (rows // (32 * groups)).bit_length()) if isinstance(rows, int) else 16


def _over_tiles(visit: Callable, start: Array, which: Array, groups: int) -> tuple[Array, Array]:
    """Fold `visit(so_far, group, first, rows, real)` over the tiles. Returns the result and the rows' sorted order."""
    size, order, counts = _tile_for(which.shape[0], groups), jnp.argsort(which), jnp.bincount(which, length=groups)
    ends, padded = jnp.cumsum(counts), jnp.pad(order, (0, size))

    def group(index: Array, so_far: Array) -> Array:
        def tile(number: Array, so_far: Array) -> Array:
            first = ends[index] - counts[index] + number * size
            rows = lax.dynamic_slice_in_dim(padded, first, size)
            return visit(so_far, index, first, rows, first + jnp.arange(size) < ends[index])

        return lax.fori_loop(0, -(-counts[index] // size), tile, so_far)

    return lax.fori_loop(0, groups, group, start), order


def _take(x: Array, rows: Array) -> Array:
    return x.at[rows].get(mode="promise_in_bounds")


def _multiply(x: Array, weights: Array, which: Array, *, precision: Precision, turned: bool) -> Array:
    if jax.default_backend() != "cpu":
        every = einsum("...i,goi->...go" if turned else "...i,gio->...go", x, weights, precision)
        return jnp.take_along_axis(every, which[..., None, None], -2)[..., 0, :]
    flat, groups, outputs = x.reshape(-1, x.shape[-1]), len(weights), weights.shape[2 - turned]
    count, subscripts = flat.shape[0], "ri,oi->ro" if turned else "ri,io->ro"
    if isinstance(count, int) and count == 1:
        return einsum(subscripts, flat, weights[which.reshape(())], precision).reshape(*x.shape[:-1], outputs)

    def visit(products: Array, group: Array, first: Array, rows: Array, real: Array) -> Array:
        # What a tile writes past its group's end, the next group overwrites.
        tile = einsum(subscripts, _take(flat, rows), weights[group], precision)
        return lax.dynamic_update_slice_in_dim(products, tile, first, 0)

    start = jnp.zeros((count + _tile_for(count, groups), outputs), x.dtype)
    products, order = _over_tiles(visit, start, which.ravel(), groups)
    places = jnp.zeros_like(order).at[order].set(jnp.arange(count, dtype=order.dtype))
    return _take(products, places).reshape(*x.shape[:-1], outputs)


def _sum_outer(x: Array, y: Array, which: Array, groups: int, precision: Precision) -> Array:
    """For each group, the sum of its rows' outer products."""
    x, y = x.reshape(-1, x.shape[-1]), y.reshape(-1, y.shape[-1])
    if jax.default_backend() != "cpu":
        return einsum(
            "rgi,ro->gio", jax.nn.one_hot(which.ravel(), groups, dtype=x.dtype)[..., None] * x[:, None], y, precision
        )

    def visit(sums: Array, group: Array, first: Array, rows: Array, real: Array) -> Array:
        # Turned in two halves, it is really copied. A CPU has no bfloat16 kernel for a transpose that is folded in.
        halves = jnp.where(real[:, None], _take(x, rows), 0).reshape(2, -1, x.shape[1])
        turned = lax.collapse(jnp.moveaxis(lax.optimization_barrier(halves.mT), 1, 0), 1)
        total = sums[group] + einsum("ir,ro->io", turned, _take(y, rows), precision)
        return lax.dynamic_update_index_in_dim(sums, total, group, 0)

    return _over_tiles(visit, jnp.zeros((groups, x.shape[1], y.shape[1]), x.dtype), which.ravel(), groups)[0]


def _transpose(cotangent: Any, x: Any, weights: Any, which: Array, *, precision: Precision, turned: bool) -> PyTree:
    cotangent = ad.instantiate_zeros(cotangent)
    if ad.is_undefined_primal(x):
        return routed(cotangent, weights, which, precision, not turned), None, None
    left, right = (cotangent, x) if turned else (x, cotangent)
    return None, _sum_outer(left, right, which, weights.aval.shape[0], precision), None


def _batch(operands: PyTree, axes: PyTree, **options: Any) -> tuple[Array, int]:
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    x, which = (batching.bdim_at_front(operands[n], axes[n], size) for n in (0, 2))
    if axes[1] is None:
        return routed(x, operands[1], which, **options), 0
    weights = jnp.moveaxis(operands[1], axes[1], 0)
    which = jax.vmap(jnp.add)(which, weights.shape[1] * jnp.arange(size))
    return routed(x, lax.collapse(weights, 0, 2), which, **options), 0


_product = Primitive(ROUTED)
_product.def_impl(partial(jax.jit, static_argnames=("precision", "turned"))(_multiply))
_product.def_abstract_eval(
    lambda x, weights, which, precision, turned: x.update(shape=(*x.shape[:-1], weights.shape[2 - turned]))
)
mlir.register_lowering(_product, mlir.lower_fun(_multiply, multiple_results=False))
ad.defjvp(
    _product,
    lambda change, x, weights, which, **options: routed(change, weights, which, **options),
    lambda change, x, weights, which, **options: routed(x, change, which, **options),
    None,
)
ad.primitive_transposes[_product] = _transpose
batching.primitive_batchers[_product] = _batch
