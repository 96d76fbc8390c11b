"""Fact 7. With ceil(T / r) sweeps, the gradient through the parallel mode is the serial gradient. With k sweeps it
keeps the paths of fewer than k lateral hops, each hop taken at its own sweep's values. Settled spikes do not imply a
settled gradient.

Assumes A1 to A3. "Gradient" is the chain rule with the surrogate slope in place of each threshold's derivative.

Proof. Pair every value with its tangent. The pairs obey dx_t = a_t dx_{t-1} + (da_t x_{t-1} + du_t), which reads the
guess and its tangent only at t - r or before, and the scan lemma is an identity between polynomials, so it holds for
tangents too. So the causality lemma and fact 1 hold for the pairs: after ceil(T / r) sweeps each tangent is the serial
one. The gradient is the transpose of that linear map. Chunks compose as in fact 5.

Sweep k depends on sweep k - 1 only through the spikes that it reads, which is one hop, and s^(0) is a constant. So a
path to an output of sweep k has at most k - 1 hops, and its stretch before the last j hops lies in sweep k - j.

A silent ring of relays settles in one sweep. Yet surrogate slopes are not zero below threshold, so the serial gradient
has a path of every length, and k sweeps drop those of k hops or more. ∎

`Parallel()` therefore does not differentiate the sweeps that it happened to take. Its result is the serial trajectory,
so it differentiates the serial step along that, and has the serial gradient however soon it settles. So does a
fixed count for equations that read `past.previous`, along its last sweep: an early sweep may overflow, and zero times
an infinite derivative is NaN. Once that count has settled, its gradient is the serial one.
"""

import jax
import numpy as np

from proofs.subjects import PLAIN, for_each_subject, relay_chain
from urchin.dynamics import Parallel, Serial
from urchin.testing import SHAPES, check, properties
from urchin.testing.cases import compiled


@for_each_subject(SHAPES[:1])
def test_enough_sweeps_or_settled_chunks_give_the_serial_gradient(subject, shapes):
    check(properties.gradients_are_serial, subject, shapes)


@compiled
def response_to_a_nudge(case, mode):
    """How each voltage moves with the first neuron's first input."""

    def voltage(drive):
        return mode(case.region, case.state, drive, case.valid, case.reset)[1].voltage

    return jax.jvp(voltage, (case.drive,), ((0 * case.drive).at[0, 0].set(1),))[1]


def test_k_sweeps_keep_fewer_than_k_hops_even_when_the_spikes_have_settled():
    def claim(case, rng):
        silent = relay_chain(case, rng).but(drive=rng.uniform(-3, -1, case.drive.shape))
        assert silent.run(Parallel())[1].settling.sweeps == 1
        hops, k = np.arange(case.drive.shape[1]), properties.SWEEPS
        serial, settled, fixed = (
            np.asarray(response_to_a_nudge(silent, mode))[hops * case.region.delay, hops]
            for mode in (Serial(), Parallel(), Parallel(sweeps=k))
        )
        assert (serial > 0).all()
        np.testing.assert_allclose(settled, serial, rtol=1e-9)
        np.testing.assert_allclose(fixed, np.where(hops < k, serial, 0), rtol=1e-9)

    check(claim, PLAIN, SHAPES[:1], examples=5)
