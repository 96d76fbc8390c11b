"""The same network in Brian2, whose own event queue, delays and exact integration share nothing with ours."""

import equinox as eqx
import jax
import numpy as np
import pytest

from urchin.dynamics import (
    Adaptation,
    AdExConfig,
    CurrentBasedConfig,
    IzhikevichConfig,
    Parallel,
    RegionConfig,
    ResonateAndFireConfig,
    Serial,
    ShortTermPlasticity,
    SynapseConfig,
    Wiring,
)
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


def izhikevich(neuron):
    equations = """
    dv/dt = (0.04 * v**2 + 5 * v + 140 - u + 40 * (I + bias)) / ms : 1
    du/dt = 0.1 * (0.2 * v - u) / ms : 1
    """
    options = {"threshold": "v > 30", "reset": "v = -65; u += 2", "method": "euler"}
    return 1, equations, options, "v = clip(v, -90, inf)", {"v": -65, "u": -13}, {"bias": neuron.bias}, "u"


def adex(neuron):
    equations = """
    dV/dt = (30*nS * (-70.6*mV - V + 2*mV * exp((V + 50.4*mV) / (2*mV))) + (I + bias - w / 1000) * nA) / (281*pF) : volt
    dw/dt = (4*nS * (V + 70.6*mV) / pA - w) / (144*ms) : 1
    """
    options = {"threshold": "V > -40.4*mV", "reset": "V = -70.6*mV; w += 80.5", "method": "euler"}
    return 4, equations, options, "", {"V": -70.6 * brian2.mV}, {"bias": neuron.bias}, "w"


def resonator(neuron):
    """Brian2 integrates no oscillator exactly, so this is the rotation in real numbers."""
    turn = """
    was = 1.0 * x
    x = radius * (cos(omega) * x - sin(omega) * y) + I
    y = radius * (sin(omega) * was + cos(omega) * y)
    """
    parameters = {"radius": leak(neuron.tau), "omega": neuron.frequency, "theta": neuron.threshold}
    return 1, "x : 1\ny : 1", {"threshold": "x > theta", "reset": "x = 0; y = 0"}, turn, {}, parameters, None


def current_based(neuron):
    equations = """
    dv/dt = (synaptic + I - v) * membrane_rate / ms : 1
    dsynaptic/dt = -synaptic * synaptic_rate / ms : 1
    """
    options = {"threshold": "v > theta", "reset": "v = 0", "method": "exponential_euler"}
    rates = {"membrane_rate": -np.log(leak(neuron.tau_mem)), "synaptic_rate": -np.log(leak(neuron.tau_syn))}
    return 1, equations, options, "synaptic += I * exp(-synaptic_rate)", {}, rates | {"theta": neuron.threshold}, None


@pytest.mark.parametrize(
    ("config", "textbook"),
    [
        (IzhikevichConfig(), izhikevich),
        (AdExConfig(), adex),
        (ResonateAndFireConfig(), resonator),
        (CurrentBasedConfig(), current_based),
    ],
)
def test_a_network_of_each_neuron_with_per_synapse_delays_matches_brian2(config, textbook):
    brian2.prefs.codegen.target = "numpy"
    drive = np.random.default_rng(0).normal(size=(150, 10))
    with jax.enable_x64(True):
        synapse = SynapseConfig(max_delay=3)
        region = RegionConfig(neurons=10, neuron=config, synapse=synapse).build(jax.random.key(0))
        region = eqx.tree_at(lambda r: r.synapse.delays, region, replace_fn=lambda delays: delays.round())
        ours = [Case(region, region.rest(), jax.device_put(drive)).run(mode)[1] for mode in (Serial(), Parallel())]
        ms, equations, options, kick, start, parameters, compared = textbook(region.neuron)
        weights = np.asarray(region.weights)
    dt = ms * brian2.ms
    declared = "".join(f"\n{name} : 1 (constant)" for name in parameters) + "\nI : 1\nlateral : 1"
    neurons = brian2.NeuronGroup(10, equations + declared, dt=dt, **options)
    neurons.set_states(start | {name: np.asarray(values) for name, values in parameters.items()})
    neurons.run_regularly("I = drive(t, i) + lateral; lateral = 0")
    if kick:
        neurons.run_regularly(kick, when="after_groups")
    synapses = brian2.Synapses(neurons, neurons, "weight : 1", on_pre="lateral_post += weight", dt=dt)
    synapses.connect()
    pairs = synapses.i[:], synapses.j[:]
    synapses.weight, synapses.delay = weights[pairs], np.asarray(region.synapse.delays)[pairs] * dt
    fired, states = brian2.SpikeMonitor(neurons), brian2.StateMonitor(neurons, compared or "I", record=True, when="end")
    brian2.Network(neurons, synapses, fired, states).run(150 * dt, namespace={"drive": brian2.TimedArray(drive, dt=dt)})
    spikes = np.zeros(drive.shape)
    spikes[np.round(fired.t / dt).astype(int), fired.i[:]] = 1
    assert 0.05 < spikes.mean() < 0.6
    for activity in ours:
        np.testing.assert_array_equal(activity.spikes, spikes)
        if compared:
            np.testing.assert_allclose(activity.variables[compared], getattr(states, compared).T, atol=1e-6)
