"""Recurrences over one sequence, with its padding and its document starts.

`valid` is false at padding, which is skipped wherever it stands. `reset` is true where a document starts: the state
returns to rest before that token, padding or not. Either may be None. Outputs under padding are meaningless.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int, PyTree

from urchin.errors import UrchinError
from urchin.kernels.loops import scan_tokens

Mask = Bool[Array, " time"] | None
Step = Callable[[PyTree, PyTree], tuple[PyTree, PyTree]]
"""(state, token) to (state, output)."""


def where(flag: Array | None, chosen: PyTree, other: PyTree) -> PyTree:
    """`jnp.where` between two trees, with one flag in all or one for each row. No flag chooses `chosen`."""
    if flag is None:
        return chosen
    return jax.tree.map(lambda a, b: jnp.where(flag[(..., *[None] * (jnp.ndim(a) - flag.ndim))], a, b), chosen, other)


def masked_step(
    step: Step, state: PyTree, rest: PyTree, token: PyTree, valid: Array | None, reset: Array | None
) -> tuple[PyTree, PyTree]:
    """One token. This defines what the masks mean."""
    if reset is not None:
        state = where(reset, rest, state)
    after, output = step(state, token)
    return where(valid, after, state), output


def masked_scan(
    step: Step, state: PyTree, rest: PyTree, tokens: PyTree, valid: Mask = None, reset: Mask = None
) -> tuple[PyTree, PyTree]:
    """`lax.scan` that skips padding and starts each document from `rest`."""
    return scan_tokens(lambda now, token: masked_step(step, now, rest, *token), state, (tokens, valid, reset))


def scan_chunks(
    run: Callable[[PyTree, PyTree, Mask, Mask], tuple[PyTree, PyTree]],
    size: int,
    state: PyTree,
    tokens: PyTree,
    valid: Mask = None,
    reset: Mask = None,
) -> tuple[PyTree, PyTree]:
    """Carry `state` through `run(state, tokens, valid, reset)`, `size` tokens at a time, and join the outputs' rows."""
    time = len(jax.tree.leaves(tokens)[0])
    if time <= size:
        return run(state, tokens, valid, reset)
    if valid is None and time % size:
        valid = jnp.ones(time, bool)

    def split(x: Array) -> Array:
        return jnp.pad(x, [(0, -time % size)] + [(0, 0)] * (x.ndim - 1)).reshape(-1, size, *x.shape[1:])

    state, outputs = lax.scan(lambda now, chunk: run(now, *chunk), state, jax.tree.map(split, (tokens, valid, reset)))
    return state, jax.tree.map(lambda x: lax.collapse(x, 0, 2)[:time], outputs)


def positions(time: int, valid: Mask, reset: Mask) -> tuple[Int[Array, " places"], Int[Array, " places"]]:
    """For each token and the one after the last: the number of valid tokens before it, and before its document.

    The second is far below zero while the document is the one that an earlier call began.
    """
    position = jnp.arange(time + 1) if valid is None else jnp.cumulative_sum(valid, dtype=int, include_initial=True)
    starts = jnp.zeros(time + 1, bool) if reset is None else jnp.append(reset, False)
    return position, lax.cummax(jnp.where(starts, position, -(2**30)))


def kept_lag(ago: int, held: int) -> int:
    """`ago`, if a history of `held` values reaches so far back. JAX would give the nearest row without a word."""
    if not 1 <= ago <= held:
        raise UrchinError(f"The values of {ago} tokens ago are not kept: the longest delay here is {held}.")
    return ago


def shift(history: Array, values: Array, valid: Mask, reset: Mask, ago: int = 1) -> tuple[Array, Array]:
    """The history to carry on, and for each token the value `ago` valid tokens earlier in its document, or zero.

    `history` holds the last valid values of earlier calls, oldest first.
    """
    held, time, ago = len(history), len(values), kept_lag(ago, len(history))
    position, start = positions(time, valid, reset)
    rows = jnp.concatenate([history, values])
    if valid is None:
        kept, found = rows[time:], rows[held - ago : held - ago + time]
    else:
        unpadded = jnp.concatenate([jnp.arange(held), held + jnp.flatnonzero(valid, size=time)])
        kept, found = rows[unpadded[position[-1] + jnp.arange(held)]], rows[unpadded[position[:-1] + held - ago]]
    if reset is None:
        return kept, found
    kept = where(position[-1] + jnp.arange(-held, 0) >= start[-1], kept, 0)
    return kept, where(position[:-1] - ago >= start[:-1], found, 0)


class _Stretch(NamedTuple):
    """Several tokens as one: the valid ones since the last reset joined, and whether there is any of either."""

    token: PyTree
    valid: Array
    reset: Array


def associative_scan(
    step: Step, join: Callable, state: PyTree, rest: PyTree, tokens: PyTree, valid: Mask = None, reset: Mask = None
) -> tuple[PyTree, PyTree]:
    """`masked_scan` for all tokens at once. `join(a, b)` is one token that moves the state as `a` and then `b` do."""

    def then(early: _Stretch, late: _Stretch) -> _Stretch:
        counts = early.valid & jnp.logical_not(late.reset)
        joined = where(late.valid, join(early.token, late.token), early.token)
        return _Stretch(where(counts, joined, late.token), counts | late.valid, early.reset | late.reset)

    every = jnp.ones(len(jax.tree.leaves(tokens)[0]), bool)
    each = _Stretch(tokens, every if valid is None else valid, ~every if reset is None else reset)
    so_far = lax.associative_scan(jax.vmap(then), each)
    after = jax.vmap(lambda stretch: masked_step(step, state, rest, *stretch)[0])(so_far)
    before = jax.tree.map(lambda first, later: jnp.concatenate([first[None], later[:-1]]), state, after)
    outputs = jax.vmap(lambda now, token: masked_step(step, now, rest, *token)[1])(before, each)
    return jax.tree.map(lambda x: x[-1], after), outputs
