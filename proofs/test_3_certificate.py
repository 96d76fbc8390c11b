"""Fact 3. If sweep k changes no spike, its spikes, voltages and variables are the serial ones. Sweep k - 1 has the
right spikes, but may have wrong voltages.

Assumes A1 to A3, and finite values: NaN never spikes, so `Settling.changed` also counts voltages that are not finite.

Proof. s^(k) = s^(k-1) makes s^(k-1) a fixed point, which is serial by fact 2. Sweep k read those spikes, so all of it
is serial by the causality lemma. Sweep k - 1 read s^(k-2), and a spike missing there can move a voltage without taking
it across its threshold: the second test builds that. ∎
"""

import equinox as eqx
import numpy as np

from proofs.subjects import PLAIN, for_each_subject, relay_chain
from urchin.dynamics import Parallel, Serial
from urchin.testing import SHAPES, check, properties


@for_each_subject()
def test_no_changed_spike_certifies_the_serial_result(subject, shapes):
    check(properties.no_change_is_a_certificate, subject, shapes)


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
