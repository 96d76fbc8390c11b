"""Blocks, and the loop that runs them in order between an embedding and a head."""

import abc
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
from jaxtyping import Array, Float, Integer, PRNGKeyArray, PyTree

from urchin.dynamics import Activity, Mode, Region, Serial
from urchin.dynamics.scans import Mask
from urchin.kernels.standardise import standardise
from urchin.models.contract import Info, LanguageModel, embedding_of, regions_in
from urchin.models.sublayers import dropout

BlockResult = tuple[PyTree, Float[Array, "time outputs"], tuple[Activity, ...]]
"""The next state, the output, and what each of the block's regions did."""


class Context(NamedTuple):
    """What a block is told beside its input: the model's arguments, and what the regions before it did.

    `embed` is the model's own, for a block that reads other tokens than `tokens`.
    """

    valid: Mask = None
    reset: Mask = None
    mode: Mode = Serial()
    key: PRNGKeyArray | None = None
    activity: tuple[Activity, ...] = ()
    tokens: Any = None
    embed: Any = None


class Block(eqx.Module):
    """One causal layer. `urchin.dynamics.scans` makes a recurrence honour the context's `valid` and `reset`."""

    residual: ClassVar[bool] = True
    """Whether the output is added to the input. Otherwise it replaces it."""

    @property
    def regions(self) -> tuple[Region, ...]:
        """Its spiking regions, in the order of their activity: by default, that of its fields."""
        return regions_in(self)

    def rest(self) -> PyTree:
        """The state at a document's start."""
        return None

    @abc.abstractmethod
    def __call__(self, state: PyTree, x: Float[Array, "time inputs"], context: Context) -> BlockResult:
        """The next state, the output, and a tuple with the `Activity` of each of its regions."""


class Stack(LanguageModel):
    """features = leave(chain(enter(embedding[tokens]))). Dropout acts on what enters, and on each block's output."""

    dropout: float = eqx.field(static=True, default=0.0, kw_only=True)

    @property
    @abc.abstractmethod
    def chain(self) -> tuple[Block, ...]:
        """The blocks, in order."""

    def embed(self, tokens: Integer[Array, "*time"]) -> Float[Array, "*time width"]:
        """What the first block reads for these tokens."""
        return self.enter(self.head.embed(tokens) if self.embedding is None else embedding_of(self)[tokens])

    def enter(self, rows: Float[Array, "*time width"]) -> Float[Array, "*time width"]:
        """The first block's input."""
        return standardise(rows)

    @abc.abstractmethod
    def leave(self, x: Float[Array, "time width"]) -> Float[Array, "time features"]:
        """The features, from the last block's result."""

    @property
    def regions(self) -> tuple[Region, ...]:
        return tuple(region for block in self.chain for region in block.regions)

    def rest(self) -> tuple[PyTree, ...]:
        return tuple(block.rest() for block in self.chain)

    def __call__(
        self,
        state: tuple[PyTree, ...],
        tokens: Integer[Array, " time"],
        valid: Mask = None,
        reset: Mask = None,
        *,
        mode: Mode = Serial(),
        key: PRNGKeyArray | None = None,
    ) -> tuple[tuple[PyTree, ...], Float[Array, "time features"], Info]:
        def key_for(use: int) -> PRNGKeyArray | None:
            return None if key is None else jax.random.fold_in(key, use)

        x, states, activity = dropout(self.embed(tokens), self.dropout, key_for(0)), (), ()
        for place, (block, before) in enumerate(zip(self.chain, state, strict=True), 1):
            context = Context(valid, reset, mode, key_for(len(state) + place), activity, tokens, self.embed)
            after, output, did = block(before, x, context)
            output = dropout(output, self.dropout, key_for(place))
            x = x + output if block.residual else output
            states, activity = (*states, after), (*activity, *did)
        return states, self.leave(x), Info(activity)
