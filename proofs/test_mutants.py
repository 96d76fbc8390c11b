"""Break the code on purpose, and see that the properties notice."""

import dataclasses

import jax.numpy as jnp
import pytest

from proofs.subjects import PLAIN, HardReset, Nonlinear, drawn, random_lif, with_delays
from proofs.test_reference import matches_the_reference
from urchin.dynamics import LIF, Parallel, Region, Synapse, parallel
from urchin.dynamics.parallel import Timeline
from urchin.dynamics.scans import shift
from urchin.kernels import events
from urchin.testing import SHAPES, Shape, Subject, check, check_neuron, properties

MISMATCH = "Not equal to tolerance"


def assert_caught(claim, kind=LIF, shapes=SHAPES[2:]):
    class Fresh(kind):
        """A type of its own, so that broken code and sound code never share a compilation."""

    neuron = (lambda rng, n: random_lif(rng, n, Fresh)) if kind is LIF else drawn(Fresh, (-1.5, 1.5))
    with pytest.raises(AssertionError, match=MISMATCH):
        check(claim, Subject(neuron), shapes, shrink=False)


def test_a_delay_off_by_one_in_the_parallel_mode_is_caught(monkeypatch):
    monkeypatch.setattr(
        parallel, "shift", lambda history, x, valid, reset, ago=1: shift(history, x, valid, reset, ago - 1)
    )
    assert_caught(properties.sweeps_fix_a_growing_prefix)


def test_a_delay_off_by_one_in_both_modes_is_caught(monkeypatch):
    respond = Region.respond

    def early(self, solve, spikes_ago, *rest):
        return respond(self, solve, lambda ago: spikes_ago(ago - 1), *rest)

    monkeypatch.setattr(Region, "respond", early)
    assert_caught(matches_the_reference)


def test_a_sweep_short_is_caught(monkeypatch):
    run = Parallel.run
    monkeypatch.setattr(Parallel, "run", lambda self, *inputs: run(Parallel(sweeps=self.sweeps - 1), *inputs))
    assert_caught(properties.sweeps_fix_a_growing_prefix)


def test_a_flipped_sign_is_caught(monkeypatch):
    monkeypatch.setattr(Synapse, "weights", property(lambda self: jnp.where(self.mask, jnp.abs(self.strength), 0)))
    assert_caught(matches_the_reference)


def test_a_loop_that_waits_only_for_spikes_is_caught(monkeypatch):
    monkeypatch.setattr(parallel._Loop, "changed", property(lambda loop: loop.flipped))
    assert_caught(properties.no_change_is_a_certificate, Nonlinear)


def test_a_previous_value_from_the_last_document_is_caught(monkeypatch):
    guess = Timeline.guess
    monkeypatch.setattr(Timeline, "guess", lambda self, *found: guess(dataclasses.replace(self, reset=None), *found))
    assert_caught(properties.a_reset_forgets_everything, Nonlinear, SHAPES[:1])


def test_lags_in_the_wrong_order_are_caught(monkeypatch):
    by_lag = Synapse.weights_by_lag.fget
    monkeypatch.setattr(
        Synapse, "weights_by_lag", property(lambda s: by_lag(dataclasses.replace(s, delays=2 - s.delays)))
    )
    with pytest.raises(AssertionError, match=MISMATCH):
        check(matches_the_reference, Subject(random_lif, with_delays), [Shape(5, 6, 1, False)], shrink=False)


def test_a_lost_event_is_caught(monkeypatch):
    listed = events.list_events
    monkeypatch.setattr(events, "list_events", lambda x: (listed(x)[0], jnp.minimum(listed(x)[1], len(x) - 1)))
    assert_caught(properties.events_give_the_serial_result)


def test_a_failure_shrinks_to_its_smallest_sizes_and_masks():
    def claim(case, rng):
        assert case.shape.neurons < 2 or case.masks[0].all()

    with pytest.raises(AssertionError) as failure:
        check(claim, PLAIN, SHAPES[:1])
    notes = "\n".join(failure.value.__notes__)
    assert "Shape(neurons=2, time=1, delay=1, masks=True)" in notes and "valid=[0], reset=[0]" in notes


def test_a_neuron_that_bypasses_past_is_caught():
    class Peeking(HardReset):
        def __call__(self, past, current):
            return super().__call__(past, current - current.mean())  # in parallel, that mean runs over time too

    with pytest.raises(AssertionError, match=MISMATCH):
        check_neuron(lambda rng, n: Peeking(jnp.full(n, 0.5)), [Shape(3, 3, 1, False)], examples=10)


def test_a_neuron_that_never_fires_does_not_pass():
    with pytest.raises(AssertionError, match="spikes and silence"):
        check_neuron(Subject(lambda rng, n: HardReset(jnp.full(n, 0.5)), scale=1e-3))


def test_a_neuron_that_can_blow_up_does_not_pass():
    with pytest.raises(AssertionError, match="grow without bound"):
        check(
            properties.variables_stay_bounded,
            Subject(lambda rng, n: HardReset(jnp.full(n, 1.01))),
            SHAPES[:1],
            shrink=False,
        )
