"""`lax.scan` as one Pallas kernel. Under `jax.vmap`, each program carries a tile of sequences on chip."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap
from jax.experimental import pallas as pl
from jaxtyping import Array, PyTree

from urchin.errors import UrchinError

TILE = 16
"""Sequences in one program: the fewest rows that Triton multiplies as a matrix."""

Body = Callable[[PyTree, PyTree, PyTree], tuple[PyTree, PyTree]]
"""(constants, carry, input) to (carry, output), for one sequence. It must not close over arrays."""


def launch_options(interpret: bool) -> dict[str, Any]:
    """The arguments of `pallas_call` that emulate a kernel, or compile it with Triton."""
    if interpret:
        return {"interpret": True}
    try:
        triton = importlib.import_module("jax.experimental.pallas.triton")
    except ImportError as error:
        raise UrchinError(
            f"The fused kernels need Pallas's Triton back end, which JAX {jax.__version__} lacks. "
            "Use the serial mode and the exact loss, or install 'jax<0.12'."
        ) from error
    return {"compiler_params": triton.CompilerParams(num_warps=8, num_stages=2)}


def kernel_scan(
    body: Body, constants: PyTree, carry: PyTree, inputs: PyTree, *, reverse: bool = False, interpret: bool = False
) -> tuple[PyTree, PyTree]:
    """Scan `body` over the first axis of `inputs`. It has no derivative of its own."""
    arrays, static = eqx.partition(constants, eqx.is_array)
    launch = partial(_launch, lambda arrays, *rest: body(eqx.combine(arrays, static), *rest), reverse, interpret)

    @custom_vmap
    def batched(arrays: PyTree, sequences: PyTree) -> PyTree:
        return launch(arrays, sequences)

    @batched.def_vmap
    def join_the_batch(size: int, mapped: list[PyTree], arrays: PyTree, sequences: PyTree) -> tuple[PyTree, PyTree]:
        # Pallas's own rule would give each sequence a program, and a copy of the constants, to itself.
        sequences = jax.tree.map(lambda x, has: x if has else lax.broadcast(x, (size,)), sequences, mapped[1])
        if any(jax.tree.leaves(mapped[0])):  # an ensemble, whose members cannot share a tile
            axes = jax.tree.map(lambda has: 0 if has else None, mapped[0])
            result = jax.vmap(launch, (axes, 0))(arrays, sequences)
        else:
            result = batched(arrays, jax.tree.map(lambda x: lax.collapse(x, 0, 2), sequences))
            result = jax.tree.map(lambda x: x.reshape(size, -1, *x.shape[1:]), result)
        return result, jax.tree.map(lambda _: True, result)

    return jax.tree.map(lambda x: x[0], batched(arrays, jax.tree.map(lambda x: x[None], (carry, inputs))))


def _launch(body: Body, reverse: bool, interpret: bool, constants: PyTree, sequences: PyTree) -> PyTree:
    """Run the kernel on a (carry, inputs) pair with a leading batch axis."""
    batch, time = jax.tree.leaves(sequences[1])[0].shape[:2]
    sequences = jax.tree.map(lambda x: jnp.pad(x, [(0, -batch % TILE)] + [(0, 0)] * (x.ndim - 1)), sequences)
    scan = jax.vmap(lambda carry, inputs: lax.scan(partial(body, constants), carry, inputs))
    shapes = jax.eval_shape(scan, *sequences)

    def kernel(constant_refs: PyTree, sequence_refs: PyTree, last_refs: PyTree, output_refs: PyTree) -> None:
        loaded = jax.tree.map(lambda ref: ref[...], constant_refs)

        def advance(index: Array, carry: PyTree) -> PyTree:
            now = time - 1 - index if reverse else index
            inputs = jax.tree.map(lambda ref: ref[:, now], sequence_refs[1])
            carry, outputs = jax.vmap(partial(body, loaded))(carry, inputs)
            jax.tree.map(lambda ref, x: ref.set(x, (slice(None), now)), output_refs, outputs)
            return carry

        last = lax.fori_loop(0, time, advance, jax.tree.map(lambda ref: ref[...], sequence_refs[0]))
        jax.tree.map(lambda ref, x: ref.set(x), last_refs, last)

    def tile(x: Array | jax.ShapeDtypeStruct) -> pl.BlockSpec:
        return pl.BlockSpec((TILE, *x.shape[1:]), lambda program: (program,) + (0,) * (x.ndim - 1))

    result = pl.pallas_call(
        kernel,
        shapes,
        grid=(pl.cdiv(batch, TILE),),
        in_specs=jax.tree.map(lambda _: pl.BlockSpec(), (constants,)) + jax.tree.map(tile, (sequences,)),
        out_specs=jax.tree.map(tile, shapes),
        **launch_options(interpret),
    )(constants, sequences)
    return jax.tree.map(lambda x: x[:batch], result)
