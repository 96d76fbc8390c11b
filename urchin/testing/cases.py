"""Random regions and sequences, as a Hypothesis strategy."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import note
from hypothesis import strategies as st
from jaxtyping import Array, PyTree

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
Shapes = Sequence[Shape] | st.SearchStrategy[Shape]


def shapes_up_to(most: Shape = Shape(24, 40, 6)) -> st.SearchStrategy[Shape]:
    """Any sizes and delay up to those of `most`, with masks or without."""
    return st.builds(Shape, *(st.integers(1, size) for size in most[:3]), st.booleans())


# A token's (valid, reset). Plain tokens come first, as what a failure shrinks to, and most often.
_TOKENS = [(True, False)] * 12 + [(False, False)] * 3 + [(True, True), (False, True)]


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
    def shape(self) -> Shape:
        """Its sizes."""
        return Shape(self.state.spikes.shape[-1], len(self.drive), self.region.delay, self.valid is not None)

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
        inputs_per_neuron: How many currents each neuron reads, if it does not say so itself.
        scale: The size of a typical current. The neurons should spike at it, but not always.
    """

    neuron: Callable[[np.random.Generator, int], Neuron]
    synapse: Callable[[np.random.Generator, Synapse], Synapse] = _static_synapse
    inputs_per_neuron: int = 1
    scale: float = 1.0

    def cases(self, shapes: Shapes = SHAPES) -> st.SearchStrategy[Case]:
        """Cases in float64. Draw them inside `jax.enable_x64`."""
        return _cases(self, shapes if isinstance(shapes, st.SearchStrategy) else st.sampled_from(shapes))


@st.composite
def _cases(draw: Callable, subject: Subject, shapes: st.SearchStrategy[Shape]) -> Case:
    shape, seed, midway = draw(shapes), draw(st.integers(0, 2**32 - 1)), draw(st.booleans())
    coupling, density, inhibitory = (draw(st.sampled_from(x)) for x in ([3, 2, 8], [1, 0.8, 0.5], [0.3, 0, 0.5, 0.8]))
    note(f"{shape}, {seed=}, {midway=}, {coupling=}, {density=}, {inhibitory=}")
    # Hypothesis often varies one choice and keeps the seed. Mixing them in makes each such case a new one.
    rng = np.random.default_rng([seed, *(int(10 * x) for x in (coupling, density, inhibitory))])
    n, neuron = shape.neurons, subject.neuron(rng, shape.neurons)
    inputs = n * max(neuron.inputs_per_neuron, subject.inputs_per_neuron)
    strength = subject.scale * coupling * rng.normal(size=(n, inputs))
    synapse = Synapse(*jax.device_put((strength, rng.random(n) >= inhibitory, rng.random((n, inputs)) < density)))
    region = cast(Region(neuron, subject.synapse(rng, synapse), shape.delay), np.float64)
    earlier, drive = subject.scale * rng.normal(0.5, 2, (2, shape.time, inputs))
    case = Case(region, cast(region.rest(), np.float64), jax.device_put(earlier))
    if shape.masks:
        valid, reset = np.array([draw(st.sampled_from(_TOKENS)) for _ in range(shape.time)]).T
        note(f"valid={valid.astype(int)}, reset={reset.astype(int)}")
        case = case.but(valid=valid, reset=reset)
    return case.but(drive=drive, state=case.run(Serial())[0] if midway else case.state)


def cast(tree: PyTree, dtype: type) -> PyTree:
    """`tree` with every floating-point array in `dtype`, and every complex one at that precision."""

    def own(x: np.ndarray) -> Array:
        return jnp.asarray(x.astype(np.result_type(dtype, np.complex64) if np.iscomplexobj(x) else dtype))

    return jax.tree.map(lambda x: own(np.asarray(x)) if eqx.is_inexact_array(x) else x, tree)
