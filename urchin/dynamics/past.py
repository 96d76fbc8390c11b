"""All that a neuron or a synapse may know of earlier tokens."""

from collections.abc import Callable, Collection

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

Variables = dict[str, Array]
"""State variables by name."""


class Past:
    """The solvers that a mode hands to a neuron or a synapse.

    For each variable named by `rest()`, `past.name(decay, drive)` returns x_t = decay_t * x_{t-1} + drive_t. It is
    called exactly once. Previous values are never handed out, because equations that read them cannot be scanned
    in parallel. The one exception is `past.spikes`, a neuron's own spikes one token ago, which a hard reset needs.
    """

    def __init__(
        self,
        names: Collection[str],
        solve: Callable[[str, Array, Array], Array],
        own_spikes: Callable[[], Array],
    ) -> None:
        if taken := sorted(name for name in names if hasattr(Past, name)):
            raise ValueError(f"A state variable cannot be called {taken[0]!r}: rename it in rest().")
        self._names, self._solve, self._own_spikes = names, solve, own_spikes
        self._solved: Variables = {}

    @property
    def spikes(self) -> Array:
        """The region's own spikes at the previous valid token, whatever the synaptic delay."""
        return self._own_spikes()

    def __getattr__(self, name: str) -> Callable[[ArrayLike, ArrayLike], Array]:
        if name.startswith("_") or name not in self._names:
            raise AttributeError(f"{name!r} is not a state variable: add it to rest().")

        def solver(decay: ArrayLike, drive: ArrayLike) -> Array:
            if name in self._solved:
                raise ValueError(f"past.{name} was called twice: each variable has one recurrence.")
            self._solved[name] = self._solve(name, jnp.asarray(decay), jnp.asarray(drive))
            return self._solved[name]

        return solver

    def solved(self) -> Variables:
        """Every variable's solution, once the equations have run."""
        if missing := sorted(set(self._names) - set(self._solved)):
            raise ValueError(f"rest() names {missing[0]!r}, but past.{missing[0]}(decay, drive) was never called.")
        return self._solved
