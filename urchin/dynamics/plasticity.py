"""Short-term plasticity: what a spike releases depends on the spikes that its neuron sent before."""

import math
from typing import Annotated, Literal

import equinox as eqx
import jax.numpy as jnp
import msgspec
from jaxtyping import Array, Float

from urchin.config import Config
from urchin.dynamics.past import Past, Variables
from urchin.dynamics.synapses import Synapse
from urchin.errors import UrchinError

Tokens = Annotated[float, msgspec.Meta(ge=1, le=1000)]
"""A time constant."""

PAPER_JUMP = 1.5


class ShortTermPlasticity(Config, frozen=True, kw_only=True):
    """The constants of a facilitating and depressing synapse. The defaults facilitate.

    Args:
        use: U, the share of its resources that a rested synapse is set to use.
        facilitation: Tokens over which a raised use falls back to U.
        recovery: Tokens over which spent resources return.
        form: `"tsodyks_markram"` stays in range by itself. In PHCSSM's clipped `"paper"` form the first spike
            saturates the use, so it cannot facilitate.
    """

    use: Annotated[float, msgspec.Meta(gt=0, le=0.95)] = 0.1824  # sigmoid(-1.5)
    facilitation: Tokens = 20.0
    recovery: Tokens = 3.127  # softplus(2) + 1
    form: Literal["tsodyks_markram", "paper"] = "tsodyks_markram"

    def apply(self, synapse: Synapse) -> Synapse:
        """`synapse`, made plastic."""
        if type(synapse) is not Synapse:
            raise UrchinError(
                f"Short-term plasticity would replace {type(synapse).__name__}'s own rule. Switch it off."
            )
        kind = ClippedSynapse if self.form == "paper" else TsodyksMarkramSynapse
        return kind(
            synapse.strength, synapse.excitatory, synapse.mask, self, delays=synapse.delays, max_delay=synapse.max_delay
        )


class TsodyksMarkramSynapse(Synapse):
    """Between spikes the use relaxes to U and the resources to 1. An arriving spike x then does, in this order:

    use += U (1 - use) x
    released = use resources x
    resources -= released
    """

    constants: ShortTermPlasticity = eqx.field(static=True)

    def rest(self) -> Variables:
        ones = jnp.ones(len(self.strength), self.strength.dtype)
        return {"use": self.constants.use * ones, "resources": ones}

    def release(self, past: Past, arriving: Float[Array, "*time n"]) -> Float[Array, "*time n"]:
        resting, jump = self.constants.use, self.constants.use * arriving
        a_f, a_r = math.exp(-1 / self.constants.facilitation), math.exp(-1 / self.constants.recovery)
        use = past.use((1 - jump) * a_f, (1 - jump) * (1 - a_f) * resting + jump)
        kept = 1 - use * arriving
        # The solver gives what is left after the spike, so divide to get what was there. The use never reaches 1.
        return use * arriving * past.resources(kept * a_r, kept * (1 - a_r)) / kept


class ClippedSynapse(TsodyksMarkramSynapse):
    """PHCSSM's form, with f = 1.5. Both variables are clipped to [0, 1] where they are read, outside the recurrences.

    use_t = clip(a_f - f x_t) use_{t-1} + (1 - a_f) U + f x_t
    resources_t = clip(a_r - use_t x_t) resources_{t-1} + 1 - a_r
    released_t = x_t use_t resources_t
    """

    def release(self, past: Past, arriving: Float[Array, "*time n"]) -> Float[Array, "*time n"]:
        a_f, a_r = math.exp(-1 / self.constants.facilitation), 1 - 1 / self.constants.recovery
        jump = PAPER_JUMP * arriving
        use = jnp.clip(past.use(jnp.clip(a_f - jump, 1e-6, 1), (1 - a_f) * self.constants.use + jump), 0, 1)
        return arriving * use * jnp.clip(past.resources(jnp.clip(a_r - use * arriving, 1e-6, 1), 1 - a_r), 0, 1)
