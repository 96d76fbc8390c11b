"""Fact 2. The serial trajectory is the only fixed point of the sweep, and K = ceil(T / r) sweeps reach it.
Seeing that they have can take one more.

Assumes A1 to A3.

Proof. The causality lemma with m = T says that the serial guess is a fixed point. Since K r >= T, fact 1 says that
K sweeps from any start give the serial trajectory. If F(s) = s, then K sweeps from s give s, so s is serial. The loop
stops when a sweep repeats the one before, and sweep K + 1 repeats sweep K. ∎
"""

from proofs.subjects import for_each_subject
from urchin.testing import check, properties


@for_each_subject()
def test_every_start_ends_at_the_serial_trajectory(subject, shapes):
    check(properties.the_only_fixed_point_is_serial, subject, shapes)
