"""The equations that the properties run on."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from urchin.dynamics import LIF, Adaptation, Neuron, Region, ShortTermPlasticity, Synapse, spike
from urchin.dynamics.shunting import ShuntingNeuron
from urchin.testing import SHAPES, Subject


class HardReset(Neuron):
    """v_t = decay (1 - s_{t-1}) v_{t-1} + current_t. It reads its own last spike, so a sweep fixes one token."""

    decay: jax.Array

    def rest(self):
        return {"v": jnp.full_like(self.decay, -0.25)}  # not zero, so a reset that only zeroes the decay is caught

    def __call__(self, past, current):
        voltage = past.v(self.decay * (1 - past.spikes), current)
        return spike(voltage - 1), voltage


def random_lif(rng, n, kind=LIF):
    return kind(*jax.device_put(list(rng.uniform([-3, -3, 0.1, -1], [1, 0, 2, 2], (n, 4)).T)))


PLAIN = Subject(random_lif)
HARD_RESET = Subject(lambda rng, n: HardReset(jnp.asarray(rng.uniform(0, 1, n))))
SHUNTING = Subject(lambda rng, n: ShuntingNeuron(*jax.device_put(list(rng.uniform(-1, 1, (2, n))))))


def with_mechanisms(form):
    """Adaptation and short-term plasticity together, quick enough to act within a few tokens. Regions are a mask."""
    plasticity = ShortTermPlasticity(use=0.4, facilitation=4.0, recovery=3.0, form=form)
    return Subject(
        lambda rng, n: Adaptation(tau=4.0, beta=0.2).apply(random_lif(rng, n)),
        lambda rng, synapse: plasticity.apply(synapse),
    )


MECHANISMS, CLIPPED = with_mechanisms("tsodyks_markram"), with_mechanisms("paper")


def for_each_subject(shapes=SHAPES):
    """Run a test on the plain region at `shapes`, and on the others at one: compiling is what takes the time."""
    others = {"hard_reset": HARD_RESET, "mechanisms": MECHANISMS, "shunting": SHUNTING}
    subjects = {"lif": (PLAIN, shapes)} | {name: (subject, SHAPES[:1]) for name, subject in others.items()}
    return pytest.mark.parametrize(("subject", "shapes"), subjects.values(), ids=subjects)


def relay_chain(case, rng):
    """The region of fact 4, at the size of `case`: each neuron excites the next, and only the first is driven."""
    time, n = case.drive.shape
    forgetful, ones = np.full(n, -40.0), np.ones(n)
    neuron = LIF(*jax.device_put((forgetful, forgetful, ones, 0 * ones)))
    ring = np.roll(np.eye(n, dtype=bool), 1, axis=1)
    synapse = Synapse(*jax.device_put((rng.uniform(6, 20, (n, n)), np.ones(n, bool), ring)))
    drive = rng.uniform(-3, -1, (time, n))
    drive[0, 0] = rng.uniform(3, 9)
    region = Region(neuron, synapse, case.region.delay)
    chain = case.but(region=region, state=region.rest(), drive=drive)
    return chain if case.valid is None else chain.but(valid=np.ones(time, bool), reset=np.zeros(time, bool))
