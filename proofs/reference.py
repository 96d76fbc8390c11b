"""The region as a plain NumPy loop, written from the equations. It shares no code with the package."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-np.asarray(x)))


def softplus(x):
    return np.logaddexp(0, np.asarray(x))


def leak(tau):
    return 0.99 * sigmoid(tau)


def simulate(case):
    """The spikes and the voltages, each [time, n]."""
    lif, synapse, delay = case.region.neuron, case.region.synapse, case.region.delay
    threshold, w_reset = np.asarray(lif.threshold), np.asarray(lif.w_reset)
    weights = np.abs(synapse.strength) * np.asarray(synapse.mask) * np.where(synapse.excitatory, 1, -1)[:, None]
    now = {name: np.asarray(value) for name, value in case.state.variables.items()}
    history = list(np.asarray(case.state.spikes))
    spikes, voltages = np.zeros((2, *case.drive.shape))
    for t, (drive, valid, reset) in enumerate(zip(np.asarray(case.drive), *case.masks, strict=True)):
        if reset:
            now, history = dict.fromkeys(now, 0.0), [np.zeros(len(threshold))] * delay
        if not valid:
            continue
        now["exc"] = leak(lif.tau_exc) * now["exc"] + softplus(drive + history[-delay] @ weights)
        now["res"] = leak(lif.tau_ref) * now["res"] + softplus(w_reset * (now["exc"] > threshold))
        voltages[t] = now["exc"] - now["res"]
        spikes[t] = voltages[t] > threshold
        history.append(spikes[t])
    return spikes, voltages
