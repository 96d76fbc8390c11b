"""Lesions and clamps. Each returns a new model, which runs in both modes and goes wherever a model goes."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from urchin.analysis.recording import stated_threshold
from urchin.dynamics import Past
from urchin.dynamics.neurons import Response, WrappedNeuron
from urchin.errors import UrchinError
from urchin.models import LanguageModel
from urchin.runs.text_model import TextModel

Model = TypeVar("Model", bound=LanguageModel | TextModel)
Selection = int | np.integer | Sequence[int] | np.ndarray | Array
"""One index, several, or a Boolean mask."""


class Clamped(WrappedNeuron):
    """A population in which the outputs of the `held` neurons are replaced. Their state variables run on."""

    held: Bool[Array, " n"]
    spikes: Int[Array, " n"] | None
    voltage_bits: Int[Array, " n"] | None
    """Of float32 values. As floats they would count as parameters, and fine-tuning would move them."""

    @property
    def voltage(self) -> Float[Array, " n"] | None:
        """The voltages that are held, if any are."""
        return None if self.voltage_bits is None else self.voltage_bits.view(jnp.float32)

    @property
    def threshold(self) -> Any:
        """For plots. A held neuron has none."""
        return jnp.where(self.held, jnp.nan, stated_threshold(self.inner, len(self.held)))

    def __call__(self, past: Past, current: Float[Array, "*time inputs"]) -> Response:
        spikes, voltage, *outputs = self.inner(past, current)
        return self._hold(self.spikes, spikes), self._hold(self.voltage, voltage), dict(*outputs)

    def _hold(self, value: Array | None, free: Array) -> Array:
        return free if value is None else jnp.where(self.held, value.astype(free.dtype), free)


def clamp(
    model: Model, neurons: Selection, *, firing: int | None = None, voltage: ArrayLike | None = None, region: int = 0
) -> Model:
    """Hold some neurons' outputs. An output that is not named stays free: a held voltage causes no spike.

    Args:
        model: Any model with spiking regions, or a `TextModel`. The new one has no run or config, which would
            describe the old.
        neurons: Their indices, or a Boolean mask.
        firing: True makes them fire at every token, and False at none. -1 is a negative spike at every token. This is
            what other neurons hear.
        voltage: The voltage that the layers after the region read: one value, or one for each chosen neuron.
        region: An index into `model.regions`.
    """
    if isinstance(model, TextModel):
        held = clamp(model.model, neurons, firing=firing, voltage=voltage, region=region)
        return dataclasses.replace(model, model=held, config=None, checkpoints={}, run=None)
    if firing is None and voltage is None:
        raise UrchinError("Nothing to clamp: give firing=, voltage= or both.")
    if firing not in (None, -1, 0, 1):
        raise UrchinError(f"A neuron cannot be held at {firing} spikes a token: give firing=True, False or -1.")
    if not 0 <= region < len(model.regions):
        raise UrchinError(f"There is no region {region}: the model has {len(model.regions)}, counted from 0.")
    chosen = model.regions[region]
    if sum(other.neuron is chosen.neuron for other in model.regions) > 1:
        raise UrchinError(f"Region {region} cannot be clamped alone: this model's layers share one neuron module.")
    if not any(node is chosen for node in jax.tree.leaves(model, is_leaf=lambda node: node is chosen)):
        raise UrchinError(f"Region {region} cannot be clamped: `regions` must give the model's own field, not a copy.")
    size = chosen.rest().spikes.shape[-1]
    indices = _indices(neurons, size)
    wrapper = Clamped(
        chosen.neuron,
        jnp.zeros(size, bool).at[indices].set(True),
        None if firing is None else jnp.full(size, firing, jnp.int8),
        None if voltage is None else jnp.zeros(size, jnp.float32).at[indices].set(voltage).view(jnp.int32),
    )
    return eqx.tree_at(lambda tree: tree.regions[region].neuron, model, wrapper)


def lesion(model: Model, neurons: Selection, *, region: int = 0) -> Model:
    """Remove some neurons: they never fire, and their voltage reads as zero."""
    return clamp(model, neurons, firing=False, voltage=0.0, region=region)


def _indices(neurons: Selection, size: int) -> np.ndarray:
    """JAX would drop an index that is out of range without a word."""
    given = np.atleast_1d(neurons)
    try:
        return np.arange(size)[given if given.size else given.astype(int)]
    except IndexError as error:
        raise UrchinError(f"Choose among the region's {size} neurons, by index or by mask: {error}.") from None
