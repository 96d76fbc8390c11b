"""The equations that the properties run on."""

import dataclasses

import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from urchin.dynamics import LIF, Adaptation, Neuron, Region, ShortTermPlasticity, Synapse, spike
from urchin.dynamics.adex import AdEx
from urchin.dynamics.current_based import CurrentBasedLIF
from urchin.dynamics.izhikevich import Izhikevich
from urchin.dynamics.resonator import ResonateAndFire
from urchin.dynamics.shunting import ShuntingNeuron
from urchin.dynamics.two_compartment import TwoCompartmentNeuron
from urchin.testing import SHAPES, Subject, shapes_up_to


class HardReset(Neuron):
    """v_t = decay (1 - s_{t-1}) v_{t-1} + current_t. It reads its own last spike, so a sweep fixes one token."""

    decay: jax.Array

    def rest(self):
        return {"v": jnp.full_like(self.decay, -0.25)}  # not zero, so a reset that only zeroes the decay is caught

    def __call__(self, past, current):
        voltage = past.v(self.decay * (1 - past.spikes), current)
        return spike(voltage - 1), voltage


class Branched(Neuron):
    """Two oscillating dendrites a neuron, as a complex matrix. A second current sets their decay; a spike resets."""

    inputs_per_neuron = 2
    turn: jax.Array

    def rest(self):
        return {"dendrites": jnp.full_like(self.turn, 0.3j - 0.25)}

    def __call__(self, past, current):
        charge, shunt = jnp.split(current, 2, axis=-1)
        keep = jax.nn.sigmoid(shunt) * (1 - past.spikes)
        summed = past.dendrites(self.turn * keep[..., None], charge[..., None]).sum(-1)
        return spike(summed.real - 1), summed.real, {"quadrature": summed.imag}


class Nonlinear(Neuron):
    """It reads the previous value of a variable that is a free update, and of one that is also a recurrence."""

    gain: jax.Array

    def rest(self):
        return {"v": jnp.full_like(self.gain, 0.2), "w": jnp.full_like(self.gain, -0.1)}

    def __call__(self, past, current):
        voltage = past.v(0, self.gain * jnp.sin(past.previous("v")) - past.previous("w") + current)
        past.w(0.6, 0.3 * jnp.tanh(voltage * past.previous("w")) + 0.1 * voltage)
        return spike(voltage - 1), voltage


def drawn(kind, *ranges):
    """Neurons whose parameters, in order, are uniform in these ranges."""
    return lambda rng, n: kind(*(jax.device_put(rng.uniform(*each, n)) for each in ranges))


def with_delays(rng, synapse):
    return dataclasses.replace(synapse, delays=jax.device_put(rng.uniform(0, 2, synapse.mask.shape)), max_delay=2)


def random_lif(rng, n, kind=LIF):
    return kind(*jax.device_put(list(rng.uniform([-3, -3, 0.1, -1], [1, 0, 2, 2], (n, 4)).T)))


PLAIN = Subject(random_lif)
HARD_RESET = Subject(drawn(HardReset, (0, 1)))
NONLINEAR = Subject(drawn(Nonlinear, (-1.5, 1.5)))
BRANCHED = Subject(lambda rng, n: Branched(jax.device_put(np.exp(3j * rng.random((n, 2))))))
SHIPPED = {
    "shunting": Subject(drawn(ShuntingNeuron, (-1, 1), (-1, 1))),
    "two_compartment": Subject(
        lambda rng, n: TwoCompartmentNeuron(*jax.device_put(list(rng.normal(size=(2, n)))), 0.75)
    ),
    "izhikevich": Subject(drawn(Izhikevich, (0, 0.5))),
    "adex": Subject(drawn(AdEx, (0, 1))),
    "resonate_and_fire": Subject(drawn(ResonateAndFire, (-1, 3), (0, 3), (0.5, 2))),
    "current_based": Subject(drawn(CurrentBasedLIF, (-2, 1), (-2, 1), (0.5, 2))),
    "adaptive_shunting": Subject(
        lambda rng, n: Adaptation(beta=0.5).apply(drawn(ShuntingNeuron, (-1, 1), (0, 1))(rng, n))
    ),
}


def with_mechanisms(form):
    """Adaptation, short-term plasticity and delays together, quick enough to act within a few tokens."""
    plasticity = ShortTermPlasticity(use=0.4, facilitation=4.0, recovery=3.0, form=form)
    return Subject(
        lambda rng, n: Adaptation(tau=4.0, beta=0.2).apply(random_lif(rng, n)),
        lambda rng, synapse: plasticity.apply(with_delays(rng, synapse)),
    )


MECHANISMS, CLIPPED = with_mechanisms("tsodyks_markram"), with_mechanisms("paper")


def for_each_subject(shapes=SHAPES[::2]):
    """Run a test on the plain region at `shapes`, and on the others at one: compiling is what takes the time.

    The "explore" profile adds the shipped neurons, and lets Hypothesis draw every shape.
    """
    others = {"mechanisms": MECHANISMS, "branched": BRANCHED, "nonlinear": NONLINEAR}
    subjects = {"lif": (PLAIN, shapes)} | {name: (subject, SHAPES[:1]) for name, subject in others.items()}
    if hypothesis.settings.get_current_profile_name() == "explore":
        subjects = {name: (subject, shapes_up_to()) for name, subject in ({"lif": PLAIN} | others | SHIPPED).items()}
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
