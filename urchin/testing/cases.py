"""Random regions and sequences, as a Hypothesis strategy."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import strategies as st
from jaxtyping import PyTree

from urchin.dynamics import Mode, Neuron, Region, Serial, Synapse
from urchin.dynamics.modes import Result
from urchin.dynamics.parallel import Timeline

_QUICK_EMITTER = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
_OPTIONS: dict[str, Any] = {"compiler_options": {"xla_backend_optimization_level": 0} | _QUICK_EMITTER}
compiled = eqx.filter_jit(**_OPTIONS)
"""`jit` for cases so small that optimising their code would take longer than running it."""


class Shape(NamedTuple):
    """The part of a case that needs a compilation of its own. Without `masks`, `valid` and `reset` are None."""

    neurons: int
    time: int
    delay: int
    masks: bool = True


SHAPES = (Shape(6, 11, 2), Shape(4, 8, 1), Shape(5, 7, 3, masks=False))


class Case(Timeline):
    """A region, the state that it starts from, and one sequence."""

    @compiled
    def run(self, mode: Mode) -> Result:
        """What `mode` makes of this case."""
        return mode(self.region, self.state, self.drive, self.valid, self.reset)

    def but(self, **changes: PyTree) -> "Case":
        """A copy with some fields replaced. They may be NumPy arrays."""
        return dataclasses.replace(self, **jax.device_put(changes))

    @property
    def masks(self) -> tuple[np.ndarray, np.ndarray]:
        """`valid` and `reset`, spelt out where they are None."""
        every = np.ones(len(self.drive), bool)
        return (
            every if self.valid is None else np.asarray(self.valid),
            ~every if self.reset is None else np.asarray(self.reset),
        )


def _static_synapse(rng: np.random.Generator, synapse: Synapse) -> Synapse:
    return synapse


@dataclasses.dataclass(frozen=True)
class Subject:
    """The equations under test.

    Args:
        neuron: Builds so many neurons. Draw their parameters from the NumPy generator to test more of them.
        synapse: Turns a random static synapse into the one under test.
        scale: The size of a typical current. The neurons should spike at it, but not always.
    """

    neuron: Callable[[np.random.Generator, int], Neuron]
    synapse: Callable[[np.random.Generator, Synapse], Synapse] = _static_synapse
    scale: float = 1.0

    def cases(self, shapes: Sequence[Shape] = SHAPES) -> st.SearchStrategy[Case]:
        """Cases in float64. Draw them inside `jax.enable_x64`."""
        return st.builds(
            self._case,
            shape=st.sampled_from(shapes),
            seed=st.integers(0, 2**32 - 1),
            coupling=st.sampled_from([3.0, 2.0, 8.0]),
            density=st.sampled_from([1.0, 0.8, 0.5]),
            inhibitory=st.sampled_from([0.3, 0.0, 0.5, 0.8]),
            padding=st.sampled_from([0.0, 0.15, 0.4]),
            resets=st.sampled_from([0.0, 0.1, 0.2]),
            midway=st.booleans(),
        )

    def _case(
        self,
        shape: Shape,
        seed: int,
        coupling: float,
        density: float,
        inhibitory: float,
        padding: float,
        resets: float,
        midway: bool,
    ) -> Case:
        # Hypothesis often varies one choice and keeps the seed. Mixing them in makes every case a new one.
        rng = np.random.default_rng([seed, *(int(10 * x) for x in (coupling, density, inhibitory, padding, resets))])
        n, neuron = shape.neurons, self.neuron(rng, shape.neurons)
        inputs = n * neuron.inputs_per_neuron
        strength = self.scale * coupling * rng.normal(size=(n, inputs))
        synapse = Synapse(*jax.device_put((strength, rng.random(n) >= inhibitory, rng.random((n, inputs)) < density)))
        region = cast(Region(neuron, self.synapse(rng, synapse), shape.delay), np.float64)
        earlier, drive = self.scale * rng.normal(0.5, 2, (2, shape.time, inputs))
        case = Case(region, cast(region.rest(), np.float64), jax.device_put(earlier))
        if shape.masks:
            case = case.but(valid=rng.random(shape.time) >= padding, reset=rng.random(shape.time) < resets)
        return case.but(drive=drive, state=case.run(Serial())[0] if midway else case.state)


def cast(tree: PyTree, dtype: type) -> PyTree:
    """`tree` with every floating-point array in `dtype`."""
    return jax.tree.map(lambda x: jnp.asarray(np.asarray(x, dtype)) if eqx.is_inexact_array(x) else x, tree)
