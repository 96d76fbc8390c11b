"""Fact 8. In floating point the modes can first part only where a value is within the accumulated rounding error of
the threshold that it is compared with. From there on they may differ by any amount.

Assumes A1 and A2, unit roundoff e, T e << 1, no overflow or underflow, and elementary functions good to a few e.

Proof. Let t be the first token at which any comparison (for LIF, of `exc` or of the voltage) differs between the serial
mode and the settled sweep, and take the first such comparison there. All earlier ones agree, so both modes have
evaluated the same exact quantity x, a sum of terms u_i a_{i+1} .. a_t, and differ only in its rounding. In any
bracketing a term passes through at most t multiplications and t additions. So each mode is within (2 t + c) e M of x,
where M sums the sizes of the terms and c covers the error in a and u themselves, which grows with the number of inputs.
The two computed values lie on opposite sides of the threshold, so each is within 2 (2 t + c) e M of it. The flipped
comparison then changes a later drive by a whole weight, which is not small. ∎

If every intermediate value is exactly representable, nothing rounds and the modes agree bit for bit. In float64 the
window is about 1e-15 wide, which is why the other properties can demand equal spikes of random cases.
"""

import equinox as eqx
import jax
import numpy as np

from proofs.subjects import HARD_RESET, PLAIN
from urchin.dynamics import Parallel, Serial
from urchin.testing import SHAPES, check
from urchin.testing.cases import cast


def test_float32_modes_first_part_within_rounding_of_a_threshold():
    parted = []

    def claim(case, rng):
        # A random threshold is never near enough, so move each onto its neuron's peak voltage. With w_reset = 0
        # the comparison of the voltage is the only one that matters.
        case = eqx.tree_at(lambda c: c.region.neuron.tau_exc, case, replace_fn=lambda tau: tau + 4)  # longer sums
        case = cast(eqx.tree_at(lambda c: c.region.neuron.w_reset, case, replace_fn=lambda w: 0 * w), np.float32)
        time, n = case.drive.shape
        for _ in range(3):
            threshold = np.asarray(case.run(Serial())[1].voltage).max(0)
            case = eqx.tree_at(lambda c: c.region.neuron.threshold, case, jax.device_put(threshold))
        serial, parallel = case.run(Serial())[1], case.run(Parallel())[1]
        differs = np.argwhere(np.asarray(serial.spikes) != np.asarray(parallel.spikes))
        parted.append(len(differs) > 0)
        for t, neuron in differs[differs[:, 0] == differs[:, 0].min(initial=time)]:
            # Every term is positive, so the two variables are their own sums of sizes.
            size = sum(np.asarray(values)[t, neuron] for values in serial.variables.values())
            window = 2 * (2 * (t + 1) + n + 4) * 2.0**-24 * size
            assert abs(np.asarray(serial.voltage)[t, neuron] - threshold[neuron]) <= window

    check(claim, PLAIN, SHAPES[2:], examples=40)
    assert any(parted), "No case made the modes part, so the window was never tested."


def test_modes_agree_bit_for_bit_when_nothing_rounds():
    def claim(case, rng):
        # Eleven halvings of quarters and small integers fit in a float, so the order of sums cannot matter, even
        # for the many voltages that land exactly on the threshold.
        case = eqx.tree_at(lambda c: c.region.neuron.decay, case, replace_fn=lambda decay: 0 * decay + 0.5)
        case = eqx.tree_at(lambda c: c.region.synapse.strength, case, replace_fn=lambda strength: strength.round())
        case = case.but(drive=np.round(np.asarray(case.drive)), state=case.region.rest())
        serial, parallel = case.run(Serial())[1], case.run(Parallel())[1]
        np.testing.assert_array_equal(parallel.voltage, serial.voltage)
        np.testing.assert_array_equal(parallel.spikes, serial.spikes)

    check(claim, HARD_RESET, SHAPES[:1])
