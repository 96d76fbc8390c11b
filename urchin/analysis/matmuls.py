"""Run any JAX function and count its work: each matmul and convolution from the operands that it really gets."""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PyTree

from urchin.errors import UrchinError
from urchin.inference.programs import LOOK_UPS, LOOPS_AND_BRANCHES, Equation, read, trace
from urchin.kernels.routed import ROUTED

_MOVES = {
    *LOOK_UPS,
    *("broadcast_in_dim", "concatenate", "convert_element_type", "copy", "dynamic_update_slice", "pad", "reshape"),
    *("rev", "scatter", "slice", "split", "squeeze", "stack", "transpose", "unstack"),
}
"""Primitives that do no arithmetic."""


class Matmul(eqx.Module):
    """The work of one matrix multiplication."""

    dense: int = eqx.field(static=True)
    """Multiplications, zeros included."""
    effective: Int[Array, "*calls"]
    """Those in which neither factor is zero."""
    binary: Bool[Array, "*calls"]
    """Whether the activations were all 0, 1 or -1, so that additions are enough."""
    weights: int = eqx.field(static=True)
    """The size of the matrix, unless it is itself an activation or a state."""
    active: Float[Array, "*calls"]
    """The share of the activations that are not zero, and so of the matrix's rows that must be read."""


class Work(eqx.Module):
    """All that a function does with its arguments."""

    matmuls: list[Matmul]
    elementwise: int = eqx.field(static=True)
    """Every other operation on real numbers, from a comparison to an exponential, as one for each value."""
    looked_up: int = eqx.field(static=True)
    """Weights read from tables."""


def count_work(function: Callable[..., PyTree], *arguments: PyTree) -> tuple[PyTree, Work]:
    """`function(*arguments)`, and the work that depends on the arguments and leads to the result. It can be jitted."""
    program = trace(function, *arguments)
    known = dict(zip(jax.tree.leaves(program.arguments), jax.tree.leaves(arguments), strict=True))
    varying, matmuls, elementwise, looked_up = set(known), [], 0, 0
    for equation in program.equations:
        name, operands = equation.name, read(known, equation.inputs)
        known.update(zip(equation.outputs, equation(*operands), strict=True))
        if not any(varies := [value in varying for value in equation.inputs]):
            continue
        varying.update(equation.outputs)
        if name in LOOPS_AND_BRANCHES and any(counted in str(equation.options) for counted in _COUNTERS):
            raise UrchinError(f"A matmul inside {name} cannot be counted: write it with lax.scan or jnp.where.")
        sizes = [math.prod(x.shape) for x in equation.inputs + equation.outputs if jnp.issubdtype(x.dtype, jnp.inexact)]
        if name in _COUNTERS:
            matmuls.append(_count(equation, operands, varies))
        elif name in LOOK_UPS and sizes and not varies[0]:
            looked_up += sizes[-1]
        elif name not in _MOVES and sizes:
            elementwise += sizes[1] if name.startswith("scatter") else max(sizes)
    return jax.tree.map(lambda value: read(known, [value])[0], program.result), Work(matmuls, elementwise, looked_up)


def _count(equation: Equation, operands: list[Any], varies: list[bool]) -> Matmul:
    dense, effective = _COUNTERS[equation.name](operands, equation.options)
    activations = [array for array, flag in zip(operands[:2], varies, strict=False) if flag] or operands[:1]
    # Spikes that reach plastic synapses are added too, though both factors vary.
    binary = jnp.stack([jnp.all((array == 0) | (array == 1) | (array == -1)) for array in activations]).any()
    parts = 2 ** sum(map(jnp.iscomplexobj, operands))  # real multiplications in one of these
    weights = dense if equation.name == ROUTED else operands[varies[0]].size
    return Matmul(
        parts * dense, parts * effective, binary, weights * (len(activations) == 1), jnp.mean(activations[0] != 0)
    )


def _count_routed(operands: list[Any], options: dict[str, Any]) -> tuple[int, Array]:
    x, weights, which = operands
    synapses = jnp.sum(weights != 0, outputs := 2 - options["turned"], jnp.int32)[which]
    return x.size * weights.shape[outputs], jnp.where(x != 0, synapses, 0).sum()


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


_COUNTERS = {"dot_general": _count_dot, "conv_general_dilated": _count_convolution, ROUTED: _count_routed}
"""For each primitive that multiplies: all its multiplications, and those in which neither factor is zero."""
