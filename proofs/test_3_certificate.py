"""Fact 3. If sweep k leaves its guess unchanged, its spikes, voltages and variables are the serial ones. Sweep k - 1
has the right spikes, but may have wrong voltages.

Assumes A1 to A3, and finite values: NaN never spikes, and a guess replaces it. So `Settling.changed` also counts
voltages, and variables read by `past.previous`, that are not finite.

Proof. s^(k) = s^(k-1) makes s^(k-1) a fixed point, which is serial by fact 2. Sweep k read that guess, so all of it
is serial by the causality lemma. Sweep k - 1 read s^(k-2), and a spike missing there can move a voltage without taking
it across its threshold: the second test builds that. ∎
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from proofs.subjects import PLAIN, SHIPPED, for_each_subject, relay_chain
from urchin.dynamics import Neuron, Parallel, Region, RegionState, Serial, spike
from urchin.testing import SHAPES, Case, check, properties


@for_each_subject()
def test_no_changed_spike_certifies_the_serial_result(subject, shapes):
    check(properties.no_change_is_a_certificate, subject, shapes)


@pytest.mark.parametrize("name", SHIPPED)
def test_each_shipped_neuron_settles_to_the_serial_result(name):
    spiked = []

    def claim(case, rng):
        serial, settled = case.run(Serial()), case.run(Parallel())
        properties.assert_same(settled, serial)
        assert settled[1].settling.changed == 0
        spiked.append(np.asarray(serial[1].spikes).mean())

    check(claim, SHIPPED[name], SHAPES[:1])
    assert 0.05 < np.mean(spiked) < 0.7


class Explosive(Neuron):
    """Under a strong current, v stays at 2 if it is there, and overflows from anywhere else."""

    def rest(self):
        return {"v": jnp.full(1, 2.0)}

    def __call__(self, past, current):
        voltage = past.v(0, jnp.exp(current * (past.previous("v") - 2) ** 2) + 1)
        return spike(voltage), voltage


def test_sweeps_that_overflow_spoil_neither_the_result_nor_its_gradient():
    region, drive = Region(Explosive()), jnp.array([[0.0], [500], [500], [500], [500]])
    case = Case(region, RegionState({"v": jnp.zeros(1)}, region.rest().spikes), drive)
    assert np.isinf(case.run(Parallel(sweeps=1))[1].voltage[1:]).all()
    probe = jax.tree.map(jnp.ones_like, jax.tree.leaves(case.run(Serial()))[:5])
    expected = properties.gradient(case, Serial(), probe)
    assert expected.drive[0] > 0
    for mode in (Parallel(), Parallel(sweeps=6)):
        activity = case.run(mode)[1]
        assert activity.settling.changed == 0 and (activity.voltage == 2).all()
        properties.assert_close(properties.gradient(case, mode, probe), expected)
    assert case.but(drive=drive + 500).run(Parallel())[1].settling.changed > 0


def test_right_spikes_alone_do_not_certify_the_voltages():
    def claim(case, rng):
        # The relay after the last one that these sweeps reach hears its input, but is too deaf to fire.
        sweeps = properties.SWEEPS
        deaf = eqx.tree_at(
            lambda c: c.region.neuron.threshold, relay_chain(case, rng), replace_fn=lambda x: x.at[sweeps].set(100)
        )
        early, serial = deaf.run(Parallel(sweeps=sweeps))[1], deaf.run(Serial())[1]
        np.testing.assert_array_equal(early.spikes, serial.spikes)
        assert np.abs(np.asarray(early.voltage) - np.asarray(serial.voltage)).max() > 1
        assert early.settling.changed > 0

    check(claim, PLAIN, SHAPES[:2], examples=5)


def test_voltages_that_are_not_finite_are_never_certified():
    def claim(case, rng):
        broken = relay_chain(case, rng).but(drive=np.full(case.drive.shape, np.nan))
        for mode in (Parallel(), Parallel(sweeps=properties.SWEEPS)):
            assert broken.run(mode)[1].settling.changed > 0

    check(claim, PLAIN, examples=5)
