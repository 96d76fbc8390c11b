"""x_t = decay_t * x_{t-1} + drive_t for every t at once.

A step is the pair (decay, drive). Two steps in a row are one such step, so `lax.associative_scan` can compose them.
"""

import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Inexact

from urchin.kernels.loops import scan_tokens

LONGEST_BLOCK = 16

Affine = tuple[Array, Array]


def affine_scan(
    decay: Inexact[Array, "#time n"], drive: Inexact[Array, "time n"], start: Inexact[Array, " n"]
) -> Inexact[Array, "time n"]:
    """Solve the recurrence from x_{-1} = start."""
    decay = jnp.broadcast_to(decay, drive.shape)
    drive = jnp.where(jnp.arange(len(drive))[:, None] == 0, decay[0] * start + drive, drive)
    # As a linear system, its gradient is the same scan backwards, and needs none of the scan's inner values.
    return lax.custom_linear_solve(
        lambda x: x - decay * _later(x),
        drive,
        solve=lambda _, drive: _scan(decay, drive),
        transpose_solve=lambda _, drive: _scan(_earlier(decay), drive, backwards=True),
    )


def _then(early: Affine, late: Affine) -> Affine:
    return early[0] * late[0], late[0] * early[1] + late[1]


def _scan(decay: Array, drive: Array, backwards: bool = False) -> Array:
    """From zero. Each short block of tokens is composed into one step first, which saves passes over memory."""
    time, n = drive.shape
    block = min(LONGEST_BLOCK, math.isqrt(time))
    padding = (0, -time % block), (0, 0)
    steps = jax.tree.map(lambda x: jnp.pad(x, padding).reshape(-1, block, n).swapaxes(0, 1), (decay, drive))
    identity = jnp.ones_like(steps[0][0]), jnp.zeros_like(steps[1][0])
    blocks, _ = scan_tokens(lambda so_far, step: (_then(so_far, step), None), identity, steps, backwards, block)
    ends = lax.associative_scan(_then, blocks, reverse=backwards)[1]
    starts = _earlier(ends) if backwards else _later(ends)
    _, values = scan_tokens(lambda x, step: (after := step[0] * x + step[1], after), starts, steps, backwards, block)
    return values.swapaxes(0, 1).reshape(-1, n)[:time]


def _later(rows: Array) -> Array:
    return jnp.pad(rows[:-1], ((1, 0), (0, 0)))


def _earlier(rows: Array) -> Array:
    return jnp.pad(rows[1:], ((0, 1), (0, 0)))
