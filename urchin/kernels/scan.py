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
from urchin.kernels.tiles import Index, Tiled, Tiling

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
    body: Body, constants: PyTree, carry: PyTree, inputs: PyTree, n: int, reverse: bool = False, interpret: bool = False
) -> tuple[PyTree, PyTree]:
    """Scan `body`, a step of `n` neurons, over the first axis of `inputs`. It has no derivative of its own."""
    from jax.experimental import pallas as pl  # slow to import, and most runs never need it

    tiling, (arrays, static) = Tiling(n), eqx.partition(constants, eqx.is_array)
    time, token = len(jax.tree.leaves(inputs)[0]), jax.tree.map(lambda x: x[0], inputs)
    program = jax.make_jaxpr(lambda arrays, *rest: body(eqx.combine(arrays, static), *rest))(arrays, carry, token)

    def place(index: Array | int) -> Array | int:
        return time - 1 - index if reverse else index

    def cut(tree: PyTree, leading: int = 0) -> list[dict[Index, Array]]:
        return [tiling.cut(x, leading) for x in jax.tree.leaves(tree)]

    def held(refs: dict[Index, Any]) -> Tiled:
        """Vectors and a matrix of one tile stay in registers. A larger matrix is read from the cache at each step."""
        if len(refs) > 1 and len(next(iter(refs))) > 1:
            return lambda index: refs[index][...]
        return {index: ref[...] for index, ref in refs.items()}.__getitem__

    def kernel(given_refs: PyTree, input_refs: PyTree, last_refs: PyTree, output_refs: PyTree) -> None:
        loaded, first = list(map(held, given_refs[0])), jax.tree.map(lambda ref: ref[...], given_refs[1])

        def read(index: Array | int) -> PyTree:
            return jax.tree.map(lambda ref: ref[place(index)], input_refs)

        def advance(index: Array, loop: PyTree) -> PyTree:
            ahead = read(jnp.minimum(index + 1, time - 1))  # it arrives from memory while this step computes
            results = tiling.run(program, loaded + [tiles.__getitem__ for tiles in loop[0] + loop[1]])
            tiles = [
                {i: result(i) for i in refs} for result, refs in zip(results, last_refs + output_refs, strict=True)
            ]
            jax.tree.map(lambda ref, x: ref.set(x, place(index)), output_refs, tiles[len(first) :])
            return tiles[: len(first)], ahead

        jax.tree.map(lambda ref, x: ref.set(x), last_refs, lax.fori_loop(0, time, advance, (first, read(0)))[0])

    shapes = jax.eval_shape(partial(lax.scan, partial(body, constants)), carry, inputs)
    tiled = jax.eval_shape(lambda last, outputs: (cut(last), cut(outputs, 1)), *shapes)
    found = pl.pallas_call(kernel, tiled, **launch_options(interpret, WARPS))((cut(arrays), cut(carry)), cut(inputs, 1))

    def join(leading: int) -> PyTree:
        likes, structure = jax.tree.flatten(shapes[leading])
        return jax.tree.unflatten(structure, map(partial(tiling.join, leading=leading), found[leading], likes))

    return join(0), join(1)
