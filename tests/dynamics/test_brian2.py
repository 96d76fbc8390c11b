"""The same network in Brian2, whose own event queue, delays and exact integration share nothing with ours."""

import jax
import numpy as np
import pytest

from urchin.dynamics import Adaptation, Parallel, RegionConfig, Serial, ShortTermPlasticity, Wiring
from urchin.dynamics.neurons import leak
from urchin.testing import Case
from urchin.training.stdp import STDPConfig

brian2 = pytest.importorskip("brian2")
pytestmark = pytest.mark.filterwarnings("ignore:::brian2", "ignore:::pyparsing")

EACH_TOKEN = """
exc = a_exc * exc + log(1 + exp(drive(t, i) + lateral))
lateral = 0
g = exp(-1.0 / tau_a) * g + log(1 + exp(1 / (1 + exp(theta - exc))))
res = a_ref * res + log(1 + exp(w_reset * int(exc > theta + beta * g)))
v = exc - res - beta * g
"""
SYNAPSE = """
w : 1
change : 1
du/dt = (U - u) / tau_f : 1 (event-driven)
dr/dt = (1 - r) / tau_r : 1 (event-driven)
dearly/dt = -early / (10 * ms) : 1 (event-driven)
dlate/dt = -late / (20 * ms) : 1 (event-driven)
"""


def simulate(region, drive, adaptation, plasticity):
    """Spikes, voltages and the summed STDP change, at one token a millisecond."""
    brian2.prefs.codegen.target = "numpy"
    ms, (time, n), lif = brian2.ms, drive.shape, region.neuron
    clock = brian2.Clock(ms)
    parameters = {
        "a_exc": leak(lif.tau_exc),
        "a_ref": leak(lif.tau_ref),
        "theta": lif.threshold,
        "w_reset": lif.w_reset,
    }
    names = [*parameters, "exc", "res", "g", "v", "lateral"]
    neurons = brian2.NeuronGroup(n, "\n".join(f"{name} : 1" for name in names), threshold="v > theta", clock=clock)
    neurons.set_states({name: np.asarray(values) for name, values in parameters.items()})
    neurons.run_regularly(EACH_TOKEN)
    on_pre = {
        "send": "u += U * (1 - u); lateral_post += w * u * r; r -= u * r",
        "pre": "early += 1; change -= 1.05 * late",
    }
    # A spike is delivered at the end of a step, so it is first heard one step after Brian2's own delay.
    delays = {"send": (region.delay - 1) * ms}
    synapses = brian2.Synapses(
        neurons, neurons, SYNAPSE, on_pre=on_pre, on_post="late += 1; change += early", delay=delays, clock=clock
    )
    sources, targets = np.nonzero(np.asarray(region.synapse.mask))
    synapses.connect(i=sources, j=targets)
    synapses.set_states({"w": np.asarray(region.weights)[sources, targets], "u": plasticity.use, "r": 1})
    fired, voltage = brian2.SpikeMonitor(neurons), brian2.StateMonitor(neurons, "v", record=True, when="end")
    constants = {"tau_a": adaptation.tau, "beta": adaptation.beta, "U": plasticity.use}
    constants |= {"tau_f": plasticity.facilitation * ms, "tau_r": plasticity.recovery * ms}
    network = brian2.Network(neurons, synapses, fired, voltage)
    network.run(time * ms, namespace=constants | {"drive": brian2.TimedArray(drive, dt=ms)})
    spikes, change = np.zeros((time, n)), np.zeros((n, n))
    spikes[np.round(fired.t / ms).astype(int), fired.i[:]] = 1
    change[sources, targets] = synapses.change[:]
    # Brian2 handles the sender's spike first, so it leaves out the loss for two spikes at once.
    return spikes, voltage.v.T, change - 1.05 * spikes.T @ spikes


def test_spike_trains_and_stdp_match_brian2():
    adaptation, plasticity = Adaptation(), ShortTermPlasticity()
    wiring = Wiring(regions=(1, 1), blocks=("0->all", "1->1"))
    config = RegionConfig(neurons=12, delay=3, wiring=wiring, adaptation=adaptation, plasticity=plasticity)
    drive = np.random.default_rng(0).normal(size=(200, 12))
    with jax.enable_x64(True):
        region = config.build(jax.random.key(0))
        spikes, voltage, change = simulate(region, drive, adaptation, plasticity)
        assert 0.05 < spikes.mean() < 0.6
        for mode in (Serial(), Parallel()):
            activity = Case(region, region.rest(), jax.device_put(drive)).run(mode)[1]
            np.testing.assert_array_equal(activity.spikes, spikes)
            np.testing.assert_allclose(activity.voltage, voltage, atol=1e-9)
        mask, ours = np.asarray(region.synapse.mask), 200 * np.asarray(STDPConfig().timing(activity.spikes[None]))
        np.testing.assert_allclose(ours[mask], change[mask], atol=1e-8)
