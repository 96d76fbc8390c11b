"""Fact 6. With a bounded drive, voltages stay within a bound that does not depend on T, in every sweep of either mode.

Assumes A1, A3, |drive| <= D and leaks 0 <= a < 1. The LIF leak is 0.99 sigmoid(tau), so no training can break that.

Proof. If |a_t| <= a < 1 and |u_t| <= U, let B = max(|x_0|, U / (1 - a)). Then |x_{t-1}| <= B gives
|x_t| <= a B + (1 - a) B = B, so |x_t| <= B always. A reset only adds |x_rest| to the maximum.

Spikes are 0 or 1, so the current into neuron j is at most D + P_j, where P_j sums its positive incoming weights. The
softplus is positive and increasing, so for states that start at or above zero

    0 <= exc <= E = max(exc_0, sp(D + P_j) / (1 - a_exc))
    0 <= res <= R = max(res_0, sp(max(w_reset, 0)) / (1 - a_ref))

and the voltage exc - res lies in [-R, E]. Nothing here needs the spikes to be the right ones. ∎

The mechanisms keep this. Adaptation has a decay below 1 and a drive of at most sp(1), so it lowers the voltage by at
most beta max(g_0, sp(1) / (1 - decay)). Short-term plasticity scales each spike by a factor in [0, 1], so P_j stands.
Per-synapse delays split each weight into shares that sum to 1, so it stands with them too. For a complex variable, read
|a| and |u| as moduli. A variable that `past.previous` updates is only as bounded as its own update: the Izhikevich and
AdEx voltages are held below their peaks by the reset.
"""

import numpy as np

from proofs.reference import leak, softplus
from proofs.subjects import PLAIN, for_each_subject
from urchin.dynamics import Parallel, Serial
from urchin.testing import SHAPES, check, properties


@for_each_subject(SHAPES[:1])
def test_each_variable_stays_within_its_geometric_sum(subject, shapes):
    check(properties.variables_stay_bounded, subject, shapes)


def test_lif_voltages_stay_within_the_bound_set_by_weights_and_drive():
    def claim(case, rng):
        # A drive held at its maximum comes nearest to the bound.
        most = 10 ** rng.uniform(-1, 4)
        case = case.but(drive=np.minimum(most, most * (1 + np.asarray(case.drive))))
        lif, start = case.region.neuron, case.state.variables
        incoming = np.maximum(case.region.weights, 0).sum(0)
        top = np.maximum(start["exc"], softplus(most + incoming) / (1 - leak(lif.tau_exc)))
        bottom = np.maximum(start["res"], softplus(np.maximum(lif.w_reset, 0)) / (1 - leak(lif.tau_ref)))
        for mode in (Serial(), Parallel(sweeps=properties.SWEEPS)):
            voltage = np.asarray(case.run(mode)[1].voltage)
            assert ((-bottom * (1 + 1e-12) <= voltage) & (voltage <= top)).all()

    check(claim, PLAIN)
