"""Fact 4. For every T and d there is an LIF region that needs all ceil(T / d) sweeps. So no smaller fixed count is
enough for all weights.

Assumes A1 to A3 and s^(0) = 0. It is a fact about the LIF equations, and one counterexample proves it.

Proof. Let both leaks be negligible, w_reset = 0 and the threshold 1. Then the voltage is sp(I_t) - ln 2, so a neuron
fires when I_t >= 3 and is silent when I_t <= -1. Put the neurons in a ring, each exciting the next with a weight of at
least 6. Drive them all between -3 and -1, but give neuron 0 at least 3 at t = 1. A neuron then fires just when the one
before it fired d tokens ago, so the serial trajectory has one spike at each t = 1 + j d <= T: ceil(T / d) in all.
Sweep 1 reads no spikes and finds only the first. By induction sweep k finds exactly the first k. So any smaller count
misses the last spike. ∎
"""

import math

import numpy as np

from proofs.subjects import PLAIN, relay_chain
from urchin.dynamics import Parallel, Serial
from urchin.testing import check, properties


def needs_every_sweep(case, rng):
    chain = relay_chain(case, rng)
    (time, n), delay = case.drive.shape, case.region.delay
    bound = math.ceil(time / delay)
    hops = [[j * delay, j % n] for j in range(bound)]
    assert np.argwhere(np.asarray(chain.run(Serial())[1].spikes)).tolist() == hops
    fixed = chain.run(Parallel(sweeps=properties.SWEEPS))[1]
    assert np.argwhere(np.asarray(fixed.spikes)).tolist() == hops[: properties.SWEEPS]
    assert chain.run(Parallel())[1].settling.sweeps == bound + 1


def test_a_chain_of_relays_needs_every_sweep():
    check(needs_every_sweep, PLAIN)
