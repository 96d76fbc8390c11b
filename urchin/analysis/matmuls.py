"""Run any JAX function and count each matmul and convolution in it, from the operands that it really gets."""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core
from jaxtyping import Array, Bool, Int, PyTree

from urchin.errors import UrchinError

_LOOPS_AND_BRANCHES = {"scan", "while", "cond"}

Value = tuple[Any, bool]
"""An array, and whether it depends on the function's arguments. One that does not is a weight."""


class Matmul(eqx.Module):
    """The work of one matrix multiplication."""

    dense: int = eqx.field(static=True)
    """Multiplications, zeros included."""
    effective: Int[Array, "*calls"]
    """Those in which neither factor is zero."""
    binary: Bool[Array, "*calls"]
    """Whether the activations were all 0, 1 or -1, so that additions are enough."""


def count_matmuls(function: Callable[..., PyTree], *arguments: PyTree) -> tuple[PyTree, list[Matmul]]:
    """`function(*arguments)`, and a record of each matmul that depends on the arguments. It can be jitted."""
    with jax.disable_jit():  # unrolls every `lax.scan`
        program, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    matmuls: list[Matmul] = []
    outputs = _evaluate(program, [(leaf, True) for leaf in jax.tree.leaves(arguments)], matmuls)
    return jax.tree.unflatten(jax.tree.structure(shapes), [array for array, _ in outputs]), matmuls


def _evaluate(program: Any, inputs: list[Value], matmuls: list[Matmul]) -> list[Value]:
    jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", ())
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*((c, False) for c in constants), *inputs], strict=True))

    def read(variable: Any) -> Value:
        return (variable.val, False) if isinstance(variable, core.Literal) else values[variable]

    for equation in jaxpr.eqns:
        operands, name = [read(variable) for variable in equation.invars], equation.primitive.name
        varies = any(flag for _, flag in operands)
        called = equation.params.get("call_jaxpr", equation.params.get("jaxpr"))
        if called is not None and name not in _LOOPS_AND_BRANCHES:
            results = _evaluate(called, operands, matmuls)
        else:
            if name in _LOOPS_AND_BRANCHES and any(counted in str(equation) for counted in _COUNTERS):
                raise UrchinError(f"A matmul inside {name} cannot be counted: write it with lax.scan or jnp.where.")
            if name in _COUNTERS and varies:
                matmuls.append(_count(operands, equation))
            result = equation.primitive.bind(*(array for array, _ in operands), **equation.params)
            results = [(array, varies) for array in (result if equation.primitive.multiple_results else [result])]
        values.update(zip(equation.outvars, results, strict=True))
    return [read(variable) for variable in jaxpr.outvars]


def _count(operands: list[Value], equation: Any) -> Matmul:
    dense, effective = _COUNTERS[equation.primitive.name]([array for array, _ in operands], equation.params)
    activations = [array for array, varies in operands if varies]
    binary = jnp.stack([jnp.all((array == 0) | (array == 1) | (array == -1)) for array in activations]).all()
    parts = 2 ** sum(jnp.iscomplexobj(array) for array, _ in operands)  # real multiplications in one of these
    return Matmul(parts * dense, parts * effective, binary)


def _count_dot(factors: list[Any], options: dict[str, Any]) -> tuple[int, Array]:
    dense, nonzero, dimensions = 1, [], options["dimension_numbers"]
    for array, contracted, batch in zip(factors, *dimensions, strict=True):
        own = tuple(axis for axis in range(array.ndim) if axis not in (*contracted, *batch))
        nonzero.append(jnp.sum(array != 0, axis=own, keepdims=True, dtype=jnp.int32))
        dense *= math.prod(array.shape[axis] for axis in own)
    return dense * nonzero[0].size, lax.dot_general(nonzero[0], nonzero[1], dimensions).sum()


def _count_convolution(factors: list[Any], options: dict[str, Any]) -> tuple[int, Array]:
    nonzero = (jnp.asarray(array != 0, jnp.float32) for array in factors)
    terms = lax.conv_general_dilated_p.bind(*nonzero, **options | {"preferred_element_type": None})
    channels = factors[1].shape[options["dimension_numbers"].rhs_spec[0]]
    return terms.size * factors[1].size // channels, terms.round().astype(jnp.int32).sum()


_COUNTERS = {"dot_general": _count_dot, "conv_general_dilated": _count_convolution}
"""For each primitive that multiplies: all its multiplications, and those in which neither factor is zero."""
