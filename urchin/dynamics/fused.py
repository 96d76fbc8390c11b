"""The serial mode as one GPU kernel each way. Both trace `serial.step`: no equation is written here."""

from functools import cache
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from urchin.dynamics.modes import Mode, Result, Serial
from urchin.dynamics.past import Variables
from urchin.dynamics.region import Region, RegionState, Settling
from urchin.dynamics.scans import Mask
from urchin.dynamics.serial import step
from urchin.errors import UrchinError
from urchin.kernels.scan import kernel_scan

OLDEST_GPU = 8.0
"""The compute capability that Pallas's Triton back end needs."""
MAX_LATERAL_WEIGHTS = 384 * 384
"""Up to 128 x 128 stay in registers. Beyond that every sequence reads them all from the cache at each token."""


class Fused(Mode):
    """The serial mode as a Pallas kernel that keeps the state on chip.

    Args:
        interpret: Emulate the kernel with ordinary JAX operations, on any device. This is for tests.
    """

    interpret: bool = eqx.field(static=True, default=False)

    def run(self, region: Region, state: RegionState, drive: Array, valid: Mask, reset: Mask) -> Result:
        weights = region.weights
        if region.synapse is not None and region.synapse.max_delay:
            raise UrchinError("The fused mode has no per-synapse delays. Use the serial mode.")
        for name, value in state.variables.items():
            if jnp.iscomplexobj(value) or value.shape != state.spikes.shape[-1:]:
                raise UrchinError(f"The fused mode needs one real {name!r} for each neuron. Use the serial mode.")
        if (n := state.spikes.shape[-1]) < 16:
            raise UrchinError(f"The fused mode needs at least 16 neurons, not {n}. Use the serial mode.")
        if weights is not None and weights.size > MAX_LATERAL_WEIGHTS:
            raise UrchinError(
                f"{weights.size:,} lateral weights are too many to read at each token: the fused mode takes "
                f"{MAX_LATERAL_WEIGHTS:,}. Use the serial mode."
            )
        start = _Unstacked(state.variables, tuple(state.spikes))
        last, trace = _run(((region, weights), start, (drive, valid, reset)), self.interpret)
        return RegionState(last.variables, jnp.stack(last.spikes)), trace.with_settling(Settling())


def fused_applies(region: Region) -> bool:
    """Whether `Fused` can train `region`, which may be only shapes, on this device and with this JAX."""
    device = jax.local_devices()[0]
    if "cuda" not in device.client.platform_version or float(device.compute_capability) < OLDEST_GPU:
        return False
    leaves, structure = jax.tree.flatten(region)
    return _works(structure, *(jax.ShapeDtypeStruct(x.shape, x.dtype) if hasattr(x, "dtype") else x for x in leaves))


@cache
def _works(structure: Any, *leaves: Any) -> bool:
    region = jax.tree.unflatten(structure, leaves)
    try:  # only lowering shows whether Triton has every operation of a neuron
        _trial(region, Fused())[0].lower(lowering_platforms=("cuda",))
        return _agrees_with_serial(region, Fused())
    except (NotImplementedError, ValueError, jax.errors.JaxRuntimeError):
        return False


def _agrees_with_serial(region: Region, mode: Mode) -> bool:
    """Whether `mode` gives the serial voltages and gradients on this very device, so that a default can rely on it."""
    trials = _trial(region, mode), _trial(region, Serial())
    found, expected = (jax.tree.leaves(traced.lower().compile()(given)) for traced, given in trials)
    return all(
        np.abs(np.subtract(a, b)).max() <= 1e-3 * np.abs(b).max() + 1e-6 for a, b in zip(found, expected, strict=True)
    )


def _trial(region: Region, mode: Mode) -> tuple[jax.stages.Traced, PyTree]:
    """A program for the voltages and gradients of a few tokens, and random weights and currents to give it."""
    random, (shapes, rest) = np.random.default_rng(0), eqx.partition(region, lambda leaf: hasattr(leaf, "dtype"))
    arrays = jax.tree.map(lambda x: (random.random(x.shape) / max(x.shape[1:], default=1)).astype(x.dtype), shapes)
    inputs = jax.eval_shape(lambda arrays: eqx.combine(arrays, rest).rest(), arrays).spikes.shape[-1]
    given = arrays, random.normal(size=(4, inputs * region.neuron.inputs_per_neuron)).astype(np.float32)

    def total(given: PyTree) -> tuple[Array, Array]:
        own, every = eqx.combine(given[0], rest), jnp.ones(4, bool)
        voltage = mode(own, own.rest(), given[1], every, ~every)[1].voltage
        return voltage.sum(), voltage

    return jax.jit(lambda given: eqx.filter_grad(total, has_aux=True)(given)).trace(given), given


class _Unstacked(RegionState):
    """A state whose delay line is a tuple, because Triton can neither slice nor join arrays."""

    spikes: tuple[Array, ...]  # pyright: ignore[reportIncompatibleVariableOverride]

    def cleared(self, rest: Variables) -> RegionState:
        return _Unstacked(rest, jax.tree.map(jnp.zeros_like, self.spikes))

    def advanced(self, variables: Variables, spikes: Float[Array, " n"]) -> RegionState:
        return _Unstacked(variables, (*self.spikes[1:], spikes.astype(self.spikes[0].dtype)))


def _neurons(arguments: PyTree) -> int:
    return len(arguments[1].spikes[0])


def _step(parameters: PyTree, state: RegionState, inputs: PyTree) -> tuple[RegionState, PyTree]:
    region, weights = parameters
    return step(region, weights, state, *inputs)


def _step_on_chip(parameters: PyTree, state: RegionState, inputs: PyTree) -> tuple[RegionState, PyTree]:
    """Triton's matrix product takes no fewer than 16 rows. For one, a sum over weights in registers is quicker."""
    region, weights = parameters
    return step(region, lambda released: (released[:, None] * weights).sum(0), state, *inputs)


@eqx.filter_custom_vjp
def _run(arguments: PyTree, interpret: bool) -> PyTree:
    return kernel_scan(_step_on_chip, *arguments, n=_neurons(arguments), interpret=interpret)


@_run.def_fwd
def _run_forward(_: PyTree, arguments: PyTree, interpret: bool) -> tuple[PyTree, PyTree]:
    def remember(parameters: PyTree, state: RegionState, inputs: PyTree) -> tuple[RegionState, PyTree]:
        after, trace = _step_on_chip(parameters, state, inputs)
        return after, (state, trace)

    last, (states, trace) = kernel_scan(remember, *arguments, n=_neurons(arguments), interpret=interpret)
    return (last, trace), (states, last, trace)


@_run.def_bwd
def _run_backward(saved: PyTree, cotangents: PyTree, _: PyTree, arguments: PyTree, interpret: bool) -> PyTree:
    """Only the state's cotangent must pass from token to token, so the kernel carries nothing else.

    Given that, the tokens are independent, and the gradients of parameters and drive are a few large products.
    """
    states, *outputs = saved
    parameters, _, inputs = arguments
    d_last, d_trace = eqx.combine(cotangents, jax.tree.map(jnp.zeros_like, tuple(outputs)))

    def retreat(parameters: PyTree, d_after: RegionState, token: PyTree) -> tuple[RegionState, RegionState]:
        state, inputs, d_trace = token
        pull_back = jax.vjp(lambda state: _step_on_chip(parameters, state, inputs), state)[1]
        return pull_back((d_after, d_trace))[0], d_after

    tokens = states, inputs, d_trace
    d_start, d_afters = kernel_scan(retreat, parameters, d_last, tokens, _neurons(arguments), True, interpret)

    def every_step(parameters: PyTree, inputs: PyTree) -> PyTree:
        return jax.vmap(lambda state, inputs: _step(parameters, state, inputs))(states, inputs)

    d_parameters, d_inputs = eqx.filter_vjp(every_step, parameters, inputs)[1]((d_afters, d_trace))
    return d_parameters, d_start, d_inputs
