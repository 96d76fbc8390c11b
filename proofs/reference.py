"""The region as a plain NumPy loop, written from the equations. It shares no code with the package."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-np.asarray(x)))


def softplus(x):
    return np.logaddexp(0, np.asarray(x))


def leak(tau):
    return 0.99 * sigmoid(tau)


def release(constants, now, x):
    """What the arriving spikes x release under short-term plasticity. It updates `now`."""
    rest, a_f = constants.use, np.exp(-1 / constants.facilitation)
    if constants.form == "paper":
        a_r = 1 - 1 / constants.recovery
        now["use"] = np.clip(a_f - 1.5 * x, 1e-6, 1) * now["use"] + (1 - a_f) * rest + 1.5 * x
        use = np.clip(now["use"], 0, 1)
        now["resources"] = np.clip(a_r - use * x, 1e-6, 1) * now["resources"] + 1 - a_r
        return x * use * np.clip(now["resources"], 0, 1)
    use = rest + (now["use"] - rest) * a_f
    resources = 1 + (now["resources"] - 1) * np.exp(-1 / constants.recovery)
    now["use"] = use + rest * (1 - use) * x
    released = now["use"] * resources * x
    now["resources"] = resources - released
    return released


def simulate(case):
    """The spikes and the voltages, each [time, n]."""
    lif, synapse, delay = case.region.neuron, case.region.synapse, case.region.delay
    threshold, w_reset = np.asarray(lif.threshold), np.asarray(lif.w_reset)
    weights = np.abs(synapse.strength) * np.asarray(synapse.mask) * np.where(synapse.excitatory, 1, -1)[:, None]
    now = {name: np.asarray(value) for name, value in case.state.variables.items()}
    adaptation, plasticity = getattr(lif, "constants", None), getattr(synapse, "constants", None)
    rest = dict.fromkeys(now, 0.0) | ({"use": plasticity.use, "resources": 1.0} if plasticity else {})
    history, lags = list(np.asarray(case.state.spikes)), np.arange(synapse.max_delay + 1)
    delays = np.zeros(weights.shape) if synapse.delays is None else np.asarray(synapse.delays)
    shares = np.maximum(0, 1 - np.abs(delays - lags[:, None, None]))
    spikes, voltages = np.zeros((2, *case.drive.shape))
    for t, (drive, valid, reset) in enumerate(zip(np.asarray(case.drive), *case.masks, strict=True)):
        if reset:
            now, history = dict(rest), [np.zeros(len(threshold))] * (delay + lags[-1])
        if not valid:
            continue
        arriving = np.array([history[-delay - lag] for lag in lags])
        arriving = release(plasticity, now, arriving) if plasticity else arriving
        lateral = np.einsum("li,lij,ij->j", arriving, shares, weights)
        now["exc"] = leak(lif.tau_exc) * now["exc"] + softplus(drive + lateral)
        raised = 0
        if adaptation:
            now["adaptation"] = np.exp(-1 / adaptation.tau) * now["adaptation"] + softplus(
                sigmoid(now["exc"] - threshold)
            )
            raised = adaptation.beta * now["adaptation"]
        now["res"] = leak(lif.tau_ref) * now["res"] + softplus(w_reset * (now["exc"] > threshold + raised))
        voltages[t] = now["exc"] - now["res"] - raised
        spikes[t] = voltages[t] > threshold
        history.append(spikes[t])
    return spikes, voltages
