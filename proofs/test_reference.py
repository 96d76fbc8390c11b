"""Two modes from one definition could be wrong together, and silent cases would agree about nothing."""

from proofs.reference import simulate
from proofs.subjects import PLAIN, for_each_subject
from urchin.dynamics import Parallel, Serial
from urchin.testing import check, check_cases_are_lively, properties


def matches_the_reference(case, rng):
    for mode in (Serial(), Parallel()):
        activity = case.run(mode)[1]
        properties.assert_close((activity.spikes, activity.voltage), simulate(case))


def test_both_modes_match_a_numpy_loop():
    check(matches_the_reference, PLAIN, examples=40)


@for_each_subject()
def test_the_cases_really_spike_and_really_use_lateral_input(subject, shapes):
    check_cases_are_lively(subject, shapes)
