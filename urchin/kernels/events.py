"""One token's x @ weights as a sum of the rows at which x is not zero, and a way to compile a whole step as one kernel.

All of it is for a CPU, where XLA otherwise spends longer on starting each small operation than on its arithmetic.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, ArrayLike, Float, Int, PyTree, Real

ROWS_A_TURN = 8
"""Rows that are added in one pass over the sum."""
LIBRARY_SIZE = 2048
"""XLA may pad an array this large to 4,096 values, and then hand its reduction to a library outside the kernel."""
WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}
"""Compiler options for one `jit`. XLA leaves half of an AVX-512 register unused without them."""

_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_SET_BITS = np.argsort(1 - _BITS, axis=1, kind="stable").astype(np.int32)
"""For each byte, the places of its ones, and then those of its zeros."""


def add_rows(
    x: Float[Array, " inputs"], weights: Real[Array, "groups inputs outputs"], group: ArrayLike = 0
) -> Float[Array, " outputs"]:
    """x @ weights[group], for any x and any number of zeros in it. Only a row that is read is widened to x's type."""
    events, count = list_events(x)
    rows, first = lax.collapse(weights, 0, 2), jnp.int32(group) * len(x)

    def turn(number: Array, total: Array) -> Array:
        terms = []
        for place in range(ROWS_A_TURN):
            place = number * ROWS_A_TURN + place
            event = _at(events, lax.min(place, count - 1))  # the last turn repeats a row, times zero
            size = lax.select(place < count, _at(x, event), np.zeros((), x.dtype))
            terms.append(size * _at(rows, first + event).astype(x.dtype))
        return total + sum(terms[1:], terms[0])

    turns = lax.div(count + (ROWS_A_TURN - 1), np.int32(ROWS_A_TURN))
    return _repeat(turns, turn, jnp.zeros(rows.shape[1], x.dtype))


def list_events(x: Float[Array, " inputs"]) -> tuple[Int[Array, " padded"], Int[Array, ""]]:
    """The places at which x is not zero, followed by filler, and their number. Eight are listed at once."""
    fired = jnp.pad(x != 0, (0, -len(x) % 8)).astype(jnp.uint8).reshape(-1, 8)

    def note(byte: Array, listed: tuple[Array, Array]) -> tuple[Array, Array]:
        events, count = listed
        # This product gathers the lowest bits of four bytes in its top one.
        low, high = lax.bitcast_convert_type(_at(fired, byte).reshape(2, 4), jnp.int32) * 0x01020408 >> 24
        mask = low | high << 4
        places = 8 * byte + _at(_SET_BITS, mask)
        events = lax.dynamic_update_slice(events, places, (count,), allow_negative_indices=False)
        return events, count + lax.population_count(mask)

    return _repeat(len(fired), note, (jnp.zeros(fired.size, jnp.int32), np.int32(0)))


def fold(x: Real[Array, "*rows n"], combine: Callable, reduce: Callable) -> Real[Array, "*rows"]:
    """`reduce(x, -1)`, by combining its halves. XLA's own takes one entry at a time."""
    x = lax.optimization_barrier(x)  # or what makes x is compiled again for every half
    while x.shape[-1] % 16 == 0 < x.size:
        x = combine(*jnp.split(x, 2, -1))
    return reduce(x, -1)


def running_sum(x: Real[Array, " n"]) -> Real[Array, " n"]:
    """`cumsum` in n additions. XLA's own takes about 16 n."""

    def add(place: Array, so_far: tuple[Array, Array]) -> tuple[Array, Array]:
        total = so_far[1] + _at(x, place)
        return lax.dynamic_update_index_in_dim(so_far[0], total, place, 0, allow_negative_indices=False), total

    return _repeat(len(x), add, (jnp.zeros_like(x), np.zeros((), x.dtype)))[0]


def in_one_kernel(function: Callable[..., PyTree], *operands: PyTree) -> PyTree:
    """`function(*operands)`, compiled whole, loops and all.

    It must not sort, scatter, multiply matrices, call a library or reduce an array of `LIBRARY_SIZE`.
    """

    @jax.jit
    def kernel(*operands: PyTree) -> tuple[PyTree, Array]:
        # The XLA of JAX 0.10 aborts if it simplifies an operand away, so each is read once.
        corners = [x[(0,) * x.ndim] != 0 for x in jax.tree.leaves(operands) if x.size]
        return function(*operands), jnp.stack(corners)

    # XLA marks its own small loops in this way. The barriers keep every operand and result in place.
    result, corners = kernel(*lax.optimization_barrier(operands))
    corners = set_xla_metadata(corners, xla_cpu_small_call="true", inlineable="false")
    return lax.optimization_barrier((result, corners))[0]


def _repeat(count: ArrayLike, body: Callable[[Array, PyTree], PyTree], start: PyTree) -> PyTree:
    return lax.while_loop(lambda x: x[0] < count, lambda x: (x[0] + 1, body(*x)), (jnp.int32(0), start))[1]


_at: Callable[[ArrayLike, Array], Array] = partial(
    lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False
)
