"""Sizes, models and inputs that need neither data nor Grain, and the work that is timed on them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from benchmarks.timing import Call
from urchin.dynamics import Mode, Parallel, Region, RegionConfig
from urchin.models import Urchin, UrchinConfig


class Size(NamedTuple):
    """The model's and the batch's dimensions."""

    neurons: int
    vocab: int
    batch: int
    length: int

    def __str__(self) -> str:
        return f"N = {self.neurons:,}, V = {self.vocab:,}, batch {self.batch} x {self.length:,}"

    @property
    def tokens(self) -> int:
        """The tokens in a batch."""
        return self.batch * self.length

    def counts(self) -> Int[np.ndarray, " vocab"]:
        """Token counts that follow Zipf's law, as those of text do."""
        return 10**6 // np.arange(1, self.vocab + 1)

    def text(self, seed: int = 0) -> tuple[Int[np.ndarray, "batch time"], Int[np.ndarray, "batch time"]]:
        """A batch of tokens and targets, drawn independently by `counts`."""
        counts = self.counts()
        ids = np.random.default_rng(seed).choice(self.vocab, (self.batch, self.length + 1), p=counts / counts.sum())
        return ids[:, :-1].astype(np.int32), ids[:, 1:].astype(np.int32)

    def drive(self) -> Float[np.ndarray, "batch time n"]:
        """A batch of currents with the scale of a normalised embedding."""
        return np.random.default_rng(0).standard_normal((self.batch, self.length, self.neurons), np.float32)

    def region(self) -> Region:
        """A new region of LIF neurons."""
        return jax.jit(RegionConfig(neurons=self.neurons).build)(jax.random.key(0))

    def model(self, counts: np.ndarray | None = None) -> Urchin:
        """A new URCHIN, as published, that predicts the unigram frequencies."""
        counts = 1 + (self.counts() if counts is None else counts)
        config = UrchinConfig(vocab_size=self.vocab, region=RegionConfig(neurons=self.neurons))
        return jax.jit(config.build)(jax.random.key(0), np.log(counts / counts.sum()))


def both_passes(output: Callable[[PyTree, Array], Array], parameters: PyTree, drive: np.ndarray) -> Call:
    """Forward and backward through a core: the gradients of its output's mean square, for parameters and drive."""
    gradient = eqx.filter_grad(lambda inputs: jnp.square(output(*inputs)).mean())
    return partial(jax.jit(lambda inputs: gradient(inputs)), (parameters, jnp.asarray(drive)))


def library_core(size: Size, mode: Mode) -> Call:
    """`region_passes` through URCHIN's region."""
    return region_passes(size.region(), mode, size.drive().swapaxes(0, 1))


def region_passes(region: Region, mode: Mode, drive: Float[np.ndarray, "time batch inputs"]) -> Call:
    """`both_passes` through a region in `mode`. The drive is laid out as it is for that mode's rivals."""
    axis = 0 if isinstance(mode, Parallel) else 1  # of the batch

    def voltage(region: Region, drive: Array) -> Array:
        return jax.vmap(lambda row: mode(region, region.rest(), row)[1].voltage, axis, axis)(drive)

    return both_passes(voltage, region, drive.swapaxes(1, axis))
