"""Which neurons may connect, which hear the input and which are read."""

import re
from typing import Annotated, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import msgspec
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from numpy.typing import ArrayLike

from urchin.config import Config, Count, Share
from urchin.errors import UrchinError

Names = Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]


class Wiring(Config, frozen=True, kw_only=True):
    """The topology. A synapse exists only where `blocks`, `density` and `matrix` all allow it.

    A population is named by its region's number, its kind, or both: `"0"`, `"E"`, `"1I"`. `"all"` is every neuron.

    Args:
        regions: The relative sizes of the regions. Each has its excitatory neurons first.
        blocks: The connections between populations, such as `("0->0", "0E->1", "1->1")`.
        density: The chance that each synapse exists.
        matrix: Your own mask, from row to column. See `Wiring.from_matrix`.
        inputs: The populations that the input drives.
        outputs: The populations whose voltages the head reads.
    """

    regions: Annotated[tuple[Count, ...], msgspec.Meta(min_length=1)] = (1,)
    blocks: tuple[str, ...] = ("all->all",)
    density: Share = 1.0
    matrix: tuple[tuple[Literal[0, 1], ...], ...] | None = None
    inputs: Names = ("all",)
    outputs: Names = ("all",)

    @classmethod
    def from_matrix(cls, connected: ArrayLike) -> "Wiring":
        """The wiring in which neuron i reaches neuron j where `connected[i, j]` is true."""
        given = np.asarray(connected)
        if given.ndim != 2 or not np.isin(given, (0, 1)).all():
            raise UrchinError("A wiring matrix is square and holds only 0 and 1. For weights, pass `weights != 0`.")
        return cls(matrix=tuple(map(tuple, given.astype(int).tolist())))


class Ports(eqx.Module):
    """Where a model's input enters a region and where its features leave. None stands for every neuron."""

    driven: tuple[bool, ...] | None = eqx.field(static=True, default=None)
    read: tuple[bool, ...] | None = eqx.field(static=True, default=None)

    def feed(self, drive: Float[Array, "time driven"]) -> Float[Array, "time inputs"]:
        """Every neuron's currents, from those of the driven ones."""
        if self.driven is None:
            return drive
        driven = np.tile(self.driven, drive.shape[1] // sum(self.driven))
        return jnp.zeros((len(drive), len(driven)), drive.dtype).at[:, np.flatnonzero(driven)].set(drive)

    def features(self, voltage: Float[Array, "time n"]) -> Float[Array, "time outputs"]:
        """The voltages that are read."""
        return voltage if self.read is None else voltage[:, np.flatnonzero(self.read)]


class Layout:
    """A wiring laid over so many neurons.

    Attributes:
        region: Each neuron's region.
        excitatory: Whether it excites.
        driven: Whether the input reaches it.
        read: Whether the head reads it.
    """

    def __init__(self, wiring: Wiring, neurons: int, inhibitory: float | tuple[float, ...]) -> None:
        shares = inhibitory if isinstance(inhibitory, tuple) else (inhibitory,) * len(wiring.regions)
        if len(shares) != len(wiring.regions) or not all(0 <= share <= 1 for share in shares):
            raise UrchinError(f"inhibitory is {inhibitory}: give a share from 0 to 1, or one for each region.")
        sizes = np.diff(np.cumsum((0, *wiring.regions)) * neurons // sum(wiring.regions))
        if sizes.min() < 1:
            raise UrchinError(f"{neurons} neurons leave a region empty at sizes {wiring.regions}. Use more neurons.")
        if wiring.matrix is not None and {len(wiring.matrix), *map(len, wiring.matrix)} != {neurons}:
            raise UrchinError(f"The wiring matrix must be {neurons} by {neurons}. Change it, or change `neurons`.")
        self.region = np.repeat(np.arange(len(sizes)), sizes)
        self.excitatory = np.concatenate(
            [np.arange(size) < int((1 - share) * size + 1e-9) for size, share in zip(sizes, shares, strict=True)]
        )
        self.driven, self.read = self.population(*wiring.inputs), self.population(*wiring.outputs)
        self._wiring, self._blocks = wiring, [self._ends(block) for block in wiring.blocks]

    def mask(self, key: PRNGKeyArray) -> Bool[Array, "n n"]:
        """Which synapses exist, from row to column."""
        mask = jnp.zeros((len(self.region),) * 2, bool)
        for sending, receiving in self._blocks:
            mask |= np.outer(sending, receiving)
        if self._wiring.density < 1:
            mask &= jax.random.bernoulli(key, self._wiring.density, mask.shape)
        return mask if self._wiring.matrix is None else mask & np.array(self._wiring.matrix, bool)

    def population(self, *names: str) -> Bool[np.ndarray, " n"]:
        """The neurons in any of the named populations."""
        return np.any([self._members(name) for name in names], axis=0)

    @property
    def ports(self) -> Ports:
        """The input and output populations, for a model to hold."""
        return Ports(*(None if chosen.all() else tuple(chosen.tolist()) for chosen in (self.driven, self.read)))

    def _members(self, name: str) -> np.ndarray:
        parts = re.fullmatch(r"ALL|(?=.)([0-9]*)([EI]?)", name.strip().upper())
        if parts is None:
            raise UrchinError(f"{name!r} is not a population. Write a region and a kind, as in 0, E, 1I or all.")
        members = np.ones(len(self.region), bool)
        if parts[1]:
            members &= self.region == int(parts[1])
        if parts[2]:
            members &= self.excitatory == (parts[2] == "E")
        if not members.any():
            raise UrchinError(f"Population {name!r} has no neurons. Regions run from 0 to {self.region[-1]}.")
        return members

    def _ends(self, block: str) -> tuple[np.ndarray, np.ndarray]:
        source, arrow, target = block.partition("->")
        if not arrow:
            raise UrchinError(f"{block!r} is not a block. Join two populations with an arrow, as in 0E->1.")
        return self._members(source), self._members(target)
