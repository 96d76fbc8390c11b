"""`lax.scan` over tokens, tuned to the device."""

from collections.abc import Callable

import jax
from jax import lax
from jaxtyping import PyTree


def scan_tokens(
    step: Callable[[PyTree, PyTree], tuple[PyTree, PyTree]],
    state: PyTree,
    tokens: PyTree,
    reverse: bool = False,
    unroll: int = 8,
) -> tuple[PyTree, PyTree]:
    """An accelerator waits for its host at each turn of a loop, so there a turn takes `unroll` tokens."""
    return lax.scan(step, state, tokens, reverse=reverse, unroll=1 if jax.default_backend() == "cpu" else unroll)
