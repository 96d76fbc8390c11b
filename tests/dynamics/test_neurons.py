"""Each shipped neuron does what it is known for, and starts where a language model can learn."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from urchin.dynamics import AdExConfig, IzhikevichConfig, NeuronConfig, Region, RegionConfig, Serial
from urchin.dynamics.adex import AdEx
from urchin.dynamics.current_based import CurrentBasedLIF
from urchin.dynamics.izhikevich import Izhikevich
from urchin.dynamics.neurons import tau_for
from urchin.dynamics.resonator import ResonateAndFire
from urchin.errors import UrchinError
from urchin.losses.regularisers import branching_ratio
from urchin.testing.cases import compiled

SHIPPED = ["izhikevich", "adex", "resonate_and_fire", "current_based"]


@compiled
def run(neuron, drive):
    region = Region(neuron)
    return Serial()(region, region.rest(), jnp.asarray(drive, float))[1]


def intervals(neuron, currents, ms):
    """The ms between spikes, under each steady current."""
    dt = neuron.constants.dt
    spikes = np.asarray(run(neuron, np.tile(currents, (round(ms / dt), 1))).spikes)
    return [dt * np.diff(np.flatnonzero(train)) for train in spikes.T]


def test_izhikevichs_cells_rest_adapt_fire_fast_and_chatter():
    def cell(**constants):
        return intervals(Izhikevich(jnp.zeros(2), IzhikevichConfig(dt=0.1, gain=1.0, **constants)), [3, 10], 400)

    (silent, regular), fast, chattering = cell(a=0.02, d=8.0), cell()[1], cell(a=0.02, c=-50.0)[1]
    assert len(silent) == 0
    assert regular[0] < 0.7 * regular[-1] and 20 < 1000 / regular[-1] < 25
    assert fast.max() < 10
    assert np.median(chattering) < 5 and (chattering > 40).sum() >= 4


def test_adex_has_its_rheobase_and_adapts():
    k = AdExConfig(dt=0.1, gain=1.0)
    # Where the resting state loses its stability, in a Hopf bifurcation (a / g_leak > tau_m / tau_w).
    ratio = k.capacitance / k.g_leak / k.tau_w
    rheobase = (k.g_leak + k.a) * (k.v_t - k.e_leak - k.delta_t + k.delta_t * np.log(1 + ratio))
    rheobase += k.delta_t * (k.a - k.g_leak * ratio)
    below, above, strong = intervals(AdEx(jnp.zeros(3), k), [0.97 * rheobase, 1.03 * rheobase, 1000], 1500)
    assert len(below) == 0 and len(above) > 2
    assert (np.diff(strong[:6]) > 0).all() and strong[-1] > 2 * strong[0]
    with pytest.raises(UrchinError, match="lower dt"):
        AdExConfig(dt=20.0)


def test_a_resonator_fires_for_two_pulses_only_if_they_are_a_period_apart():
    gaps, drive = np.array([3, 6, 12, 18]), np.zeros((30, 4))
    drive[0], drive[gaps, np.arange(4)] = 1, 1
    activity = run(ResonateAndFire(tau_for(jnp.full(4, 0.97)), jnp.full(4, np.pi / 6), jnp.full(4, 1.5)), drive)
    assert np.argwhere(activity.spikes).tolist() == [[12, 2]]
    np.testing.assert_allclose(
        activity.voltage[:18, 3], 0.97 ** np.arange(18) * np.cos(np.arange(18) * np.pi / 6), atol=1e-5
    )


def test_current_based_lif_has_a_double_exponential_response_and_the_textbook_period():
    fast, slow, time = 0.5, 0.9, np.arange(1, 101)
    pulse = CurrentBasedLIF(tau_for(jnp.full(1, fast)), tau_for(jnp.full(1, slow)), jnp.ones(1))
    expected = (1 - slow) * (slow**time - fast**time) / (slow - fast)
    np.testing.assert_allclose(run(pulse, np.eye(100, 1)).voltage[:, 0], expected, atol=1e-6)
    steady = 0.6 / (1 - fast)
    period = np.diff(np.flatnonzero(run(pulse, np.full((100, 1), 0.6)).spikes))
    assert set(period) == {np.ceil(np.log(1 - 1 / steady) / np.log(slow))}


@pytest.mark.parametrize("name", SHIPPED)
def test_a_new_region_fires_moderately_and_has_a_tame_gradient(name):
    config = RegionConfig(neurons=32, neuron=NeuronConfig.of_kind(name)())

    def loss(region, drive):
        activity = Serial()(region, region.rest(), drive)[1]
        return jnp.square(activity.voltage).mean() + branching_ratio(region, activity.voltage), activity.spikes.mean()

    drive = np.random.default_rng(0).standard_normal((256, 32), np.float32)
    gradient, rate = compiled(lambda x: eqx.filter_grad(loss, has_aux=True)(config.build(jax.random.key(0)), x))(drive)
    assert 0.08 < rate < 0.3
    assert all(1e-5 < np.linalg.norm(leaf) < 10 for leaf in jax.tree.leaves(gradient))
