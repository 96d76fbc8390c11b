import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from tests.analysis.untrained import SPIKING, build, tokenizer
from urchin.analysis import plots
from urchin.analysis.interventions import clamp, lesion
from urchin.analysis.operations import count_operations
from urchin.analysis.recording import record
from urchin.dynamics import Neuron, spike
from urchin.errors import UrchinError
from urchin.models import EventsConfig
from urchin.runs.text_model import TextModel


class Odd(Neuron):
    """Its state is a matrix, a complex number and a nonlinear variable, and its `threshold` is not its voltage's."""

    threshold: float = 7.0

    def rest(self):
        return {"memory": jnp.zeros((10, 2)), "z": jnp.zeros(10, jnp.complex64), "v": jnp.zeros(10)}

    def __call__(self, past, current):
        memory = past.memory(0.5, current[..., None] * jnp.array([1.0, -0.5]))
        z = past.z(0.25j, current + 0j)
        voltage = past.v(0, jnp.tanh(past.previous("v")) + memory.sum(-1) + z.imag)
        return spike(voltage), voltage, {"phase": jnp.angle(z)}


def test_a_users_neuron_is_recorded_lesioned_counted_and_drawn():
    delayed = build(SPIKING.with_settings({"region.synapse.max_delay": 2}))
    lm = lesion(TextModel(eqx.tree_at(lambda model: model.region.neuron, delayed, Odd()), tokenizer()), 0)
    recording = record(lm, "the cat sat on the mat")
    (recorded,), time = recording.regions, len(recording.tokens)
    assert recorded.variables["memory"].shape == (time, 10, 2) and np.iscomplexobj(recorded.variables["z"])
    assert list(recorded.outputs) == ["phase"]
    constants = {name: values.mean() for name, values in recorded.time_constants.items()}
    assert constants == pytest.approx({"memory": 1 / np.log(2), "z": 1 / np.log(4)})
    assert recorded.spikes[:, 1:].any() and not recorded.spikes[:, 0].any()
    assert np.isnan(recorded.threshold).all()
    assert count_operations(lm.model, recording.tokens[None]).effective_acs > 0
    for plot in (plots.plot_raster, plots.plot_voltages, plots.plot_time_constants, plots.plot_connectome):
        plot(axes := Figure().subplots(), recording)
        assert any(own.has_data() for own in (axes, *axes.child_axes))


@pytest.mark.parametrize("neuron", ["izhikevich", "adex"])
def test_a_nonlinear_neurons_spikes_peak_at_its_threshold(neuron):
    lm = TextModel(build(SPIKING.with_settings({"region.neuron": neuron})), tokenizer())
    (recorded,) = record(lm, "the cat sat on the mat " * 4).regions
    assert recorded.spikes.any()
    np.testing.assert_allclose(recorded.voltage[recorded.spikes > 0], recorded.threshold[0], rtol=1e-5)


class Signed(Neuron):
    threshold: float = 0.5

    def rest(self):
        return {"v": jnp.zeros(10)}

    def __call__(self, past, current):
        voltage = past.v(0.5, current)
        return spike(voltage - self.threshold) - spike(-voltage - self.threshold), voltage


def test_negative_spikes_are_counted_drawn_silenced_and_held():
    lm = TextModel(eqx.tree_at(lambda model: model.region.neuron, build(), Signed()), tokenizer())
    recording = record(clamp(lesion(lm, 0), 1, firing=-1), "the cat sat on the mat")
    (recorded,) = recording.regions
    assert recorded.spikes[:, :2].tolist() == [[0, -1]] * len(recording.tokens)
    assert set(np.unique(recorded.spikes[:, 2:])) == {-1, 0, 1}
    assert (recorded.threshold[2:] == 0.5).all()

    plots.plot_raster(axes := Figure().subplots(), recording)
    image = axes.images[0].get_array()
    assert ((image == to_rgb(plots.NEGATIVE)).all(-1) == (recorded.spikes.T < 0)).all()
    assert ((image == 1).all(-1) == (recorded.spikes.T == 0)).all()
    plots.plot_voltages(axes := Figure().subplots(), recording, neurons=[2])
    assert [line.get_ydata()[0] for line in axes.child_axes[0].lines if line.get_linestyle() == "--"] == [0.5, -0.5]
    with pytest.raises(UrchinError, match="2 spikes"):
        clamp(lm, 1, firing=2)


def test_a_threshold_that_follows_the_population_is_drawn():
    config = EventsConfig(vocab_size=SPIKING.vocab_size, width=64, depth=1, routes=1, frequent=8, recall=None)
    recording = record(TextModel(build(config), tokenizer()), "the cat sat on the mat " * 3)
    true = config.region.neuron.threshold * np.sqrt(np.square(recording.regions[1].voltage).mean(1))
    plots.plot_voltages(axes := Figure().subplots(), recording, 1, neurons=[2])
    drawn = [line.get_ydata() for line in axes.child_axes[0].lines if line.get_linestyle() == "--"]
    np.testing.assert_allclose(drawn, [true, -true], rtol=0.15)
