"""Matrix products whose gradients are quick on a CPU too."""

from functools import partial, reduce
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float, PyTree

Precision = Literal["float32", "bfloat16"]


def einsum(subscripts: str, left: Array, right: Array, precision: Precision = "float32") -> Array:
    """`jnp.einsum`. With bfloat16 the factors round, and sums stay in float32."""
    if precision == "float32":
        return jnp.einsum(subscripts, left, right, precision="highest")
    # A processor's bfloat16 instructions are used only for two such factors and a float32 result.
    factors = left.astype(jnp.bfloat16), right.astype(jnp.bfloat16)
    return jnp.einsum(subscripts, *factors, preferred_element_type=jnp.float32).astype(jnp.result_type(left, right))


def project(
    x: Float[Array, "*rows inputs"], weight: Float[Array, "inputs outputs"], precision: Precision = "float32"
) -> Float[Array, "*rows outputs"]:
    """x @ weight. JAX's own gradient leaves the cotangent unrounded and transposes it, which takes twice as long."""
    return _project(x, weight, precision)


def _multiply(x: Array, weight: Array, precision: Precision) -> Array:
    return einsum("...i,io->...o", x, weight, precision)


_project = jax.custom_jvp(_multiply, nondiff_argnums=(2,))


@partial(_project.defjvp, symbolic_zeros=True)
def _project_jvp(precision: Precision, primals: PyTree, tangents: PyTree) -> tuple[Array, Array]:
    pairs = (tangents[0], primals[1]), (primals[0], tangents[1])
    moving = [pair for pair, tangent in zip(pairs, tangents, strict=True) if isinstance(tangent, jax.Array)]
    return _project(*primals, precision), reduce(jnp.add, (tangent_matmul(*pair, precision) for pair in moving))


def tangent_matmul(x: Array, weight: Array, precision: Precision = "float32") -> Array:
    """`project` where one factor is a tangent. Only a primitive's transpose can sum over the rows of a `vmap`."""
    return _primitive.bind(x, weight, precision=precision)


def _transpose(cotangent: Any, x: Any, weight: Any, *, precision: Precision) -> tuple[Array | None, Array | None]:
    cotangent = ad.instantiate_zeros(cotangent)
    if ad.is_undefined_primal(x):
        return einsum("...o,io->...i", cotangent, weight, precision).astype(x.aval.dtype), None
    if x.shape[-1] > cotangent.shape[-1]:  # one of them must be turned, and the narrower is quicker
        return None, _sum_outer(cotangent, x, precision).T.astype(weight.aval.dtype)
    return None, _sum_outer(x, cotangent, precision).astype(weight.aval.dtype)


def _sum_outer(left: Array, right: Array, precision: Precision) -> Array:
    # Turned sequence by sequence, it stays in the cache, and XLA cannot fold the transpose into a slower product.
    left = lax.optimization_barrier(left.astype(jnp.bfloat16)) if precision == "bfloat16" else left
    turned = jnp.moveaxis(lax.optimization_barrier(jnp.atleast_2d(left).mT), -2, 0)
    # Nor may it fold in a transpose of the result: a CPU has no bfloat16 kernel for that layout.
    return lax.optimization_barrier(einsum("i...,...o->io", turned, jnp.atleast_2d(right), precision))


def _batch(factors: PyTree, axes: PyTree, *, precision: Precision) -> tuple[Array, int]:
    if axes[1] is None:
        axis = min(axes[0], factors[0].ndim - 2)  # a scan leaves the batch behind time, and moving it would copy
        return tangent_matmul(jnp.moveaxis(factors[0], axes[0], axis), factors[1], precision), axis
    return jax.vmap(partial(_multiply, precision=precision), axes)(*factors), 0


_primitive = Primitive("urchin_linear_product")
_primitive.def_impl(_multiply)
_primitive.def_abstract_eval(
    lambda x, weight, precision: x.update(
        shape=(*x.shape[:-1], weight.shape[1]), dtype=jnp.result_type(x.dtype, weight.dtype)
    )
)
mlir.register_lowering(_primitive, mlir.lower_fun(_multiply, multiple_results=False))
ad.defjvp(
    _primitive,
    lambda change, x, weight, precision: tangent_matmul(change, weight, precision),
    lambda change, x, weight, precision: tangent_matmul(x, change, precision),
)
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
