"""Fact 1. After k sweeps, the first k r tokens equal the serial trajectory, whatever s^(0) was.

Assumes A1 to A3, and that every sweep starts from the same state, spikes on their way included.

Proof. By induction on k. Spikes and variables at t <= 0 come from the starting state, so s^(0) is serial at all t <= 0.
If s^(k) is serial at all t <= k r, the causality lemma makes the spikes, voltages and variables of sweep k + 1 serial
at all t <= k r + r. ∎
"""

from proofs.subjects import for_each_subject
from urchin.testing import check, properties


@for_each_subject()
def test_each_sweep_fixes_reach_more_tokens(subject, shapes):
    check(properties.sweeps_fix_a_growing_prefix, subject, shapes)
