"""Rejection sampling that draws from a head's exact distribution without computing every logit in float32.

One token's time is mostly that of reading the head. Each sampler proposes from a cheap upper bound on the
probabilities, and accepts by the true ones. After `ATTEMPTS` failures, the token is drawn from all the logits.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Int32, PyTree

from urchin.models.factored_head import FactoredHead
from urchin.models.heads import DenseHead, draw, pick

ATTEMPTS = 16
Uniforms = Float[Array, "attempts 3"]


class RoundedSampler(eqx.Module):
    """For a dense head. It proposes from the weights rounded to 8 bits, and reads only the proposed row in float32.

    By Cauchy-Schwarz, a logit exceeds its rounded value by at most |rounding error of its row| |features|.
    """

    head: DenseHead
    words: Int32[Array, "2 eighth vocab"]
    """Four weights to a word, the first in its top byte. XLA widens these far faster than an array of bytes."""
    scale: Float[Array, " vocab"]
    error: Float[Array, " vocab"]
    temperature: float = eqx.field(static=True)

    def __init__(self, head: DenseHead, temperature: float) -> None:
        self.head, self.temperature = head, temperature
        self.scale = jnp.abs(head.weight).max(1) / 126 / 2**24 + 1e-30
        wanted = _in_fours(head.weight.T) / self.scale
        words = jnp.zeros(wanted.shape[1:], jnp.int32)
        for part in wanted[::-1]:
            lower = lax.shift_right_logical(words, jnp.int32(8))  # these bytes stay in the value that is read
            words = jnp.round((part - lower) / 2**24).astype(jnp.int32) << 24 | lower
        self.words = words
        self.error = self.scale * jnp.sqrt(jnp.square(wanted - jnp.stack(_unpack(words))).sum((0, 1, 2)))

    def __call__(self, features: Float[Array, " width"], uniforms: Uniforms) -> Int[Array, ""]:
        # The barrier keeps XLA from widening all the words once, outside the loop over tokens.
        words, x = lax.optimization_barrier((self.words, _in_fours(features[:, None])))
        terms = sum(part[half] * x[place, half] for place, part in enumerate(_unpack(words)) for half in (0, 1))
        rounded = jnp.matmul(jnp.ones(x.shape[2]), terms, precision="highest")  # quicker than a sum
        bound = self.scale * rounded + self.error * jnp.linalg.norm(features)
        bound = bound if self.head.bias is None else bound + self.head.bias

        def attempt(tried: Array, uniform: Array) -> tuple[Array, Array, Array]:
            last = tried == len(uniforms) - 1
            token = draw(lax.cond(last, lambda: self.head(features), lambda: bound) / self.temperature, uniform[:2])
            logit = self.head.logit_of(features[None], token[None])[0]
            return tried + 1, token, uniform[2] < jnp.exp((logit - bound[token]) / self.temperature)

        return _until_accepted(attempt, jnp.int32(0), uniforms)[0]


class ClassSampler(eqx.Module):
    """For the class-based head, at any temperature and cut. No token is likelier than its group, so few are read."""

    groups: DenseHead
    weight: Float[Array, "groups size width"]
    bias: Float[Array, "groups size"]
    temperature: float = eqx.field(static=True)
    top_k: int | None = eqx.field(static=True)
    top_p: float = eqx.field(static=True)

    def __init__(self, head: FactoredHead, temperature: float, top_k: int | None, top_p: float) -> None:
        self.groups, (self.weight, self.bias) = head.groups, head.by_group()
        self.temperature, self.top_k, self.top_p = temperature, top_k, top_p

    def __call__(self, features: Float[Array, " width"], uniforms: Uniforms) -> tuple[Int[Array, ""], Bool[Array, ""]]:
        """A token, and whether it was accepted."""
        size = self.bias.shape[1]
        ceilings = jax.nn.log_softmax(self.groups(features)) / self.temperature

        def logits_in(group: Array) -> Array:
            within = jax.nn.log_softmax(DenseHead(self.weight[group], self.bias[group])(features))
            return ceilings[group] + within / self.temperature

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
            return bounds.at[group].set(mass), group * size + member, accepted

        return _until_accepted(attempt, ceilings + self._slack, uniforms)

    @property
    def _slack(self) -> float:
        """ln of the most by which a group's mass exceeds its ceiling: above a temperature of one, if it is flat."""
        return max(0, 1 - 1 / self.temperature) * math.log(self.bias.shape[1])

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


def _in_fours(rows: Float[Array, "width columns"]) -> Float[Array, "4 2 eighth columns"]:
    return jnp.pad(rows, ((0, -len(rows) % 8), (0, 0))).reshape(4, 2, -1, rows.shape[1])


def _unpack(words: Array) -> list[Array]:
    return [(words << 8 * place).astype(jnp.float32) for place in range(4)]


def _until_accepted(
    attempt: Callable[..., tuple[PyTree, Array, Array]], state: PyTree, uniforms: Uniforms
) -> tuple[Array, Array]:
    def again(loop: PyTree) -> PyTree:
        state, token, accepted = attempt(loop[1], uniforms[loop[0]])
        return loop[0] + 1, state, token.astype(jnp.int32), accepted

    start = 0, state, jnp.int32(0), jnp.array(False)
    return lax.while_loop(lambda loop: ~loop[3] & (loop[0] < len(uniforms)), again, start)[2:]
