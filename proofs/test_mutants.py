"""Break the code on purpose, and see that the properties notice."""

import jax.numpy as jnp
import pytest

from proofs.subjects import HardReset, random_lif
from proofs.test_reference import matches_the_reference
from urchin.dynamics import LIF, Parallel, Region, Synapse, parallel
from urchin.dynamics.scans import shift
from urchin.testing import SHAPES, Subject, check, check_neuron, properties

MISMATCH = "Not equal to tolerance"


def assert_caught(claim):
    class Fresh(LIF):
        """A type of its own, so that broken code and sound code never share a compilation."""

    with pytest.raises(AssertionError, match=MISMATCH):
        check(claim, Subject(lambda rng, n: random_lif(rng, n, Fresh)), SHAPES[2:])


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


def test_a_neuron_that_bypasses_past_is_caught():
    class Peeking(HardReset):
        def __call__(self, past, current):
            return super().__call__(past, current - current.mean())  # in parallel, that mean runs over time too

    with pytest.raises(AssertionError, match=MISMATCH):
        check_neuron(lambda rng, n: Peeking(jnp.full(n, 0.5)), SHAPES[2:])


def test_a_neuron_that_never_fires_does_not_pass():
    with pytest.raises(AssertionError, match="spikes and silence"):
        check_neuron(Subject(lambda rng, n: HardReset(jnp.full(n, 0.5)), scale=1e-3))


def test_a_neuron_that_can_blow_up_does_not_pass():
    with pytest.raises(AssertionError, match="grow without bound"):
        check(properties.variables_stay_bounded, Subject(lambda rng, n: HardReset(jnp.full(n, 1.01))), SHAPES[:1])
