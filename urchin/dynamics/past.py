"""All that a neuron or a synapse may know of earlier tokens."""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

Variables = dict[str, Array]
"""State variables by name. Each is real or complex, of any shape."""


@dataclasses.dataclass(frozen=True)
class Solver:
    """A mode's two answers about a variable: its recurrence's solution, and its value one token ago."""

    solve: Callable[[str, ArrayLike, Array], Array]
    previous: Callable[[str], Array]

    def __call__(self, name: str, decay: ArrayLike, drive: Array) -> Array:
        return self.solve(name, decay, drive)

    @classmethod
    def one_token(cls, before: Variables) -> "Solver":
        """The answers for the token that follows the state `before`."""

        def solve(name: str, decay: ArrayLike, drive: Array) -> Array:
            return (before[name] * decay + drive).astype(before[name].dtype)

        return cls(solve, before.__getitem__)


class Past:
    """What a mode hands to a neuron or a synapse, so that one set of equations serves one token or a whole timeline.

    For each variable named by `rest()`, `past.name(decay, drive)` returns x_t = decay_t * x_{t-1} + drive_t. It is
    called exactly once. Any other update is `past.name(0, f(past.previous("name"), ...))`.
    """

    def __init__(self, rest: Variables, solve: Solver, own_spikes: Callable[[], Array]) -> None:
        if taken := sorted(name for name in rest if hasattr(Past, name)):
            raise ValueError(f"A state variable cannot be called {taken[0]!r}: rename it in rest().")
        self._rest, self._solve, self._own_spikes = rest, solve, own_spikes
        self._solved: Variables = {}

    @property
    def spikes(self) -> Array:
        """The region's own spikes at the previous valid token, whatever the synaptic delay."""
        return self._own_spikes()

    def previous(self, name: str) -> Array:
        """A variable at the previous valid token. The parallel mode may then need a sweep for each token."""
        self._require(name)
        return self._solve.previous(name)

    def __getattr__(self, name: str) -> Callable[[ArrayLike, ArrayLike], Array]:
        self._require(name)

        def solver(decay: ArrayLike, drive: ArrayLike) -> Array:
            if name in self._solved:
                raise ValueError(f"past.{name} was called twice: each variable has one recurrence.")
            if (jnp.iscomplexobj(decay) or jnp.iscomplexobj(drive)) and not jnp.iscomplexobj(self._rest[name]):
                raise ValueError(f"past.{name} was given complex values: make {name!r} complex in rest().")
            self._solved[name] = self._solve(name, decay, jnp.asarray(drive))
            return self._solved[name]

        return solver

    def solved(self) -> Variables:
        """Every variable's solution, once the equations have run."""
        if missing := sorted(set(self._rest) - set(self._solved)):
            raise ValueError(f"rest() names {missing[0]!r}, but past.{missing[0]}(decay, drive) was never called.")
        return self._solved

    def _require(self, name: str) -> None:
        if name.startswith("_") or name not in self._rest:
            raise AttributeError(f"{name!r} is not a state variable: add it to rest().")
