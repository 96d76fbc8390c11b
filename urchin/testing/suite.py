"""Running the properties under Hypothesis, seeded and in float64."""

from collections.abc import Callable

import equinox as eqx
import hypothesis
import jax
import numpy as np
from hypothesis import strategies as st

from urchin.dynamics import Neuron, Serial
from urchin.testing import properties
from urchin.testing.cases import SHAPES, Case, Shapes, Subject, shapes_up_to

Property = Callable[[Case, np.random.Generator], None]

PROPERTIES: tuple[Property, ...] = (
    properties.sweeps_fix_a_growing_prefix,
    properties.the_only_fixed_point_is_serial,
    properties.no_change_is_a_certificate,
    properties.any_chunking_gives_the_same,
    properties.variables_stay_bounded,
    properties.gradients_are_serial,
    properties.events_give_the_serial_result,
    properties.padding_is_skipped,
    properties.a_reset_forgets_everything,
    properties.batch_neighbours_do_not_matter,
)


def check_neuron(
    neuron: Callable[[np.random.Generator, int], Neuron] | Subject,
    shapes: Shapes = SHAPES[:1],
    examples: int = 20,
) -> None:
    """Check every property, and that the cases exercise the neuron.

    A failure raises `AssertionError`, for the smallest case that Hypothesis can shrink it to.

    Args:
        neuron: Builds so many neurons from a NumPy generator. A `Subject` can also name a synapse or a scale.
        shapes: The sizes and delays to draw from, or a strategy such as `shapes_up_to()`. Each one takes some seconds
            to compile.
        examples: The number of cases for each property.
    """
    subject = neuron if isinstance(neuron, Subject) else Subject(neuron)
    check_cases_are_lively(subject, SHAPES[:1] if isinstance(shapes, st.SearchStrategy) else shapes, examples)
    for claim in PROPERTIES:
        check(claim, subject, shapes, examples)


def check(claim: Property, subject: Subject, shapes: Shapes = SHAPES, examples: int = 20, shrink: bool = True) -> None:
    """Check one property, and leave JAX's precision as it was.

    The cases are the same on every run. A Hypothesis profile named "explore" makes them new, and sets their number.
    """
    exploring = hypothesis.settings.get_current_profile_name() == "explore"
    tried: list[Case] = []

    def search(shapes: Shapes, examples: int, *phases: hypothesis.Phase) -> None:
        @hypothesis.settings(
            max_examples=examples,
            derandomize=False,
            database=None,
            deadline=None,
            phases=phases,
            report_multiple_bugs=False,
            suppress_health_check=[hypothesis.HealthCheck.too_slow],
        )
        @hypothesis.given(subject.cases(shapes), st.integers(0, 2**32 - 1))
        def holds(case: Case, seed: int) -> None:
            hypothesis.note(f"Property: {claim.__doc__ or claim.__name__}")
            tried[:] = [case]
            claim(case, np.random.default_rng(seed))

        with jax.enable_x64(True):
            (holds if exploring else hypothesis.seed(0)(holds))()  # pyright: ignore[reportCallIssue]

    try:
        search(shapes, hypothesis.settings().max_examples if exploring else examples, hypothesis.Phase.generate)
    except AssertionError:
        if shrink:  # each shape costs a compilation, so only a failure opens all the smaller ones
            smaller = shapes_up_to(tried[0].shape) | st.just(tried[0].shape)
            search(smaller, 2 * examples, hypothesis.Phase.generate, hypothesis.Phase.shrink)
        raise


def check_cases_are_lively(subject: Subject, shapes: Shapes = SHAPES, examples: int = 20) -> None:
    """Most cases must hold both spikes and silence, and spikes that lateral input decides. Else they test nothing."""
    spiking, coupled = [], []

    def observe(case: Case, rng: np.random.Generator) -> None:
        cut = eqx.tree_at(lambda c: c.region.synapse.strength, case, replace_fn=lambda strength: 0 * strength)
        spikes, alone = (np.asarray(each.run(Serial())[1].spikes)[case.masks[0]] for each in (case, cut))
        assert np.isin(spikes, (-1, 0, 1)).all(), "Spikes must be 0 or 1, or -1: make them with spike or signed_spike."
        spiking.append(spikes.any() and not spikes.all())
        coupled.append((spikes != alone).any())

    check(observe, subject, shapes, examples, shrink=False)
    remedy = "Change the neuron's parameters, or the scale of the currents with Subject(neuron, scale=...)."
    assert np.mean(spiking) > 0.5, f"Only {np.mean(spiking):.0%} of cases have both spikes and silence. {remedy}"
    assert np.mean(coupled) > 0.5, f"Lateral input changes a spike in only {np.mean(coupled):.0%} of cases. {remedy}"
