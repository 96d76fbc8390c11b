"""Rejection sampling that draws from a head's exact distribution without computing every logit in float32.

One token's time is mostly that of reading the head. Each sampler proposes from a cheap upper bound on the
probabilities, and accepts by the true ones. After `ATTEMPTS` failures, the token is drawn from all the logits.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Int16, PyTree

from urchin.inference.events import EventDriven, event_driven
from urchin.kernels.events import in_one_kernel
from urchin.models.factored_head import FactoredHead
from urchin.models.heads import DenseHead, Head, distribution, pick
from urchin.models.quantisation import dequantise

ATTEMPTS = 16
WORDS_A_TURN = 8
Uniforms = Float[Array, "attempts 3"]


class RoundedSampler(eqx.Module):
    """For a dense head. It proposes from the weights rounded to 8 bits, and reads only the proposed row exactly.

    The features are rounded too, and multiplied as 16-bit integers. Cauchy-Schwarz bounds what both roundings change.
    """

    head: DenseHead
    words: Int16[Array, "turns words vocab"]
    """Two weights to a word. The first is read as the whole word, and the second as its low byte moved to the top."""
    scale: Float[Array, " vocab"]
    length: Float[Array, " vocab"]
    error: Float[Array, " vocab"]
    """The length of each row, and of its rounding error."""
    longest: Float[Array, ""]
    """A bound on the length of any row of `words`."""
    temperature: float = eqx.field(static=True)

    def __init__(self, head: DenseHead, temperature: float) -> None:
        self.head, self.temperature = head, temperature
        self.words, self.scale, self.length, self.error, self.longest = _rounded(head)

    def __call__(self, features: Float[Array, " width"], uniforms: Uniforms) -> tuple[Int[Array, ""], Bool[Array, ""]]:
        """A token, and whether it was accepted."""
        norm, width = jnp.linalg.norm, len(features)
        # The finest unit at which neither a feature nor a sum overflows.
        unit = jnp.maximum(abs(features).max(), self.longest * norm(features) / 2**16) / (2**15 - 2 * width) + 1e-30
        whole = jnp.round(features / unit)
        sums = in_one_kernel(_sum_high_halves, self.words, _in_turns(whole).astype(jnp.int16))
        rounded = (sums + jnp.float32(width)) * (2**16 * unit) * self.scale  # each product lost less than 1
        bound = rounded + self.error * unit * norm(whole) + self.length * norm(features - unit * whole)
        bound = bound if self.head.bias is None else bound + self.head.bias

        propose = distribution(bound / self.temperature)

        def attempt(_: None, uniform: Array) -> tuple[None, Array, Array]:
            token = propose(uniform[:2])
            logit = dequantise(self.head.rows(token[None]))(features)[0]
            return None, token, uniform[2] < jnp.exp((logit - bound[token]) / self.temperature)

        return _until_accepted(attempt, None, uniforms)

    def among_all(self, features: Float[Array, " width"], choose: Callable[[Array], Array]) -> Int[Array, ""]:
        """The token that `choose` takes from every logit."""
        return choose(dequantise(self.head)(features))


class ClassSampler(eqx.Module):
    """For the class-based head, at any temperature and cut. No token is likelier than its group, so few are read."""

    of_groups: EventDriven
    in_group: EventDriven
    members: Int[Array, "groups size"]
    temperature: float = eqx.field(static=True)
    top_k: int | None = eqx.field(static=True)
    top_p: float = eqx.field(static=True)

    def __init__(
        self, head: FactoredHead, temperature: float, top_k: int | None, top_p: float, events: bool | None = None
    ) -> None:
        features = example_features(head)
        self.of_groups = event_driven(_of_groups, head, features, events=events)
        self.in_group = event_driven(_in_group, head, features, np.int32(0), events=events)
        self.members = _members(head)
        self.temperature, self.top_k, self.top_p = temperature, top_k, top_p

    def among_all(self, features: Float[Array, " width"], choose: Callable[[Array], Array]) -> Int[Array, ""]:
        """The token that `choose` takes from every logit."""
        within = lax.map(partial(self.in_group, features), jnp.arange(len(self.members), dtype=jnp.int32))
        return self.members.ravel()[choose((self.of_groups(features)[:, None] + within).ravel())]

    def __call__(self, features: Float[Array, " width"], uniforms: Uniforms) -> tuple[Int[Array, ""], Bool[Array, ""]]:
        """A token, and whether it was accepted."""
        ceilings = self.of_groups(features) / self.temperature

        def logits_in(group: Array) -> Array:
            return ceilings[group] + self.in_group(features, jnp.int32(group)) / self.temperature

        def attempt(bounds: Array, uniform: Array) -> tuple[Array, Array, Array]:
            group = pick(bounds, uniform[0])
            logits = logits_in(group)
            member, mass = pick(logits, uniform[1]), jax.nn.logsumexp(logits)
            accepted = uniform[2] < jnp.exp(mass - bounds[group])
            if self.top_k is not None or self.top_p < 1:
                others = ceilings.at[group].set(-jnp.inf)
                accepted = lax.cond(
                    accepted, lambda: self._survives_cuts(logits, member, others, logits_in), lambda: False
                )
            # The group's mass is now known, so it is never refused again.
            return bounds.at[group].set(mass), self.members[group, member], accepted

        return _until_accepted(attempt, ceilings + self._slack, uniforms)

    @property
    def _slack(self) -> float:
        """ln of the most by which a group's mass exceeds its ceiling: above a temperature of one, if it is flat."""
        return max(0, 1 - 1 / self.temperature) * math.log(self.members.shape[1])

    def _survives_cuts(self, own: Array, member: Array, ceilings: Array, logits_in: Callable[[Array], Array]) -> Array:
        """Whether the cuts keep this `member` of the group with the logits `own`.

        The other groups are read, likeliest first, until those that are left cannot change the answer.
        """
        top_k, top_p, level = self.top_k, self.top_p, own[member]

        def read(seen: _Seen, logits: Array, ceilings: Array) -> _Seen:
            mass, likeliest = jnp.exp(logits), seen.likeliest
            kept = seen.kept + mass.sum()
            if top_k is not None and top_p < 1:
                both = jnp.concatenate([likeliest, mass])
                likeliest = lax.top_k(both, top_k)[0]
                earlier_ties = jnp.where(likeliest[-1] == seen.likeliest[-1], seen.kept - seen.likeliest.sum(), 0)
                ties = jnp.maximum((both >= likeliest[-1]).sum() - top_k, 0) * likeliest[-1]
                kept = likeliest.sum() + ties + earlier_ties
            above = seen.above + jnp.where(logits > 0, mass, 0).sum()
            return _Seen(ceilings, seen.rank + (logits > 0).sum(), above, kept, likeliest)

        def verdict(seen: _Seen) -> tuple[Array, Array]:
            """Whether it is surely kept, and whether it is surely cut."""
            unread, could_outrank = jnp.exp(seen.ceilings + self._slack), seen.ceilings > 0
            inside, outside = jnp.array(True), jnp.array(False)
            if top_k is not None:
                inside, outside = (seen.rank < top_k) & ~could_outrank.any(), seen.rank >= top_k
            if top_p < 1:
                hidden = jnp.where(could_outrank, unread, 0).sum()
                could_count = jnp.where(jnp.exp(seen.ceilings) >= seen.likeliest[-1], unread, 0).sum()
                inside &= seen.above + hidden < top_p * (seen.kept + hidden)
                outside |= seen.above >= top_p * (seen.kept + could_count)
            return inside, outside

        def is_open(seen: _Seen) -> Array:
            return ~jnp.logical_or(*verdict(seen)) & (seen.ceilings > -jnp.inf).any()

        def read_next(seen: _Seen) -> _Seen:
            group = seen.ceilings.argmax()
            return read(seen, logits_in(group) - level, seen.ceilings.at[group].set(-jnp.inf))

        zero, ceilings = jnp.zeros((), own.dtype), ceilings - level
        nothing = _Seen(ceilings, jnp.zeros((), int), zero, zero, jnp.zeros(top_k or 1, own.dtype))
        start = read(nothing, own - level, ceilings)
        return verdict(lax.while_loop(is_open, read_next, start))[0]


class _Seen(NamedTuple):
    """What the groups read so far say about a proposed token, whose own mass is one."""

    ceilings: Array
    """Of the groups not yet read."""
    rank: Array
    above: Array
    """The number, and the mass, of likelier tokens."""
    kept: Array
    """The mass that top-k keeps."""
    likeliest: Array


def example_features(head: Head) -> jax.ShapeDtypeStruct:
    """The shape of one token's features, for a head that may be in 8 bits."""
    return eqx.filter_eval_shape(lambda own: dequantise(own).weight[0], head)


@jax.jit
def _rounded(head: DenseHead) -> tuple[Array, ...]:
    weight = dequantise(head).weight
    scale = jnp.abs(weight).max(1) / 126 / 256 + 1e-30
    first, second = _in_turns(weight.T / scale)
    low = jnp.round(second / 256).astype(jnp.int16) & 255
    words = jnp.round((first - low) / 256).astype(jnp.int16) << 8 | low
    error = scale * jnp.sqrt((jnp.square(first - words) + jnp.square(second - (words << 8))).sum((0, 1)))
    length = jnp.linalg.norm(weight, axis=1)
    return words, scale, length, error, ((length + error) / scale).max()


def _in_turns(rows: Float[Array, "width ..."]) -> Float[Array, "2 turns words ..."]:
    padding = [(0, -len(rows) % (2 * WORDS_A_TURN))] + [(0, 0)] * (rows.ndim - 1)
    return jnp.pad(rows, padding).reshape(2, -1, WORDS_A_TURN, *rows.shape[1:])


def _sum_high_halves(words: Int16[Array, "turns words vocab"], x: Int16[Array, "2 turns words"]) -> Array:
    """The sum of floor(weight * x / 2^16) for each token. A processor has one instruction for many such products."""

    def turn(number: Array, total: Array) -> Array:
        terms = [
            ((words[number, place] << 8 * byte).astype(jnp.int32) * x[byte, number, place] >> 16).astype(jnp.int16)
            for place in range(WORDS_A_TURN)
            for byte in (0, 1)
        ]
        return sum(terms, total)

    return lax.fori_loop(0, len(words), turn, jnp.zeros(words.shape[2], jnp.int16))


def _of_groups(head: FactoredHead, features: Array) -> Array:
    return jax.nn.log_softmax(head.groups(features))


def _in_group(head: FactoredHead, features: Array, group: Array) -> Array:
    return jax.nn.log_softmax(head.within(features, group))


@eqx.filter_jit
def _members(head: FactoredHead) -> Array:
    head = dequantise(head)
    return jnp.vectorize(head.token_at)(*jnp.indices(head.by_group()[1].shape))


def _until_accepted(
    attempt: Callable[..., tuple[PyTree, Array, Array]], state: PyTree, uniforms: Uniforms
) -> tuple[Array, Array]:
    def again(loop: PyTree) -> PyTree:
        state, token, accepted = attempt(loop[1], uniforms[loop[0]])
        return loop[0] + 1, state, token.astype(jnp.int32), accepted

    start = 0, state, jnp.int32(0), jnp.array(False)
    return lax.while_loop(lambda loop: ~loop[3] & (loop[0] < len(uniforms)), again, start)[2:]
