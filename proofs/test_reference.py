"""Two modes from one definition could be wrong together, and silent cases would agree about nothing."""

import pytest

from proofs.reference import simulate
from proofs.subjects import CLIPPED, MECHANISMS, PLAIN, for_each_subject
from urchin.dynamics import Parallel, Serial
from urchin.testing import SHAPES, check, check_cases_are_lively, properties, shapes_up_to


def matches_the_reference(case, rng):
    for mode in (Serial(), Parallel()):
        activity = case.run(mode)[1]
        properties.assert_close((activity.spikes, activity.voltage), simulate(case))


@pytest.mark.parametrize(
    ("subject", "shapes"),
    [(PLAIN, SHAPES[::2]), (MECHANISMS, SHAPES[:1]), (CLIPPED, SHAPES[:1])],
    ids=["lif", "mechanisms", "clipped"],
)
def test_both_modes_match_a_numpy_loop(subject, shapes):
    check(matches_the_reference, subject, shapes, examples=30)


def test_they_match_it_at_sizes_and_delays_that_hypothesis_draws():
    check(matches_the_reference, PLAIN, shapes_up_to(), examples=4)


@for_each_subject()
def test_the_cases_really_spike_and_really_use_lateral_input(subject, shapes):
    check_cases_are_lively(subject, shapes if isinstance(shapes, tuple) else SHAPES)
