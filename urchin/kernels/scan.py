"""`lax.scan` as one Pallas kernel. Under `jax.vmap`, each sequence gets a program that keeps its state on chip."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

from urchin.errors import UrchinError

WARPS = 4
"""Quicker than two or eight for 128 neurons on an H100."""

Body = Callable[[PyTree, PyTree, PyTree], tuple[PyTree, PyTree]]
"""(constants, carry, input) to (carry, output), for one sequence. It must not close over arrays."""


def launch_options(interpret: bool, warps: int) -> dict[str, Any]:
    """The arguments of `pallas_call` that emulate a kernel, or compile it with Triton."""
    if interpret:
        return {"interpret": True}
    try:
        triton = importlib.import_module("jax.experimental.pallas.triton")
    except ImportError as error:
        raise UrchinError(
            f"The fused mode needs Pallas's Triton back end, which JAX {jax.__version__} lacks. "
            "Use the serial mode, or install 'jax<0.12'."
        ) from error
    return {"compiler_params": triton.CompilerParams(num_warps=warps, num_stages=2)}


def kernel_scan(
    body: Body, constants: PyTree, carry: PyTree, inputs: PyTree, *, reverse: bool = False, interpret: bool = False
) -> tuple[PyTree, PyTree]:
    """Scan `body` over the first axis of `inputs`. It has no derivative of its own."""
    from jax.experimental import pallas as pl  # slow to import, and most runs never need it

    arrays, static = eqx.partition(constants, eqx.is_array)
    time = len(jax.tree.leaves(inputs)[0])

    def place(index: Array | int) -> Array | int:
        return time - 1 - index if reverse else index

    def kernel(given_refs: PyTree, input_refs: PyTree, last_refs: PyTree, output_refs: PyTree) -> None:
        loaded, first = jax.tree.map(lambda ref: ref[...], given_refs)

        def read(index: Array | int) -> PyTree:
            return jax.tree.map(lambda ref: ref[place(index)], input_refs)

        def advance(index: Array, loop: PyTree) -> PyTree:
            ahead = read(jnp.minimum(index + 1, time - 1))  # it arrives from memory while this step computes
            carry, outputs = body(eqx.combine(loaded, static), *loop)
            jax.tree.map(lambda ref, x: ref.set(x, place(index)), output_refs, outputs)
            return carry, ahead

        jax.tree.map(lambda ref, x: ref.set(x), last_refs, lax.fori_loop(0, time, advance, (first, read(0)))[0])

    shapes = jax.eval_shape(partial(lax.scan, partial(body, constants)), carry, inputs)
    return pl.pallas_call(kernel, shapes, **launch_options(interpret, WARPS))((arrays, carry), inputs)
